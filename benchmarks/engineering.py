"""Routing, the operator's problem: link_pg and the searches on real networks, over the optimum.

abilene   on the second file of matrices of CFR-RL's data/ (--abilene DIR), and one set of weights from the first
repetita  on 20 of REPETITA's Zoo networks with inverse-capacity weights (--repetita DIR), each with its first matrix
speed     the seconds for one answer on 100 nodes, once compiled
large     the evaluate command on a network of 1,000 nodes, and on a year of five-minute matrices as text
packets   answers for Abilene's second file in the packet simulator, and in OMNeT++ (--omnet DIR)

Exported weights are scored by a plain calculation of ECMP, which shares nothing with the twin. It trains a default run
for each seed that --out lacks.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import networkx as nx
import numpy as np

import jaxmarl_lab
from benchmarks.common import output_of, parser, print_table, spread, timings, train
from envs_native.routing.engineering.answers import read_weights
from envs_native.routing.engineering.optimum import least_utilisation
from jaxmarl_lab import export, keys
from jaxmarl_lab.evaluation.episodes import Controller, EpisodeRunner, baseline_named, learned, refined
from jaxmarl_lab.runtime import cache
from tests.envs_native import ospf

REFINE = 120
YEAR = 365 * 288
KBIT_PER_UNIT = 100 * 8 / 300 / 1000  # Abilene's matrices are in 100 bytes for each five minutes
# The settings are tuned on these, so they are not among the twenty.
TUNING = (
    "Oxford Quest Packetexchange Belnet2010 Abvt Renater2001 Xeex Agis Sunet Geant2001 Darkstrand Janetbackbone Rnp "
    "Canerie Renater2008 Bics Arnes Xspedius NetworkUsa Cwix"
)


def runs(options: argparse.Namespace) -> list[jaxmarl_lab.Run]:
    folders = {seed: options.out / f"engineering-{seed}" for seed in range(options.seeds)}
    for seed, folder in folders.items():
        train(folder, "algo=link_pg", f"seed={seed}", environment={"JAX_ENABLE_COMPILATION_CACHE": "0"})
    return [jaxmarl_lab.load(folder) for folder in folders.values()]


def operators(**settings: Any) -> Any:
    return jaxmarl_lab.make_env("routing", problem="operator", score_on="all", **settings)


def answers(env: Any, actor: Controller, params: Any = None) -> np.ndarray:
    """[matrices, arcs]"""
    count = env.cases(True)
    with cache.cached():
        return EpisodeRunner(env, actor, count).answers(params, keys.TEST, 0, count)["weights"]


def policy_on(env: Any, run: jaxmarl_lab.Run, calls: int) -> tuple[Controller, Any]:
    policy = run.policy(env=env)
    return refined(env, learned(policy.algorithm), calls), jax.tree.map(lambda leaf: leaf[None], policy.params)


def peaks(env: Any, weights: np.ndarray) -> np.ndarray:
    matrices = env.traffic.matrices
    each = np.broadcast_to(weights, (len(matrices), weights.shape[-1]))
    return np.array([ospf.utilisation(env.topology, *case).max() for case in zip(each, matrices, strict=True)])


def scores(env: Any, trained: list[jaxmarl_lab.Run], **others: np.ndarray) -> dict[str, np.ndarray]:
    """Each method's maximum utilisation over the optimum, and its share of weights changed: [seeds, matrices, 2]."""
    found = {"default OSPF": [env.network.default], **{f"`{name}`": [own] for name, own in others.items()}}
    found["`search`, 2,000 calls"] = [answers(env, baseline_named(env, "search"))]
    for calls in (0, REFINE):
        name = "`link_pg`" + f", `refine={calls}`" * bool(calls)
        found[name] = [answers(env, *policy_on(env, run, calls)) for run in trained]
    optimum = [least_utilisation(env.topology, matrix) for matrix in env.traffic.matrices]

    def figures(weights: np.ndarray) -> np.ndarray:
        changed = (weights != env.network.present).mean(-1)
        return np.stack(np.broadcast_arrays(peaks(env, weights) / optimum, changed), -1)

    return {name: np.array([figures(own) for own in seeds]) for name, seeds in found.items()}


def print_scores(found: Mapping[str, np.ndarray]) -> None:
    default = found["default OSPF"][..., 0]
    rows = []
    for name, figures in found.items():
        ratios, changed = np.moveaxis(figures, -1, 0)
        worse = f"{(ratios > default * (1 + 1e-6)).sum(1).max()} of {default.size}"
        means = ", ".join(f"{seed:.3f}" for seed in ratios.mean(1))
        rows.append([name, means, f"{1 - (ratios / default).mean():z.1%}", worse, f"{changed.mean():.0%}"])
    print_table(["", "over the optimum, each seed", "below the default", "worse than it", "weights changed"], rows)


