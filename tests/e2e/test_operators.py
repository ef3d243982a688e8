"""From an operator's files to weights, checked by a calculation of ECMP that is not the twin's."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import jaxmarl_lab
from envs_native import InputError
from envs_native.routing.engineering.answers import read_weights
from envs_native.routing.topology import MEAN_BITS
from jaxmarl_lab import evaluate, export
from tests.envs_native import ospf

LINKS = """from,to,capacity (Gbit/s),ospf,length (km)
=A,B,10,5,200
B,C,10,5,200
C,D,20,3,400
D,=A,10,9,600
B,D,5,1,100
"""
FILES = ["env.topology=links.csv", "env.traffic=series.npy", "env.units=same"]
MATRICES = np.random.default_rng(0).uniform(0.5, 3, (10, 4, 4)) * ~np.eye(4, dtype=bool)


@pytest.fixture
def topology():
    Path("links.csv").write_text(LINKS)
    np.save("series.npy", MATRICES)
    return jaxmarl_lab.make_env("routing", problem="operator", topology="links.csv").topology


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def peaks(topology, weights, matrices):
    each = np.broadcast_to(weights, (len(matrices), len(topology.tail)))
    return np.array(
        [
            ospf.utilisation(topology, own, 1e9 / MEAN_BITS * matrix).max()
            for own, matrix in zip(each, matrices, strict=True)
        ]
    )


def evaluated(*keys):
    assert evaluate.main(["env=routing", *FILES, "env.search_calls=10000000", *keys, "out=check.json"]) == 0
    summary = json.loads(Path("check.json").read_text())
    Path("check.json").unlink()
    return summary


@pytest.mark.slow
def test_a_policy_that_never_saw_the_network_exports_weights_that_hold_in_the_packet_simulator(topology):
    small = {"algo.hidden": 4, "algo.num_envs": 8, "env.rounds": 4, "env.search_calls": 10**7}
    run = jaxmarl_lab.fit("link_pg", steps=32, episodes=2, validation_episodes=2, overrides=small, quiet=True)
    assert export.main([f"run={run.path}", *FILES, "refine=40", "env.max_changes=2", "out=answer"]) == 0
    weights = read_weights(Path("answer/weights.csv"), topology)
    before, after = (peaks(topology, own, MATRICES) for own in (topology.weights, weights))
    results = rows("answer/results.csv")
    np.testing.assert_allclose([float(row["peak_utilisation"]) for row in results], after, rtol=1e-5)
    np.testing.assert_allclose([float(row["present_peak_utilisation"]) for row in results], before, rtol=1e-5)
    assert (after <= before).all() and after.mean() < 0.7 * before.mean()
    assert all(float(row["over_optimum"]) >= 1 - 1e-5 for row in results)

    changes = rows("answer/changes.csv")
    assert len(changes) == (weights != topology.weights).sum() <= 2 * len(MATRICES)
    assert all(
        float(row["peak_utilisation_after"]) == pytest.approx(after[int(row["matrix"]) - 1], abs=1e-4)
        for row in changes
    )
    assert rows("answer/weights.csv")[0]["from"] == "'=A"

    by_table = evaluated("policy=table", "env.table=answer/next_hops", "render=table.gif")["metrics"]
    assert by_table["peak_utilisation"]["mean"] == pytest.approx(after.mean(), rel=1e-5)
    packets = evaluated(
        "policy=weights", "env.weights=answer/weights.csv", "env.simulator=packet", "episodes=2", "render=load.png"
    )
    assert list(packets["baselines"]) == ["inverse_capacity", "hop_count", "present"]
    assert packets["metrics"]["peak_utilisation"]["mean"] == pytest.approx(after[:2].mean(), rel=0.02)
    delays = [float(row["weighted_delay"]) for row in results[:2]]
    assert packets["metrics"]["weighted_delay"]["mean"] == pytest.approx(np.mean(delays), rel=0.01)


@pytest.mark.slow
def test_one_set_of_weights_is_judged_on_later_matrices_that_it_has_not_seen(topology):
    found = []
    for name, spike in (("calm", 1), ("spiky", 30)):
        matrices = MATRICES.copy()
        matrices[8:, 0, 1] *= spike
        np.save("series.npy", matrices)
        assert export.main(["env=routing", "policy=static", *FILES, "env.search_calls=100", f"out={name}"]) == 0
        found.append(read_weights(Path(name, "weights.csv"), topology))
        assert [row["name"] for row in rows(f"{name}/results.csv")] == ["series.npy #9", "series.npy #10"]
    np.testing.assert_array_equal(*found)
    assert (
        len(found[0]) == 1
        and peaks(topology, found[0], MATRICES[:8]).mean() < peaks(topology, topology.weights, MATRICES[:8]).mean()
    )


@pytest.mark.slow
def test_refining_other_weights_keeps_the_limit_and_is_no_worse_under_failures(topology):
    keys = "policy=hop_count", "refine=1", "env.max_changes=2", "env.failures=true"
    assert export.main(["env=routing", *FILES, *keys, "out=answer"]) == 0
    weights = np.broadcast_to(read_weights(Path("answer/weights.csv"), topology), (len(MATRICES), 10))
    assert (weights != topology.weights).sum(1).max() <= 2
    failing = {"none": None} | {
        " - ".join(topology.names[node] for node in ends): link for link, ends in enumerate(topology.links)
    }
    for row, own, matrix in zip(rows("answer/results.csv"), weights, 1e9 / MEAN_BITS * MATRICES, strict=True):
        cases = {name: ospf.utilisation(topology, own, matrix, link).max() for name, link in failing.items()}
        assert float(row["cost"]) == pytest.approx(max(cases.values()), rel=1e-5)
        assert cases[row["worst_failure"].lstrip("'")] == pytest.approx(max(cases.values()), rel=1e-5)
        assert float(row["cost"]) <= float(row["present_cost"])


def test_a_policy_that_lacks_its_file_says_so(topology, capsys):
    assert export.main(["env=routing", *FILES, "policy=weights", "out=answer"]) == 2
    assert "policy=weights needs env.weights=FILE" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to\nB,C\n", "under the header from, to and weight"),
        ("from,to,weight\nB,C,3\n", "no weight for the link from '=A' to 'B'"),
        ("from,to,weight\n=A,B,1\nB,=A,2\nB,C,3\nC,D,3\nD,=A,3\nB,D,3\n", "no weight for the link from '=A' to 'D'"),
        ("from,to,weight\n=A,C,3\n", "line 2: the topology has no link"),
        ("from,to,weight\nB,C,0\n", "line 2: the weight is 0"),
        ("from,to,weight\nB,C,1\nB,C,2\n", "line 3 gives a second weight"),
    ],
)
def test_a_file_of_weights_that_does_not_fit_is_refused(text, message, topology):
    Path("weights.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_weights(Path("weights.csv"), topology)
