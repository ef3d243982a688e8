"""The conformance check. It traces an env without running it, so it is quick and starts no simulator."""

from typing import Any

import jax
import jax.numpy as jnp

from envs_native.api import Discrete, Env, EnvSpec, Observation, TimeStep, random_action
from envs_native.settings import InputError


def check_env(env: Env[Any]) -> None:
    """Raise an InputError that lists where `env` departs from the interface in its shapes and types."""
    name = type(env).__name__
    missing = [part for part in ("spec", "reset", "step", "metrics") if not hasattr(env, part)]
    if missing:
        raise InputError(f"{name} is not an Env: it has no {', '.join(missing)}.")
    if not isinstance(env.spec, EnvSpec):
        raise InputError(f"{name}.spec should be an envs_native.EnvSpec, not {type(env.spec).__name__}.")

    def probe() -> tuple[Any, Any, Any]:
        key = jax.random.key(0)
        state, timestep = env.reset(key)
        if not isinstance(timestep, TimeStep) or not isinstance(timestep.obs, Observation):
            raise InputError(f"{name}.reset should return (state, TimeStep), with an Observation as its obs.")
        return (state, timestep), env.step(key, state, random_action(key, env.spec, timestep.obs)), env.metrics(state)

    first, second, metrics = jax.eval_shape(probe)
    faults = _timestep_faults(env.spec, first[1]) + _drift(first, second)
    faults += [f"metric {key!r} should be a scalar" for key, value in metrics.items() if value.shape]
    if env.spec.score not in {*metrics, "return"}:
        faults.append(f"spec.score is {env.spec.score!r}, which is not among its metrics")
    if env.spec.teams is not None and len(env.spec.teams) != env.spec.num_agents:
        faults.append("spec.teams should have one entry per agent")
    if faults:
        raise InputError(f"{name} does not follow the Env interface: {'; '.join(faults)}.")


def _timestep_faults(spec: EnvSpec, timestep: TimeStep) -> list[str]:
    agents, obs = spec.num_agents, timestep.obs
    expected: list[tuple[str, Any, tuple[int, ...], Any]] = [
        ("obs.features", obs.features, (agents, *spec.features), jnp.number),
        ("reward", timestep.reward, (agents,), jnp.floating),
        ("present", timestep.present, (agents,), jnp.bool_),
        ("acting", timestep.acting, (agents,), jnp.bool_),
        ("terminated", timestep.terminated, (agents,), jnp.bool_),
        ("truncated", timestep.truncated, (), jnp.bool_),
    ]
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


def _drift(first: Any, second: Any) -> list[str]:
    """A scan carries (state, timestep), so `step` must return what `reset` does."""
    if len({jax.tree.structure(first), jax.tree.structure(second)}) > 1:
        return ["reset and step return differently built values"]
    return [
        f"{('state', 'timestep')[path[0].idx]}{jax.tree_util.keystr(path[1:])} is "
        f"{_describe(before)} after reset and {_describe(after)} after step"
        for (path, before), after in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(second), strict=True)
        if _describe(before) != _describe(after)
    ]


def _describe(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}"
