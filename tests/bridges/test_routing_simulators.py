"""The packet simulator, and the file protocol of OMNeT++."""

import shlex
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
import psutil
import pytest

from bridges.omnet import own_model, protocol
from bridges.omnet.backend import OmnetBackend
from bridges.packet import simulate_packets
from bridges.packet.backend import run_job
from bridges.processes import SimulatorError
from bridges.routing_backend import Job
from envs_native import InputError
from envs_native.capabilities import RunsOnHost
from envs_native.routing import load_topology, paths
from envs_native.routing.engineering import ecmp
from envs_native.routing.topology import ring
from jaxmarl_lab import evaluate, make_env
from tests.envs_native import ospf
from tests.helpers import DATA, ROOT

KEY = jax.random.key(0)
NSFNET = load_topology("nsfnet")
RECORDED = DATA / "routing"
CASES, LOOPS, SEEDS, RINGS = (
    dict(np.load(RECORDED / f"{name}.npz")) for name in ("cases", "loops", "seeds", "balancer")
)
LIGHT = Job(CASES["traffic"][0], CASES["next_hop"][0], 0)
PROGRAM = f'PYTHONPATH={shlex.quote(str(ROOT))} exec {shlex.quote(sys.executable)} -m bridges.packet "$@"'

as_original = partial(simulate_packets, NSFNET, timing="original")


def printed(delay, lost, *_):
    return protocol.delay_record(delay, lost)


def recorded(runs, at, prefix=""):
    return printed(runs[f"{prefix}delay"][at], runs[f"{prefix}lost"][at])


def install(home, script, model="router", topology=NSFNET):
    """A shell script in the place of the original's binary. It finds its run's folder in $folder."""
    (place := home / "omnet" / model).mkdir(parents=True)
    (place / "networkRL").write_text(f'#!/bin/sh\nfolder=$(dirname "$4")\n{script}\n')
    (place / "networkRL").chmod(0o755)
    for name, text in protocol.topology_files(topology).items():
        (place / name).write_text(text)
    return home


def test_packets_repeat_the_recorded_runs():
    for at in range(0, 240, 7):  # every matrix, and every kind of routing
        assert printed(*as_original(CASES["traffic"][at], CASES["next_hop"][at])) == recorded(CASES, at), at


@pytest.mark.slow
def test_packets_repeat_the_runs_with_loops_other_seeds_and_split_forwarding():
    for at in range(4):
        assert printed(*as_original(LOOPS["traffic"][at], LOOPS["next_hop"][at])) == recorded(LOOPS, at)
    for at, column in np.ndindex(SEEDS["lost"].shape):
        case = SEEDS["case"][at]
        seed = SEEDS["seed"][column]
        found = as_original(CASES["traffic"][case], CASES["next_hop"][case], seed)
        assert printed(*found) == recorded(SEEDS, (at, column))
    for size, at in ((size, at) for size in (3, 5) for at in range(18)):
        job = Job(RINGS[f"ring{size}_traffic"][at], RINGS[f"ring{size}_balancing"][at], 0)
        assert printed(*run_job(ring(size), job, True)) == recorded(RINGS, at, f"ring{size}_")


def first_figures(env):
    return jax.jit(lambda: env.metrics(env.step(KEY, env.reset(KEY)[0], np.full((1, 15), 0.5))[0]))()


def test_small_flows_starve_in_a_light_network_only_under_the_originals_timing():
    cases = DATA / "cases" / "routing"
    files = {"topology": cases / "dumbbell.csv", "traffic": cases / "dumbbell_mice.txt", "units": "same"}
    spread = first_figures(make_env("routing", simulator="packet", **files))
    assert spread["starved_pairs"] == 0 and spread["cost"] == pytest.approx(0.255, rel=0.15)
    original = first_figures(make_env("routing", simulator="packet", timing="original", **files))
    assert original["starved_pairs"] > 20


@pytest.mark.parametrize("rate", [0.001, 0.004, 0.0199, 0.02])
def test_equal_flows_do_not_start_at_one_instant(rate):
    table = paths.hop_count_table(NSFNET)
    delay = simulate_packets(NSFNET, np.full((14, 14), rate), table).delay[NSFNET.pairs]
    assert delay.mean() == pytest.approx(NSFNET.hops[NSFNET.pairs].mean() / 9, rel=0.15)  # an empty network's


def test_a_pair_with_no_traffic_sends_nothing():
    traffic = np.zeros((14, 14))
    table = paths.hop_count_table(NSFNET)
    assert np.isinf(simulate_packets(NSFNET, traffic, table).delay[NSFNET.pairs]).all()
    traffic[0, 5] = 1
    assert np.isfinite(simulate_packets(NSFNET, traffic, table).delay[NSFNET.pairs]).sum() == 1


