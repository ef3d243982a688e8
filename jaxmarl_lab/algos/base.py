"""What the runner asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import jax
import numpy as np
from jax import Array
from pydantic import Field

from envs_native.api import Discrete, Env, EnvSpec, TimeStep
from envs_native.settings import Count, InputError, Settings
from jaxmarl_lab.algos.common.devices import Devices
from jaxmarl_lab.algos.common.optim import ramp
from jaxmarl_lab.networks.layers import BFLOAT16
from jaxmarl_lab.trees import Batch, Carry, Logs, Params, PyTree

Hyper = Mapping[str, Array]
"""The numeric settings that change no shape. They are traced, so a sweep over them is one more `vmap`."""

LearnerState: TypeAlias = Any
"""All that training changes, as a pytree with the weights as `.params`."""

NEEDS_DISCRETE = "it needs discrete actions, and these are continuous"
NEEDS_ONE_TEAM = "it learns the value of one team, and this env has several"


class Clock(NamedTuple):
    """Where the schedules stand. All seeds share it, so a `cond` on it stays a branch under `vmap`."""

    step: Array  # env steps per seed before this iteration
    horizon: Array  # the schedules' length in env steps

    def decay(self, left: Array) -> Array:
        """A factor that falls linearly from 1, and is `left` from the schedules' end on."""
        return ramp(1.0, left, self.step / self.horizon)


class Portable(NamedTuple):
    module: str  # whose source defines `Network(weights, NETWORK)`, which is called with one agent's observation
    weights: Mapping[str, PyTree]
    settings: Mapping[str, Any]  # NETWORK
    helpers: tuple[str, ...] = ()  # modules whose source it needs before its own


class AlgorithmConfig(Settings):
    traced: ClassVar[tuple[str, ...]] = ()
    """The keys that reach `init` and `iterate` through `hyper`. A sweep over them needs only one program."""
    discrete_keys: ClassVar[tuple[str, ...]] = ()
    """Those that have an effect only where actions are discrete."""
    continuous_keys: ClassVar[tuple[str, ...]] = ()
    """Those that have one only where they are continuous."""
    size_keys: ClassVar[tuple[str, ...]] = ("num_envs", "rollout_steps")
    """Those that memory grows with. A run that does not fit is told to lower the one furthest above its default."""

    num_envs: Count = Field(32, ge=1, le=1_000_000)
    """Env copies that each seed steps together."""
    rollout_steps: Count = Field(32, ge=1, le=100_000)
    """Steps that each copy takes between rounds of updates."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the factors of matrix products in updates. Sums, weights, acting and the env stay float32."""
    shaping_fraction: float = Field(0.5, gt=0, le=1000)
    """Share of the schedule over which the weight of an env's shaped reward falls from 1 to 0."""

    @property
    def first_update(self) -> int:
        """The env step before which the weights are untrained."""
        return max(1, getattr(self, "warmup_steps", 0))

    def shaping_weight(self, clock: Clock) -> Array:
        """The runner hands it to `iterate` as `hyper["shaping_weight"]`."""
        return ramp(1.0, 0.0, clock.step / clock.horizon / self.shaping_fraction)

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def largest_size(self) -> str:
        def growth(key: str) -> float:
            return np.max(getattr(self, key)) / (np.max(type(self).model_fields[key].default) or 128)

        return max(self.size_keys, key=growth)

    def check_replay(self, frames: int) -> None:
        if frames < 2 * self.steps_per_iteration:
            raise ValueError(
                f"algo.replay_frames={frames} should hold two rollouts, "
                f"2 × algo.num_envs × algo.rollout_steps = {2 * self.steps_per_iteration}"
            )

    def hyper(self) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in self.traced}
        return {key: np.float32(value) for key, value in values.items() if value is not None}

    def sweepable(self) -> set[str]:
        """The keys in which runs may differ and still share their programs, that of `act` included."""
        return set(self.hyper())


def loss_defaults(loss: Callable[..., tuple[Array, Logs]]) -> Callable[..., tuple[Array, Logs]]:
    """For a method `loss(params, batch, hyper, target)`: lets a caller leave out the last two.

    `hyper` is then that of the config, and `target`, the lagging weights, are `params` held fixed.
    """

    def with_defaults(
        self: "Algorithm", params: Params, batch: Batch, hyper: Hyper | None = None, target: Params = None
    ) -> tuple[Array, Logs]:
        target = jax.lax.stop_gradient(params) if target is None else target
        return loss(self, params, batch, hyper or self.config.hyper(), target)

    with_defaults.__doc__ = loss.__doc__
    return with_defaults


