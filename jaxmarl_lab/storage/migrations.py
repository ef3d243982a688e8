"""How the arrays of a checkpoint of an earlier format become today's. Each has the seeds on its first axis.

A rule applies only where the stored name is not wanted and its result is, so a user's own state passes unchanged.
"""

import math
import re
from collections.abc import Mapping

import jax
import numpy as np

Arrays = dict[str, np.ndarray]
Shapes = Mapping[str, jax.ShapeDtypeStruct]

RENAMED = {
    r"\.rival": ".opponent",
    r"\bmoments\.state\.": "moments.global_state.",
    r"\.view\.state$": ".view.global_state",
    r"\.view\.action_mask$": ".view.available",
    r"\.optimisers\.": ".optimiser.",
    r"\.copies\.carry$": ".copies.carry.episode",
    r"\.copies\.carry\.(weight|neighbours|filled)$": r".copies.carry.history.\1",
    r"\.copies\.state\b": ".copies.state.world",
    r"\.store\.steps\.": ".store.items.",
    r"\.store\.added$": ".store.written",
}
UNUSED = r"\.copies\.carry\.(weight|neighbours|filled)$"  # DQN kept a window of graphs
ZEROS = r"\.fault$|^learner\.updates$|\.copies\.carry\.|\.copies\.state\.rewards$"
TALLY = r"\.tally\.(running|whole|total|episodes)$"
DRIVING = r"\.copies\.state\.(at_fault|struck_person|ran_red|arrived|scene_number|haste|cast\.(untimed|shift|detour))$"
ONES = r"\.frames\.items\.view\.(present|acting)$"  # of DGN, whose loss reads neither


def upgraded(stored: Arrays, wanted: Shapes, run_format: int) -> Arrays:
    if run_format < 3:
        stored = _rearranged(stored, wanted)
    if run_format < 4:
        stored = _with_returns(stored, wanted)
    return stored | _zeros(stored, wanted, DRIVING) if run_format < 6 else stored


def _zeros(stored: Arrays, wanted: Shapes, pattern: str) -> Arrays:
    """For the missing arrays whose names match."""
    seeds = max(map(len, stored.values()), default=0)
    missing = [name for name in wanted.keys() - stored.keys() if re.search(pattern, name)]
    return {name: np.zeros((seeds, *wanted[name].shape[1:]), wanted[name].dtype) for name in missing}


def _with_returns(stored: Arrays, wanted: Shapes) -> Arrays:
    """From format 3. No episode under way is `whole`, so none of them will be counted."""
    logs = {name: np.pad(stored[name], ((0, 0), (1, 0))) for name in stored.keys() & {"log_sums", "log_counts"}}
    return stored | _zeros(stored, wanted, TALLY) | logs


def _rearranged(stored: Arrays, wanted: Shapes) -> Arrays:
    """From format 1 or 2."""
    arrays: Arrays = {}
    for name, array in stored.items():
        candidates = [name, *(re.sub(old, new, name) for old, new in RENAMED.items())]
        placed = next(filter(None, (_placed(array, candidate, wanted) for candidate in candidates)), None)
        if placed and ".store.steps." in name:  # demonstrations were [time, episodes]
            placed = {name: array.swapaxes(1, 2) for name, array in placed.items()}
        arrays |= placed or ({} if re.search(UNUSED, name) else {name: array})
    seeds = len(next(iter(stored.values())))
    for name in wanted.keys() - arrays.keys():
        shape = (seeds, *wanted[name].shape[1:])
        if re.search(f"{ZEROS}|{ONES}", name):
            arrays[name] = np.full(shape, bool(re.search(ONES, name)), wanted[name].dtype)
        elif name == "learner.copies.key":  # link_pg's copies had none of their own
            arrays[name] = arrays["learner.key"][:, None] + np.arange(1, shape[1] + 1, dtype=np.uint32)[:, None]
        elif name == "learner.store.cursor":
            arrays[name] = arrays["learner.store.written"] % wanted["learner.store.items.decided"].shape[1]
            arrays["learner.store.written"] = arrays["learner.store.written"].astype(np.uint32)
    if "learner.updates" in wanted:  # the off-policy learners logged in another order; one row is a shorter mean
        arrays |= {name: np.zeros_like(arrays[name]) for name in ("log_sums", "log_counts")}
    return arrays


def _placed(array: np.ndarray, name: str, wanted: Shapes) -> Arrays:
    """Under `name`, if that is wanted. An optimiser's moments were one flat vector for all leaves at or below it."""
    shapes = {leaf: like.shape[1:] for leaf, like in wanted.items() if f"{leaf}.".startswith(f"{name}.")}
    sizes = [math.prod(shape) for shape in shapes.values()]
    if not re.search(r"\b(mu|nu)$", name) or array.shape[1:] != (sum(sizes),):
        return {name: array} if name in wanted else {}
    parts = np.split(array, np.cumsum(sizes)[:-1], axis=1)
    return {leaf: part.reshape(len(array), *shape) for (leaf, shape), part in zip(shapes.items(), parts, strict=True)}