def test_only_an_env_with_a_packet_simulator_runs_on_the_host(tmp_path):
    install(tmp_path, "exit 0")
    on_host = [isinstance(make_env("routing", simulator=name), RunsOnHost) for name in ("twin", "packet", "omnet")]
    assert on_host == [False, True, True] and not isinstance(make_env("balancer"), RunsOnHost)


def test_a_binary_that_knows_only_the_originals_timing_is_not_asked_for_another(tmp_path):
    install(tmp_path, "exit 0")
    assert make_env("routing", simulator="omnet").config.timing == "original"
    with pytest.raises(InputError, match=r"env.timing=spread cannot apply"):
        make_env("routing", simulator="omnet", timing="spread")
    shutil.copy(tmp_path / "omnet" / "router" / "networkRL", tmp_path / own_model.BINARY)
    with pytest.raises(InputError, match="Compile it again"):
        make_env("routing", simulator="omnet")


def test_a_certain_loop_ends():
    assert run_job(ring(3), Job(np.full((3, 3), 3.0), np.ones((3, 3)), 0), True)[0][0, 2] == np.inf


def test_packets_refuse_what_cannot_be_sent():
    with pytest.raises(InputError, match=r"next_hop\[0, 1\] is 9, which is no neighbour"):
        simulate_packets(NSFNET, LIGHT.rates, np.full((14, 14), 9))
    with pytest.raises(InputError, match=r"traffic\[0, 1\] is -"):
        simulate_packets(NSFNET, -LIGHT.rates, LIGHT.route)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "name", "settings"),
    [
        ("linkweight_heavy", "routing", {}),
        ("fixed_routing", "routing", {"control": "table"}),
        ("balancer", "balancer", {"nodes": 3, "state": "RT", "actions": "DELTA"}),
    ],
)
def test_a_step_leaves_the_originals_files_byte_for_byte(case, name, settings, tmp_path):
    theirs = RECORDED / "protocol" / case
    ours = tmp_path / "ours"
    ours.mkdir()
    script = f'printf "%s " "$@" > words; ({PROGRAM}) && cp "$folder"/*.txt "$folder"/folder.ini ours && touch done'
    delays = shlex.quote(str(theirs / "Delay.txt"))
    script = f'[ -e done ] && exec cp {delays} "$folder"\n{script}'  # the second simulation is hop count's
    install(tmp_path, script, *(("balancer", ring(3)) if name == "balancer" else ()))
    given = {"traffic": f"FILE:{theirs / 'Traffic.txt'}", "logs": ours, "workers": 1, "simulator_seed": 0}
    env = make_env(name, simulator="omnet", **given, **settings)
    env.logging = True
    action = np.loadtxt(theirs / "action.txt", np.float32, delimiter=",")[None]
    reward = jax.jit(lambda: env.step(KEY, env.reset(KEY)[0], jax.numpy.asarray(action))[1].reward)()
    assert -reward[0] == pytest.approx(np.loadtxt(theirs / "rewardLog.csv"), abs=5e-4)
    *words, settings_file = (tmp_path / "words").read_text().split()
    place = "omnet/balancer/" if name == "balancer" else "omnet/router/"
    assert words == ["-n", place, f"{place}omnetpp.ini"]
    for file in theirs.iterdir():
        expected = file.read_bytes().replace(
            f"runs/{case}/".encode(), settings_file.removesuffix("folder.ini").encode()
        )
        assert file.name == "action.txt" or (ours / file.name).read_bytes() == expected, file.name


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            "echo '<!> Error in module: no such gate'; echo; echo End.; exit 1",
            "status 1. It said: <!> Error in module: no such gate$",
        ),
        ("echo '<!> Error: late'", "reported an error. It said: <!> Error: late"),
        ("echo fine", "wrote no Delay.txt. It said: fine"),
        ('echo 1,2, > "$folder/Delay.txt"', "has 2 values where 197 are expected"),
        ('yes nan, | head -197 | tr -d "\n" > "$folder/Delay.txt"', "negative or not a number"),
        ("kill -SEGV $$", "killed by signal 11"),
    ],
)
def test_a_failure_is_an_error_and_never_the_last_result(script, message, tmp_path):
    good = shlex.quote(str(RECORDED / "protocol" / "linkweight_light" / "Delay.txt"))
    install(tmp_path, f'[ -e ran ] || {{ touch ran; exec cp {good} "$folder"; }}\n{script}')
    backend = OmnetBackend(make_env("routing", simulator="omnet"))
    assert backend.simulate(LIGHT)[0].shape == (14, 14)
    with pytest.raises(SimulatorError, match=message):
        backend.simulate(LIGHT)


