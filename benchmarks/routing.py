"""Routing, the original's problem: the simulators' accuracy and speed, and what the learners reach.

twin     its errors against the recorded runs, and evaluations per second
packet   seconds per simulation at level 1
omnet    our model on real OMNeT++ against the recorded runs and the other two simulators (--omnet DIR)
scale    a short run of link_pg on 50 and 100 nodes
ddpg, link_pg
         a default run for each seed, scored by the packet simulator on the 200 anchor matrices
         (ddpg also on 1,000 others)
unseen   those link_pg runs on other topologies
"""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.stats import spearmanr

import jaxmarl_lab
from benchmarks.common import parser, print_table, spread, timings, train
from bridges.omnet.backend import OmnetBackend
from bridges.omnet.protocol import delay_record
from bridges.packet import simulate_packets
from bridges.routing_backend import Job
from envs_native.routing import Outcome, link_weights, load_topology, next_hops, predict_delay
from envs_native.routing.costs import costs
from jaxmarl_lab import keys
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, learned, reference_runners, refined
from jaxmarl_lab.runtime import compiling

DATA = Path(__file__).parents[1] / "tests" / "data" / "routing"
NSFNET = load_topology("nsfnet")
BATCH = 1024
REFINE = 120
FRESH_MATRICES = 1000
ORIGINAL = "env.problem=original"
AS_ORIGINAL = {"simulator": "packet", "simulator_seed": 0, "timing": "original"}
UNSEEN = ("topozoo/Abilene", "sndlib/geant")


def twin_errors(cases: dict[str, np.ndarray], delay: np.ndarray) -> list[str]:
    """Of the mean delay over the pairs that did not starve; the rank correlation is over each matrix's 8 routings."""
    predicted = jax.jit(jax.vmap(partial(predict_delay, NSFNET)))(cases["traffic"], cases["next_hop"]).delay
    ours, theirs = (
        np.mean(np.asarray(side), (1, 2), where=np.isfinite(delay) & (delay > 0)) for side in (predicted, delay)
    )
    ranks = [spearmanr(ours[cases["matrix"] == at], theirs[cases["matrix"] == at])[0] for at in set(cases["matrix"])]
    error = np.abs(ours / theirs - 1)
    return [f"{np.median(error):.1%}", f"{np.quantile(error, 0.9):.1%}", f"{np.mean(ranks):.3f}"]


def twin(options: Namespace) -> None:
    def cost(traffic: jax.Array, action: jax.Array) -> jax.Array:
        table = next_hops(NSFNET, link_weights(NSFNET, action))
        return costs(NSFNET.service_rate, traffic, predict_delay(NSFNET, traffic, table))["AVG"]

    cases = dict(np.load(DATA / "cases.npz"))
    run = compiling.jit(jax.vmap(cost))
    batch = jax.device_put((cases["traffic"][np.arange(BATCH) % 240], np.random.default_rng(0).random((BATCH, 21))))
    rates = [BATCH / taken for taken in timings(lambda: run(*batch), 0, 50)]
    header = ["median error", "90th percentile", "rank correlation", "evaluations per second, from action to cost"]
    print_table(header, [[*twin_errors(cases, cases["delay"]), spread(rates, ",.0f")]])


def level_one() -> Job:
    cases = np.load(DATA / "cases.npz")
    at = np.flatnonzero(cases["level"] == 1)[0]
    return Job(cases["traffic"][at], cases["next_hop"][at], 0)


def as_original(job: Job) -> Outcome:
    return simulate_packets(NSFNET, job.rates, job.route, job.seed, timing="original")


def packet(options: Namespace) -> None:
    taken = timings(partial(as_original, level_one()), 0, 20)
    print_table(["packet: seconds at level 1"], [[spread(taken, ".3f")]])


def omnet(options: Namespace) -> None:
    judge = OmnetBackend(jaxmarl_lab.make_env("routing", simulator="omnet", omnet=options.omnet))
    cases = dict(np.load(DATA / "cases.npz"))
    jobs = [Job(rates, route, 0) for rates, route in zip(cases["traffic"], cases["next_hop"], strict=True)]
    taken = timings(partial(judge.simulate, level_one()), 0, 10)
    with ThreadPoolExecutor(2) as threads:
        found = [own[:2] for own in threads.map(judge.simulate, jobs)]
        packets = [outcome[:2] for outcome in threads.map(as_original, jobs)]
    same = [
        sum(delay_record(*ours) == delay_record(*theirs) for ours, theirs in zip(found, others, strict=True))
        for others in (zip(cases["delay"], cases["lost"], strict=True), packets)
    ]
    header = ["as recorded", "as packet", "twin: median error", "90th percentile", "rank correlation", "s at level 1"]
    errors = twin_errors(cases, np.array([delay for delay, _ in found]))
    print_table(header, [[*(f"{count} of {len(jobs)}" for count in same), *errors, spread(taken, ".2f")]])


