"""Routing: the simulators' accuracy and speed, and what the learners reach.

twin     its errors against the recorded runs, and evaluations per second
packet   seconds per simulation at level 1
omnet    our model on real OMNeT++ against the recorded runs and the other two simulators (--omnet DIR)
scale    a short run of link_pg on 50 and 100 nodes
ddpg, link_pg
         a default run for each seed, scored by the packet simulator on the 200 anchor matrices
unseen   those link_pg runs on other topologies
"""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.stats import spearmanr

import jaxmarl_lab
from benchmarks.common import parser, print_table, train
from bridges.judging import Job
from bridges.omnet.judge import OmnetJudge
from bridges.omnet.protocol import delay_record
from bridges.packet import simulate_packets
from envs_native.routing import link_weights, load_topology, next_hops, predict_delay
from envs_native.routing.costs import costs
from jaxmarl_lab.runner import compiling

DATA = Path(__file__).parents[1] / "tests" / "data" / "routing"
NSFNET, BATCH, REFINE = load_topology("nsfnet"), 1024, 120
UNSEEN = ("topozoo/Abilene", "sndlib/geant", "sndlib/nobel-germany")


def seconds(work: Callable[[], Any], repeats: int) -> list[float]:
    found = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        jax.block_until_ready(work())
        found.append(time.perf_counter() - began)
    return found[1:]  # the first one compiled


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def twin_errors(cases: Any, delay: np.ndarray) -> list[str]:
    """Of the mean delay over the pairs that did not starve; the rank correlation is over each matrix's 8 routings."""
    predicted = jax.jit(jax.vmap(partial(predict_delay, NSFNET)))(cases["traffic"], cases["next_hop"]).delay
    ours, theirs = (
        np.mean(np.asarray(side), (1, 2), where=np.isfinite(delay) & (delay > 0)) for side in (predicted, delay)
    )
    ranks = [spearmanr(ours[cases["matrix"] == at], theirs[cases["matrix"] == at])[0] for at in set(cases["matrix"])]
    error = np.abs(ours / theirs - 1)
    return [f"{np.median(error):.1%}", f"{np.quantile(error, 0.9):.1%}", f"{np.mean(ranks):.3f}"]


def twin(options: Any) -> None:
    def cost(traffic: jax.Array, action: jax.Array) -> jax.Array:
        table = next_hops(NSFNET, link_weights(NSFNET, action))
        return costs(NSFNET, traffic, predict_delay(NSFNET, traffic, table))["AVG"]

    cases, run = dict(np.load(DATA / "cases.npz")), compiling.jit(jax.vmap(cost))
    batch = jax.device_put((cases["traffic"][np.arange(BATCH) % 240], np.random.default_rng(0).random((BATCH, 21))))
    rates = [BATCH / taken for taken in seconds(lambda: run(*batch), 50)]
    header = ["median error", "90th percentile", "rank correlation", "evaluations per second, from action to cost"]
    print_table(header, [[*twin_errors(cases, cases["delay"]), spread(rates, ",.0f")]])


def level_one() -> Job:
    cases = np.load(DATA / "cases.npz")
    at = np.flatnonzero(cases["level"] == 1)[0]
    return Job(cases["traffic"][at], cases["next_hop"][at], 0)


def packet(options: Any) -> None:
    taken = seconds(partial(simulate_packets, NSFNET, *level_one()), 20)
    print_table(["packet: seconds at level 1"], [[spread(taken, ".3f")]])


def omnet(options: Any) -> None:
    judge, cases = OmnetJudge(jaxmarl_lab.make_env("routing", omnet=options.omnet)), dict(np.load(DATA / "cases.npz"))
    jobs = [Job(*given, 0) for given in zip(cases["traffic"], cases["next_hop"], strict=True)]
    taken = seconds(partial(judge.simulate, level_one()), 10)
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(judge.simulate, jobs))
        packets = [outcome[:2] for outcome in threads.map(lambda job: simulate_packets(NSFNET, *job), jobs)]
    same = [
        sum(delay_record(*ours) == delay_record(*theirs) for ours, theirs in zip(found, others, strict=True))
        for others in (zip(cases["delay"], cases["lost"], strict=True), packets)
    ]
    header = ["as recorded", "as packet", "twin: median error", "90th percentile", "rank correlation", "s at level 1"]
    errors = twin_errors(cases, np.array([delay for delay, _ in found]))
    print_table(header, [[*(f"{count} of {len(jobs)}" for count in same), *errors, spread(taken, ".2f")]])