def test_a_hang_is_ended_with_its_children(tmp_path):
    install(tmp_path, "echo stuck; sleep 600 & echo $! > child; wait")
    with pytest.raises(SimulatorError, match=r"within 0.5 s \(env.timeout\). It said: stuck"):
        OmnetBackend(make_env("routing", simulator="omnet", timeout=0.5)).simulate(LIGHT)
    time.sleep(0.2)
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_copies_run_at_once_in_their_own_folders_and_a_failure_ends_the_command(tmp_path, capsys):
    meet = 'echo "$folder" >> met; until [ "$(wc -l < met)" -ge 2 ]; do sleep 0.05; done'
    install(tmp_path, f"{meet}; echo '<!> Error: out of luck'; exit 1")
    assert (
        evaluate.main(
            [
                "env=routing",
                "env.problem=original",
                "policy=random",
                "env.simulator=omnet",
                "env.timeout=20",
                "episodes=4",
            ]
        )
        == 1
    )
    assert (
        "The simulator failed: networkRL: it ended with status 1. It said: <!> Error: out of luck"
        in capsys.readouterr().err
    )
    folders = (tmp_path / "met").read_text().split()
    assert len(set(folders)) == len(folders) >= 2


def test_anothers_binary_is_refused_for_another_network(tmp_path):
    install(tmp_path, "exit 0")
    with pytest.raises(InputError, match="is for another network"):
        make_env("routing", simulator="omnet", topology="sndlib/nobel-us")


def test_compiling_says_where_omnet_is_to_be_had(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="not on the PATH"):
        own_model.compile_model(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("opp_makemake"), reason="OMNeT++ is not installed")
def test_our_model_on_real_omnet_agrees_with_the_recorded_runs_and_with_packet(tmp_path):
    home = own_model.compile_model(tmp_path / "a model").parent
    backend = OmnetBackend(make_env("routing", simulator="omnet", omnet=home))
    with ThreadPoolExecutor(2) as threads:
        jobs = [Job(CASES["traffic"][at], CASES["next_hop"][at], 0) for at in range(0, 240, 30)]
        assert [printed(*found) for found in threads.map(backend.simulate, jobs)] == [
            recorded(CASES, at) for at in range(0, 240, 30)
        ]
    with pytest.raises(SimulatorError, match="The rate to node 1 is not above zero"):
        backend.simulate(LIGHT._replace(rates=0 * LIGHT.rates))
    job = Job(RINGS["ring5_traffic"][4], RINGS["ring5_balancing"][4], 0)
    assert printed(*OmnetBackend(make_env("balancer", simulator="omnet", omnet=home)).simulate(job)) == recorded(
        RINGS, 4, "ring5_"
    )
    (tmp_path / "net.txt").write_text("0 1 5000\n1 2 20000.5\n2 3 9000\n0 3 12000\n1 3 3000\n")
    env = make_env("routing", topology="net.txt", simulator="omnet", omnet=home)
    for rates, spread in ((np.full((4, 4), 3.0), False), (np.resize([3.0, 0.001, 0.0, 0.015, 0.5], (4, 4)), True)):
        job = Job(rates, paths.hop_count_table(env.topology), 7, spread)
        assert printed(*OmnetBackend(env).simulate(job)) == printed(*run_job(env.topology, job, False))


def multipath_job(tmp_path, **settings):
    """Unequal capacities each way, two and three next hops, and one arc in overload."""
    (tmp_path / "net.txt").write_text("0 1 5000\n1 0 8000\n1 2 20000.5\n2 3 9000\n0 3 12000\n0 2 3000\n")
    env = make_env("routing", problem="operator", topology="net.txt", **settings)
    weights = np.where(env.topology.arc_capacity == 3000, 2, 1)
    next_hops = np.asarray(ecmp.shortest_paths(env.network, weights, 4).share > 0)
    rates = 30 * (1 - np.eye(4))
    rates[2, 0] = 90
    return env, weights, Job(rates, next_hops, 7, True, 10.0)


def test_packets_split_evenly_over_the_next_hops(tmp_path):
    env, weights, job = multipath_job(tmp_path)
    found = run_job(env.topology, job._replace(rates=job.rates / 2), False)
    expected = ospf.utilisation(env.topology, weights, job.rates / 2) / job.speed
    np.testing.assert_allclose(found.offered / env.topology.arc_capacity / job.speed, expected, rtol=0.05)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("opp_makemake"), reason="OMNeT++ is not installed")
def test_our_model_on_real_omnet_splits_as_packet_does(tmp_path):
    env, _, job = multipath_job(tmp_path, simulator="omnet", omnet=own_model.compile_model(tmp_path / "model").parent)
    ours, theirs = run_job(env.topology, job, False), OmnetBackend(env).simulate(job)
    assert ours.lost > 0
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5)