def scale(options: Namespace) -> None:
    rows = []
    for name in ("sndlib/germany50", "gabriel/100/0"):
        sizes = ["steps=8192", "eval_every=8192", "episodes=16", "validation_episodes=16", "env.traffic=EXP"]
        result = train(
            options.out / f"routing-{Path(name).parts[1]}", "algo=link_pg", ORIGINAL, f"env.topology={name}", *sizes
        )
        rate = result["timing"]["env_steps"] / result["timing"]["train_seconds"]
        rows.append([name, f"{rate:,.0f}", f"{result['wall_seconds']:.0f}", f"{result['peak_bytes'] / 1e9:.1f}"])
    print_table(["topology", "training steps per second", "whole command s", "peak GB"], rows)


def runs(algo: str, options: Namespace) -> tuple[list[jaxmarl_lab.Run], list[float]]:
    folders = {seed: options.out / f"routing-{algo}-{seed}" for seed in range(options.seeds)}
    cold = {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    taken = [
        train(at, f"algo={algo}", ORIGINAL, f"seed={seed}", environment=cold)["wall_seconds"]
        for seed, at in folders.items()
    ]
    return [jaxmarl_lab.load(folder) for folder in folders.values()], taken


def score(trained: list[jaxmarl_lab.Run], refinements: tuple[int, ...], episodes: int, **settings: Any) -> None:
    """What `evaluate` gives for each run with the keys of `AS_ORIGINAL`, with all in one program."""
    keys_of_run = {key: trained[0].config["env"][key] for key in ("control", "relative")}
    env = jaxmarl_lab.make_env("routing", **keys_of_run | settings | AS_ORIGINAL)
    policies = [run.policy(env=env) for run in trained]
    algo = trained[0].config["algo"]["name"]
    params = jax.tree.map(lambda *leaves: np.stack(leaves), *(policy.params for policy in policies))
    played = {}
    for calls in refinements:
        player = EpisodeRunner(env, refined(env, learned(policies[0].algorithm), calls), episodes, len(trained))
        played[f"`{algo}`" + f", `refine={calls}`" * bool(calls)] = player.play(params, keys.TEST, 0, episodes)
    for name, player in reference_runners(env, episodes).items():
        if name != "inverse_capacity":  # which is hop count where links are alike
            played[f"`{name}`"] = player.play(None, keys.TEST, 0, episodes)
    others = ("cost", "lost", "starved_pairs", "weighted_delay", "peak_utilisation")
    rows = [
        [name, f"{found['cost_ratio'].mean():.3f}", ", ".join(f"{seed:.3f}" for seed in found["cost_ratio"].mean(1))]
        + [f"{found[other].mean():.2f}" for other in others]
        for name, found in played.items()
    ]
    print_table([env.config.topology, "cost_ratio", "each seed", *others], rows)


def learner(algo: str, options: Namespace) -> None:
    trained, taken = runs(algo, options)
    score(trained, (0, REFINE) if algo == "link_pg" else (0,), 200, traffic=DATA / "anchors.npz", score_on="all")
    if algo == "ddpg":
        score(trained, (0,), FRESH_MATRICES, traffic="EXP")
    print("Whole command, s:", ", ".join(f"{value:.0f}" for value in taken), end="\n\n")


def unseen(options: Namespace) -> None:
    for name in UNSEEN:
        score(runs("link_pg", options)[0], (0,), 100, topology=name, traffic="EXP")


def main() -> None:
    cases = {case.__name__: case for case in (twin, packet, omnet, scale, unseen)}
    cases |= {algo: partial(learner, algo) for algo in ("ddpg", "link_pg")}
    command = parser(__doc__, seeds=3)
    command.add_argument("cases", nargs="+", choices=cases)
    command.add_argument("--omnet", type=Path, help="the folder that `python -m bridges.omnet` wrote")
    options = command.parse_args()
    for name in options.cases:
        cases[name](options)


if __name__ == "__main__":
    main()