class Algorithm(ABC):
    """A learner for one seed. An instance holds only static facts; all that changes is in the state pytree."""

    Config: ClassVar[type[AlgorithmConfig]] = AlgorithmConfig
    actions: str = "greedy"
    """How `act` chooses, for the record: "greedy" or "sampled"."""

    imitates: bool = False
    """It learns from the env's demonstrations."""
    practises: bool = False
    """Its policy plays the env's practice episodes, or its model."""
    plays_matches: bool = False
    """Its policy plays one of two teams, so it is measured against opponents in any env."""
    responds: bool = False
    """Its `init` takes a fourth argument, frozen weights of its own kind, and then learns a best response to those."""

    def __init__(self, config: Any, env: Env) -> None:
        self.config = config
        self.env = env

    @property
    def devices(self) -> Devices:
        """Those that share each seed's env copies: several only within the runner's program, if `copy_axes` allows."""
        return Devices.current()

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        """Why the algorithm cannot learn such an env under `config`, if it cannot."""
        return None

    def unused(self) -> dict[str, str]:
        """The keys that have no effect with these settings on this env, each with what it needs."""
        spec = self.env.spec
        needs = self.config.unused()
        if isinstance(spec.action, Discrete):
            needs |= dict.fromkeys(self.config.continuous_keys, "an env with continuous actions")
        else:
            needs |= dict.fromkeys(self.config.discrete_keys, "an env with discrete actions")
        if spec.anonymous:
            needs["agent_index"] = "an env whose agents are not anonymous"
        if not spec.entities:
            needs |= dict.fromkeys(("entity_width", "discriminator_entities"), "an env that lists entities")
        elif getattr(self.config, "entity_width", 0) and self.config.norm == "batch":
            needs.pop("norm", None)  # it reaches the entities' encoder, before any network
        if spec.image is None:
            needs["channels"] = "an env that shows an image"
        first = jax.eval_shape(lambda: self.env.reset(jax.random.key(0))[1])
        if not first.obs.features.size:
            needs["compress_features"] = "an env that shows features beside its image"
            if first.obs.state is None:
                needs["normalise_observations"] = needs["compress_features"]
        if first.shaping is None:
            needs["shaping_fraction"] = "an env with a shaped reward"
        return needs

    @abstractmethod
    def init_params(self, key: Array) -> Params:
        """Fresh weights: all that `act` needs."""

    @abstractmethod
    def init(self, key: Array, params: Params, hyper: Hyper) -> LearnerState:
        """The training state that starts from `params`. It holds the current weights as `.params`."""

    @abstractmethod
    def iterate(self, state: LearnerState, hyper: Hyper, clock: Clock) -> tuple[LearnerState, Logs]:
        """Take `config.steps_per_iteration` env steps and learn; return the new state and scalars for train.csv."""

    def initial_carry(self, key: Array) -> Carry:
        """The policy's carry at the start of an episode."""
        return None

    @abstractmethod
    def act(self, params: Params, key: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        """The evaluation policy in one env copy: the new carry, and an action per agent."""

    def act_batch(self, params: Params, keys: Array, carry: Carry, timestep: TimeStep) -> tuple[Carry, Array]:
        """`act` over a leading axis of copies. Override it if the batch can be served with less work."""
        return jax.vmap(self.act, (None, 0, 0, 0))(params, keys, carry, timestep)

    def attention(self, params: Params, carry: Carry, timestep: TimeStep) -> Array | None:
        """The weights [layers, heads, agents, agents] with which `act` has each agent attend to each, if it does."""
        return None

    def collect_batch(self, params: Params, key: Array, size: int) -> Batch:
        """Play from fresh starts with `params`, for a batch of `size` items that `loss` takes.

        In every built-in learner, `loss(params, batch, hyper=None, target=None)` returns a scalar and its logs.
        """
        raise NotImplementedError(f"{type(self).__name__} defines no collect_batch.")

    def gradient(self, loss: Callable[..., Any], weights: Params, *arguments: Any) -> tuple[Params, Logs]:
        """Of `loss(weights, *arguments)`, which also returns logs: at `config.precision`, and averaged over devices."""
        halved = self.config.precision == "bfloat16"
        with jax.default_matmul_precision(BFLOAT16) if halved else nullcontext():
            return self.devices.mean(jax.grad(loss, has_aux=True)(weights, *arguments))

    @property
    def gains_from_split(self) -> bool:
        """On a CPU it is much quicker on two devices than on XLA's own threads, and `copy_axes` allows two."""
        return False

    @property
    def has_short_sums(self) -> bool:
        """Its network sums over many short axes, for which a CPU's program is compiled otherwise."""
        return bool(self.env.spec.entities and getattr(self.config, "entity_width", 0))

    def copy_axes(self, state: LearnerState, devices: int) -> PyTree:
        """For `devices=N`: a prefix of `state` that gives each part's axis over env copies, or None if it has none.

        `iterate` then sees one device's copies, and joins its results through `self.devices`.
        """
        raise InputError("it cannot be split over devices; PPO, self-play and the learners with a replay can")

    def portable(self, params: Params) -> Portable:
        """One seed's policy as a program that needs only numpy."""
        raise InputError("its algorithm has no numpy policy; those of algo=selfplay and selfplay_long have")
