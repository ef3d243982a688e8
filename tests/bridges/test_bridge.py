"""PettingZoo envs through the host bridge, and what happens when a worker fails."""

import os
import re
import time
from contextlib import closing
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from mpe2 import simple_spread_v4

import jaxmarl_lab
from bridges import batched_host_call
from bridges.pettingzoo import SIMULATOR
from bridges.processes import MAX_OUTPUT_BYTES, SimulatorError
from bridges.workers import Pool
from envs_native.trees import prepend
from jaxmarl_lab import InputError, evaluate, make_env, train
from jaxmarl_lab.config import compose
from jaxmarl_lab.trees import take
from tests.helpers import assert_same_bits, start_command, words

KEY = jax.random.key(0)
PAIR = {
    "algo": "iql",
    "env": "pettingzoo",
    "env.id": "tests.zoo:Pair",
    "env.max_steps": 9,
    "algo.network": "mlp",
    "algo.hidden": 16,
    "algo.rollout_steps": 6,
    "algo.warmup_steps": 0,
    "algo.lr": 0.01,
    "algo.gamma": 0.5,
    "episodes": 16,
    "validation_episodes": 16,
}


@pytest.fixture
def survivors():
    """The noted processes that are still running after a moment."""
    Path("pids").mkdir()

    def running():
        noted = {int(path.name) for path in Path("pids").iterdir()}
        assert noted
        return [each for each in psutil.process_iter() if each.pid in noted and each.status() != psutil.STATUS_ZOMBIE]

    def patiently():
        deadline = time.monotonic() + 5
        while running() and time.monotonic() < deadline:
            time.sleep(0.05)
        return running()

    return patiently


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_a_host_call_is_made_once_a_step_even_if_unused_and_may_keep_its_arguments(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    seen = []
    scalar = jax.ShapeDtypeStruct((), np.float32)
    call = batched_host_call(lambda number: seen.append(number) or {"twice": 2 * number}, {"twice": scalar})
    numbers = jnp.arange(24).reshape(4, 2, 3)
    each = jax.vmap(jax.vmap(call))
    np.testing.assert_array_equal(jax.jit(each)(numbers[1])["twice"], 2 * numbers[1])
    jax.jit(lambda: jax.lax.scan(lambda total, now: (total + 1, each(now)), 0, numbers)[0])().block_until_ready()
    np.testing.assert_array_equal(seen[1:], numbers.reshape(4, 6))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="shape"):
        jax.jit(jax.vmap(batched_host_call(lambda number: 1.0, scalar)))(numbers[0, 0]).block_until_ready()


def pool_of(name, timeout, **kwargs):
    """With one worker."""
    defaults = dict.fromkeys(("max_steps", "teams", "pooling"))
    return Pool(
        SIMULATOR, {"id": name, "kwargs": kwargs, "adapter_version": 3, "image_size": 64, **defaults}, 1, timeout
    )


def three_steps(env, action):
    def one(key):
        state, first = env.reset(key)
        rest = jax.lax.scan(lambda state, _: env.step(key, state, action), state, length=3)[1]
        return prepend(first, rest)

    try:
        return jax.device_get(jax.jit(jax.vmap(jax.vmap(one)))(jax.random.split(KEY, (2, 5))))
    finally:
        env.close()


def test_agents_are_padded_masked_and_ended_one_by_one_with_any_number_of_workers():
    inside, outside = (
        three_steps(make_env("pettingzoo", id="tests.zoo:Pair", workers=n), jnp.ones(2, int)) for n in (0, 2)
    )
    assert_same_bits(inside, outside)
    np.testing.assert_array_equal(outside.reward[..., 1:, 1], outside.obs.features[..., :-1, 1, 2] > 0)
    assert 0 < outside.reward[..., 1, 0].mean() < 1
    steps = take(outside, (1, 3))
    assert steps.obs.action_mask[0].tolist() == [[1, 1, 0, 0], [1, 1, 1, 1]]
    assert (steps.obs.features[0, 0, :2].sum(), steps.obs.features[0, 0, 2:].tolist()) == (1, [0, 0])
    assert steps.terminated.tolist() == [[0, 0], [1, 0], [1, 0], [1, 0]] == (~steps.present).tolist()
    assert (steps.truncated.tolist(), steps.obs.features[3, 1, 3]) == ([0, 0, 0, 1], 0.75)


def test_a_shared_reward_stays_whole_after_an_agent_has_left():
    steps = three_steps(make_env("pettingzoo", id="tests.zoo:Pair", workers=0, pooling="mean"), jnp.ones(2, int))
    assert steps.reward[..., 2:, 0].any()
    np.testing.assert_array_equal(steps.reward[..., 2:, 0], steps.reward[..., 2:, 1])