def abilene(options: argparse.Namespace) -> None:
    files = {"topology": options.abilene / "Abilene", "units": "same", "load": KBIT_PER_UNIT}
    first = operators(traffic=options.abilene / "AbileneTM", test_share=0, validation_share=0, **files)
    static = first.baselines_on_request()["static"](None, None, None).weights
    with tempfile.TemporaryDirectory() as folder:
        second = np.loadtxt(options.abilene / "AbileneTM2")[:: options.every]
        np.save(Path(folder, "second.npy"), second.reshape(-1, 12, 12))
        env = operators(traffic=Path(folder, "second.npy"), **files)
    print_scores(scores(env, runs(options), present=env.network.present, static=np.asarray(static)))


def repetita(options: argparse.Namespace) -> None:
    """The twenty are evenly spaced, by name, among the others of 20 to 60 nodes."""
    graphs = [path for path in sorted(options.repetita.glob("*.graph")) if path.stem not in TUNING.split()]
    graphs = [path for path in graphs if 20 <= int(path.read_text().split()[1]) <= 60]
    trained = runs(options)
    each = [
        scores(operators(topology=graphs[at], traffic=graphs[at].with_suffix(".0000.demands")), trained)
        for at in np.linspace(0, len(graphs) - 1, 20).round().astype(int)
    ]
    print_scores({name: np.concatenate([own[name] for own in each], 1) for name in each[0]})


def speed(options: argparse.Namespace) -> None:
    env = operators(topology="gabriel/100/0", traffic="EXP")
    run = runs(options)[0]
    seeds = itertools.count()
    rows = []
    for calls in (0, REFINE):
        actor, params = policy_on(env, run, calls)
        runner = EpisodeRunner(env, actor, 1)
        taken = timings(lambda: runner.answers(params, keys.TEST, next(seeds), 1), 0, 5)  # noqa: B023
        rows.append([env.spec.max_steps, calls, spread(taken, ".2f")])
    print_table(["rounds", "`refine`", "seconds"], rows)


def evaluated(folder: Path, *given: str) -> tuple[dict[str, Any], float]:
    """The summary of the evaluate command, and its seconds."""
    out = folder / "summary.json"
    began = time.perf_counter()
    output_of([sys.executable, "-m", "jaxmarl_lab.evaluate", *given, f"out={out}"], dict(os.environ), None)
    summary = json.loads(out.read_text())
    out.unlink()
    return summary, time.perf_counter() - began


def large(options: argparse.Namespace) -> None:
    """Both are made up: a small world with a gravity matrix, and gravity matrices that vary about one."""
    random = np.random.default_rng(0)
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nx.write_edgelist(nx.connected_watts_strogatz_graph(1000, 4, 0.05, seed=0), folder / "links.txt", data=False)
        usual = np.outer(*random.exponential(size=(2, 12))).reshape(-1)
        np.savetxt(folder / "year.txt", usual * random.lognormal(0, 0.3, (YEAR, 144)), "%.4e")
        nodes = f"env.topology={folder / 'links.txt'}", "episodes=1"
        year = "env.topology=sndlib/abilene", f"env.traffic={folder / 'year.txt'}"
        for case, given in {
            "1,000 nodes, `policy=inverse_capacity`": (*nodes, "policy=inverse_capacity"),
            "1,000 nodes, `policy=search`": (*nodes, "policy=search"),
            f"{YEAR:,} matrices of 12 nodes, `policy=static`": (*year, "policy=static"),
        }.items():
            summary, seconds = evaluated(folder, "env=routing", *given)
            rows.append([case, f"{summary['metrics']['cost_ratio']['mean']:.3f}", f"{seconds:.0f}"])
    print_table(["", "`cost_ratio`", "whole command, s"], rows)


def packets(options: argparse.Namespace) -> None:
    """Of the first four matrices, as the export command writes them."""
    files = {"topology": options.abilene / "Abilene", "units": "same", "load": KBIT_PER_UNIT}
    simulators = {"packet": [], **({"omnet": [f"env.omnet={options.omnet}"]} if options.omnet else {})}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files["traffic"] = folder / "four.npy"
        np.save(files["traffic"], np.loadtxt(options.abilene / "AbileneTM2", max_rows=4).reshape(-1, 12, 12))
        given = [f"env.{key}={value}" for key, value in files.items()]
        export.main([f"run={runs(options)[0].path}", *given, f"refine={REFINE}", f"out={folder / 'answer'}"])
        env = operators(**files)
        weights = folder / "answer" / "weights.csv"
        rows = [["plain ECMP", f"{peaks(env, read_weights(weights, env.topology)).mean():.5f}"]]
        for simulator, own in {"twin": [], **simulators}.items():
            check = "policy=weights", f"env.weights={weights}", f"env.simulator={simulator}", *own
            summary = evaluated(folder, "env=routing", *given, *check)[0]
            rows.append([f"`{simulator}`", f"{summary['metrics']['peak_utilisation']['mean']:.5f}"])
    print_table(["", "mean MLU"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (abilene, repetita, speed, large, packets)}
    command = parser(__doc__, seeds=1)
    command.add_argument("parts", nargs="+", choices=parts)
    command.add_argument("--abilene", type=Path, metavar="DIR")
    command.add_argument("--repetita", type=Path, metavar="DIR")
    command.add_argument("--omnet", type=Path, metavar="DIR", help="the folder that `python -m bridges.omnet` wrote")
    command.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth of Abilene's matrices")
    options = command.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
