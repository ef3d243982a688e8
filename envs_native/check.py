"""The conformance check, for our envs and for yours."""

import inspect
import traceback
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.api import AnyArray, Discrete, Env, EnvSpec, EnvState, Observation, PyTree, TimeStep, random_action
from envs_native.capabilities import PoolsMetrics
from envs_native.settings import InputError

COLUMNS = ("seed", "step", "episode")


def check_env(env: Env[EnvState], play: bool = True) -> None:
    """Raise an InputError that says where `env` departs from the interface.

    Shapes and types are checked by tracing, which runs nothing. With `play`, a few random episodes follow.
    """
    name = type(env).__name__
    missing = [part for part in ("spec", "reset", "step", "metrics") if not hasattr(env, part)]
    if missing:
        raise InputError(f"{name} is not an Env: it has no {', '.join(missing)}.")
    if not isinstance(env.spec, EnvSpec):
        raise InputError(f"{name}.spec should be an envs_native.EnvSpec, not {type(env.spec).__name__}.")

    def probe() -> PyTree:
        key = jax.random.key(0)
        state, timestep = _call(env, "reset", key)
        action = random_action(key, env.spec, timestep.obs)
        after = _call(env, "step", key, state, action)
        if not isinstance(metrics := env.metrics(state), Mapping):
            raise InputError(f"{name}.metrics should return a dict of scalars, which may be empty.")
        return (state, timestep), after, metrics

    try:
        first, second, metrics = jax.eval_shape(probe)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
        place = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise InputError(
            f"{name} cannot be traced by JAX{place} ({type(error).__name__}). Use jax.numpy for numpy, "
            "jnp.where for `if`, and shapes that do not depend on values."
        ) from None
    faults = _timestep_faults(env.spec, first[1]) + _carry_faults(first, second)
    if isinstance(env, PoolsMetrics):
        pooled = env.pool_metrics({key: np.ones((1, 1, *value.shape)) for key, value in metrics.items()})
        metrics = {key: values[0, 0] for key, values in pooled.items()}
    faults += [f"metric {key!r} should be a scalar" for key, value in metrics.items() if value.shape]
    faults += [f"metric {key!r} has the name of a column of the logs" for key in metrics if key in COLUMNS]
    if env.spec.score not in {*metrics, "return"}:
        faults.append(f"spec.score is {env.spec.score!r}, which is not among its metrics")
    if env.spec.teams is not None and len(env.spec.teams) != env.spec.num_agents:
        faults.append("spec.teams should have one entry per agent")
    elif set(env.spec.teams or (0,)) != set(range(env.spec.num_teams)):
        faults.append("spec.teams should count the teams from 0, with no gap")
    if play and not faults:
        faults = _faults_in_play(env, env.spec.modelled or (env.spec.taught and not hasattr(env, "practice")))
    if play and not faults and env.spec.taught and hasattr(env, "practice"):
        faults = [f"in its practice(), {fault}" for fault in _faults_in_play(env.practice(), True)]
    if faults:
        raise InputError(f"{name} does not follow the Env interface: {'; '.join(faults)}.")


def _call(env: Env[EnvState], method: str, *arguments: PyTree) -> tuple[EnvState, TimeStep]:
    name = f"{type(env).__name__}.{method}"
    try:
        inspect.signature(getattr(env, method)).bind(*arguments)
    except TypeError:
        wanted = ("key", "state", "action")[: len(arguments)]
        raise InputError(f"{name} should take ({', '.join(wanted)}).") from None
    match getattr(env, method)(*arguments):
        case (state, TimeStep(obs=Observation(features=jax.Array() | np.ndarray())) as timestep):
            return state, timestep
    raise InputError(f"{name} should return (state, TimeStep), whose obs is an Observation with one array of features.")