def test_a_real_env_gives_what_it_gives_directly():
    env = make_env("pettingzoo", workers=0, kwargs="{continuous_actions:true,max_cycles:3}")
    steps = take(three_steps(env, jnp.tile(jnp.array([-1, 1, -1, 0, -7.0]), (3, 1))), (0, 0))
    direct = simple_spread_v4.parallel_env(continuous_actions=True, max_cycles=3)
    direct.reset(seed=int(jax.random.key_data(jax.random.split(KEY, (2, 5))[0, 0])[-1] >> 1))
    for _ in range(3):
        seen, rewards, *_ = direct.step(dict.fromkeys(direct.agents, np.float32([0, 1, 0, 0.5, 0])))
    np.testing.assert_allclose(steps.obs.features[-1], list(seen.values()), atol=1e-6)
    np.testing.assert_allclose(steps.reward[-1], list(rewards.values()), atol=1e-6)
    assert (env.spec.max_steps, steps.truncated[-1], steps.obs.state.shape) == (3, True, (4, 54))


def test_an_episode_that_the_host_has_lost_is_truncated():
    env = make_env("pettingzoo", id="tests.zoo:Pair", workers=0)
    reset = jax.jit(env.reset)
    state, before = jax.device_get(reset(KEY))
    env.close()
    jax.block_until_ready(reset(KEY))
    after = jax.jit(env.step)(KEY, state, jnp.zeros(2, int))[1]
    assert (after.truncated, after.terminated.any(), after.reward.any()) == (True, False, False)
    assert_same_bits(before.obs, after.obs)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("garble", "features holds NaN"),
        ("die", "killed by signal 9"),
        ("stall", "no answer in 1 s"),
    ],
)
def test_a_failing_worker_gives_its_cause_and_leaves_no_process(fault, cause, survivors):
    pool = pool_of("tests.zoo:Pair", timeout=1.0, fault=fault, pids="pids")
    tickets = np.zeros(1, np.int64)
    actions = np.zeros((1, 2), int)
    tickets, _ = pool.serve(tickets, np.array([True]), tickets, actions)
    with pytest.raises(SimulatorError) as failure:
        pool.serve(tickets, np.array([False]), tickets, actions)
    assert cause in str(failure.value)
    assert ("about to fail" in str(failure.value)) == (fault in ("die", "stall"))
    assert survivors() == []


def test_a_command_reports_a_failing_worker_without_a_traceback(survivors, capfd, caplog):
    arguments = ["env=pettingzoo", "env.id=tests.zoo:Pair", "env.workers=1", "env.kwargs={fault:raise,pids:pids}"]
    assert evaluate.main([*arguments, "policy=random", "episodes=4"]) == 1
    err = capfd.readouterr().err
    assert "KeyError: 'no such runway' (" in err
    assert "Traceback" not in err + caplog.text
    assert survivors() == []


def test_what_a_worker_prints_takes_bounded_room_and_its_end_is_kept():
    with closing(pool_of("tests.zoo:Plain", timeout=60.0, mistake="print")) as pool:
        tickets = np.zeros(1, np.int64)
        sizes = []
        for step in range(60):
            tickets = pool.serve(tickets, np.array([step % 6 == 0]), tickets, np.zeros((1, 2), int))[0]
            (worker,) = pool._workers
            sizes.append(os.fstat(worker._output.fileno()).st_size)
        assert 0 < max(sizes) <= MAX_OUTPUT_BYTES
        assert worker.output_tail().endswith("x step 5")


@pytest.mark.parametrize(
    ("name", "message"), [("nowhere", "No module named 'nowhere'"), ("tests.zoo", "no function parallel_env or env")]
)
def test_an_env_that_cannot_start_is_bad_input(name, message):
    with pytest.raises(InputError, match=message):
        make_env("pettingzoo", id=name)


def test_arguments_keep_their_types_in_a_file():
    Path("a.yaml").write_text(
        "algo: iql\nenv:\n  name: pettingzoo\n  kwargs: {a: 3, b: '3', c: [1e-3, true, null], d: x y}"
    )
    expected = {"a": 3, "b": "3", "c": [0.001, True, None], "d": "x y"}
    assert compose.compose({"config": "a.yaml"}).env.settings.kwargs == expected


@pytest.mark.slow
def test_a_run_learns_fails_with_its_worker_and_resumes(survivors, capsys):
    kwargs = {"env.kwargs": "{fault:die,after:12000,trigger:trigger,pids:pids}", "env.workers": 1}
    Path("trigger").touch()
    run = {"seeds": 2, "steps": 9600, "eval_every": 4800, "checkpoint_seconds": 0, "out": "run"}
    assert train.main(words(PAIR | kwargs | run)) == 1
    assert re.search("The run is saved at step [1-9]", capsys.readouterr().err)
    Path("trigger").unlink()
    summary = jaxmarl_lab.fit(resume="run", quiet=True).summary
    assert (summary["timing"]["env_steps"], summary["metrics"]["return"]["per_seed"]) == (9600, [4, 4])
    assert survivors() == []


@pytest.mark.slow
@pytest.mark.slow
def test_a_stalled_worker_and_its_child_end_with_a_killed_run(survivors):
    process = start_command("train", *words(PAIR), "env.kwargs={fault:stall,pids:pids}")
    while not Path("stalled").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    process.kill()
    process.communicate()
    assert survivors() == []