def scale(options: Any) -> None:
    rows = []
    for name in ("sndlib/germany50", "gabriel/100/0"):
        sizes = ["steps=8192", "eval_every=8192", "episodes=16", "validation_episodes=16", "env.traffic=EXP"]
        result = train(options.out / f"routing-{Path(name).parts[1]}", "algo=link_pg", f"env.topology={name}", *sizes)
        rate = result["timing"]["env_steps"] / result["timing"]["train_seconds"]
        rows.append([name, f"{rate:,.0f}", f"{result['wall_seconds']:.0f}", f"{result['peak_bytes'] / 1e9:.1f}"])
    print_table(["topology", "training steps per second", "whole command s", "peak GB"], rows)


def runs(algo: str, options: Any) -> tuple[list[jaxmarl_lab.Run], list[float]]:
    folders = {seed: options.out / f"routing-{algo}-{seed}" for seed in range(options.seeds)}
    cold = {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    taken = [
        train(at, f"algo={algo}", f"seed={seed}", environment=cold)["wall_seconds"] for seed, at in folders.items()
    ]
    return [jaxmarl_lab.load(folder) for folder in folders.values()], taken


def score_rows(name: str, trained: list[jaxmarl_lab.Run], settings: dict[str, Any], baselines: bool) -> list[list[str]]:
    def row(name: str, each: list[dict[str, Any]]) -> list[str]:
        ratios = [figures["cost_ratio"]["mean"] for figures in each]
        others = ("cost", "lost", "starved_pairs", "weighted_delay", "peak_utilisation")
        means = (f"{statistics.mean(figures[other]['mean'] for figures in each):.4g}" for other in others)
        return [name, f"{statistics.mean(ratios):.3f}", ", ".join(f"{ratio:.3f}" for ratio in ratios), *means]

    summaries = [
        run.evaluate(overrides={"env.simulator": "packet", "env.simulator_seed": 0, **settings}) for run in trained
    ]
    beside = [row(other, [figures]) for other, figures in summaries[0]["baselines"].items()] if baselines else []
    return [row(name, [summary["metrics"] for summary in summaries]), *beside]


HEADER = [
    "policy",
    "cost ratio",
    "each seed",
    "cost, s",
    "lost",
    "starved pairs",
    "weighted delay, s",
    "peak utilisation",
]


def learner(algo: str, options: Any) -> None:
    (trained, taken), anchors = runs(algo, options), {"env.traffic": str(DATA / "anchors.npz")}
    rows = score_rows(algo, trained, anchors, True)
    if algo == "link_pg":
        rows += score_rows(f"{algo}, refine={REFINE}", trained, anchors | {"refine": REFINE}, False)
    print_table(HEADER, rows)
    print("Whole command, s:", ", ".join(f"{value:.0f}" for value in taken), end="\n\n")


def unseen(options: Any) -> None:
    trained = runs("link_pg", options)[0]
    for name in UNSEEN:
        settings = {"env.topology": name, "env.traffic": "EXP", "episodes": 100}
        print_table([name, *HEADER[1:]], score_rows("link_pg", trained, settings, True))


def main() -> None:
    cases: dict[str, Callable[[Any], None]] = {case.__name__: case for case in (twin, packet, omnet, scale, unseen)}
    cases |= {algo: partial(learner, algo) for algo in ("ddpg", "link_pg")}
    command = parser(__doc__, seeds=3)
    command.add_argument("cases", nargs="+", choices=cases)
    command.add_argument("--omnet", type=Path, help="the folder that `python -m bridges.omnet` wrote")
    options = command.parse_args()
    for name in options.cases:
        cases[name](options)


if __name__ == "__main__":
    main()