def _faults_in_play(env: Env[EnvState], takes_turns: bool) -> list[str]:
    """Play random episodes, and return the faults of the first step that has any."""

    @jax.jit
    @jax.vmap
    def advance(key: jax.Array, state: EnvState, timestep: TimeStep) -> tuple[jax.Array, EnvState, TimeStep]:
        key, action_key, step_key = jax.random.split(key, 3)
        action = random_action(action_key, env.spec, timestep.obs)
        state, timestep = env.step(step_key, state, action)
        return key, state, timestep

    keys = jax.random.split(jax.random.key(0), 4)
    state, timestep = jax.jit(jax.vmap(env.reset))(keys)
    running = np.ones(len(keys), bool)
    ended = np.zeros(timestep.terminated.shape, bool)
    returns = np.zeros(len(keys))
    for step in range(env.spec.max_steps + 1):
        returns += env.spec.team_reward(timestep.reward)
        now = jax.tree.map(lambda leaf: np.asarray(leaf)[running], timestep)  # noqa: B023
        choosing = now.acting & ~now.done[:, None]
        wrong = {
            "obs.features is not finite": ~np.isfinite(now.obs.features[now.present]),
            "obs.state is not finite": now.obs.state is not None and ~np.isfinite(now.obs.state),
            "reward is not finite": ~np.isfinite(timestep.reward),
            "an agent is acting and not present": choosing & ~now.present,
            "an acting agent has no available action": now.obs.action_mask is not None
            and choosing & ~now.obs.action_mask.any(-1),
            "one agent should be acting until all have terminated, and that fails": takes_turns
            and (now.acting.sum(-1) != 1) & ~now.terminated.all(-1),
            "terminated does not stay set": ended[running] & ~now.terminated,
        }
        if faults := [f"{fault} on step {step}" for fault, where in wrong.items() if np.any(where)]:
            return faults
        if (ending := running & np.asarray(timestep.done)).any():
            counted = {"return": returns, "length": np.full(len(keys), step), "truncated": timestep.truncated}
            metrics = jax.vmap(env.metrics, axis_size=len(keys))(state)
            if faults := _metric_faults(metrics, counted, ending):
                return faults
        running = running & ~np.asarray(timestep.done)
        ended = np.asarray(timestep.terminated)
        if not running.any():
            return []
        keys, state, timestep = advance(keys, state, timestep)
    return [f"an episode has not ended after spec.max_steps={env.spec.max_steps}; set truncated when time is up"]


def _metric_faults(metrics: Mapping[str, AnyArray], counted: Mapping[str, AnyArray], ending: np.ndarray) -> list[str]:
    """The runner computes the `counted` metrics itself. An env's metric of the same name must agree with it."""
    return [
        f"metric {name!r} differs from the episode's {name}, which is counted for every env; rename it"
        for name in counted
        if name in metrics and not np.allclose(metrics[name][ending], counted[name][ending], rtol=1e-3, atol=1e-3)
    ]


def _timestep_faults(spec: EnvSpec, timestep: TimeStep) -> list[str]:
    agents = spec.num_agents
    obs = timestep.obs
    expected: list[tuple[str, jax.Array | None, tuple[int, ...], type]] = [
        ("obs.features", obs.features, (agents, *spec.features), jnp.number),
        ("reward", timestep.reward, (agents,), jnp.floating),
        ("shaping", timestep.shaping, (agents,), jnp.floating),
        ("present", timestep.present, (agents,), jnp.bool_),
        ("acting", timestep.acting, (agents,), jnp.bool_),
        ("terminated", timestep.terminated, (agents,), jnp.bool_),
        ("truncated", timestep.truncated, (), jnp.bool_),
    ]
    if (obs.image is None) != (spec.image is None):
        return ["obs.image and spec.image should be given together"]
    expected.append(("obs.image", obs.image, (agents, *(spec.image or ())), jnp.number))
    if isinstance(spec.action, Discrete):
        expected.append(("obs.action_mask", obs.action_mask, (agents, spec.action.n), jnp.bool_))
    if (graph := obs.graph) is not None:
        slots = (agents, agents if graph.neighbours is None else graph.neighbours.shape[-1])
        expected += [
            ("obs.graph.mask", graph.mask, slots, jnp.bool_),
            ("obs.graph.weight", graph.weight, slots, jnp.floating),
            ("obs.graph.neighbours", graph.neighbours, slots, jnp.integer),
        ]
        if graph.edges is not None:
            expected.append(("obs.graph.edges", graph.edges, (*slots, graph.edges.shape[-1]), jnp.floating))
    return [
        f"{field} is {_describe(value)} and should be {kind.__name__}{list(shape)}"
        for field, value, shape, kind in expected
        if value is not None and (value.shape != shape or not jnp.issubdtype(value.dtype, kind))
    ]


def _carry_faults(first: PyTree, second: PyTree) -> list[str]:
    """A scan carries (state, timestep), so `step` must return what `reset` does."""
    if len({jax.tree.structure(first), jax.tree.structure(second)}) > 1:
        return ["reset and step return differently built values"]
    return [
        f"{('state', 'timestep')[path[0].idx]}{jax.tree_util.keystr(path[1:])} is "
        f"{_describe(before)} after reset and {_describe(after)} after step"
        for (path, before), after in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True)
        if _describe(before) != _describe(after)
    ]


def _describe(value: jax.Array) -> str:
    return f"{value.dtype}{list(value.shape)}"
