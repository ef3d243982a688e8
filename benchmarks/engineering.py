"""Routing, the operator's problem: link_pg and the searches on real networks, over the optimum.

abilene   on the second file of matrices of CFR-RL's data/ (--abilene DIR), and one set of weights from the first
repetita  on 20 of REPETITA's Zoo networks with inverse-capacity weights (--repetita DIR), each with its first matrix
speed     the seconds for one answer on 100 nodes, once compiled

Exported weights are scored by a plain calculation of ECMP, which shares nothing with the twin. It trains a default run
for each seed that --out lacks.
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxmarl_lab
from benchmarks.common import parser, print_table, spread, timings, train
from envs_native.routing.engineering.optimum import least_utilisation
from jaxmarl_lab import keys
from jaxmarl_lab.evaluation.episodes import Controller, EpisodeRunner, baseline_named, learned, refined
from jaxmarl_lab.runtime import cache
from tests.envs_native import ospf

REFINE = 120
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
    """Each method's maximum utilisation over the optimum, [seeds, matrices]."""
    found = {"default OSPF": [env.network.default], **{f"`{name}`": [own] for name, own in others.items()}}
    found["`search`, 2,000 calls"] = [answers(env, baseline_named(env, "search"))]
    for calls in (0, REFINE):
        name = "`link_pg`" + f", `refine={calls}`" * bool(calls)
        found[name] = [answers(env, *policy_on(env, run, calls)) for run in trained]
    optimum = [least_utilisation(env.topology, matrix) for matrix in env.traffic.matrices]
    return {name: np.array([peaks(env, own) for own in seeds]) / optimum for name, seeds in found.items()}


def print_scores(found: Mapping[str, np.ndarray]) -> None:
    default = found["default OSPF"]
    rows = [
        [
            name,
            ", ".join(f"{seed:.3f}" for seed in ratios.mean(1)),
            f"{1 - (ratios / default).mean():z.1%}",
            f"{(ratios > default * (1 + 1e-6)).sum(1).max()} of {default.size}",
        ]
        for name, ratios in found.items()
    ]
    print_table(["", "over the optimum, each seed", "below the default", "worse than it"], rows)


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
    rows = []
    for calls in (0, REFINE):
        actor, params = policy_on(env, run, calls)
        runner = EpisodeRunner(env, actor, 1)
        taken = timings(lambda: runner.answers(params, keys.TEST, 0, 1), 0, 5)  # noqa: B023
        rows.append([env.spec.max_steps, calls, spread(taken, ".2f")])
    print_table(["rounds", "`refine`", "seconds"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (abilene, repetita, speed)}
    command = parser(__doc__, seeds=1)
    command.add_argument("parts", nargs="+", choices=parts)
    command.add_argument("--abilene", type=Path, metavar="DIR")
    command.add_argument("--repetita", type=Path, metavar="DIR")
    command.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth of Abilene's matrices")
    options = command.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
