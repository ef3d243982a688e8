"""A policy gradient for puzzles that are answered in rounds, with one agent shared over a graph.

The env's state is a value, so one round can be played many times over. The learner tries a group of mirrored actions
from the same state, and moves towards those that did better than their group. It needs no critic.
"""

from functools import partial
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field, model_validator

from envs_native.api import Box, Env, EnvSpec, Graph, TimeStep
from envs_native.settings import Count
from jaxmarl_lab import losses
from jaxmarl_lab.algos.base import Algorithm, AlgorithmConfig, Clock, Hyper
from jaxmarl_lab.algos.common import optim
from jaxmarl_lab.algos.common.distributions import Gaussian
from jaxmarl_lab.networks import fresh_params
from jaxmarl_lab.networks.custom import TorsoName, load_torso
from jaxmarl_lab.networks.relations import RelationalNetwork
from jaxmarl_lab.trees import select, size_in_bytes, take

FIRST_SPREAD = -1.5  # before the sigmoid


class LinkPGConfig(AlgorithmConfig):
    traced = ("lr", "lr_decay", "max_grad_norm", "optimism", "entropy_weight")

    num_envs: Count = Field(256, ge=2, le=1_000_000)
    """Actions tried in each step; each group of them shares an env copy."""
    rollout_steps: Count = Field(0, ge=0, le=1000)
    """Steps between updates: always the env's rounds."""
    group: Count = Field(8, ge=2, le=4096, multiple_of=2)
    """Actions tried from one state, in mirrored pairs."""
    network: TorsoName | None = None
    """Your own flax module, as module:Class, which reads each link's features before the messages."""
    hidden: Count = Field(48, ge=1, le=8192)
    """Width of every layer."""
    layers: Count = Field(3, ge=0, le=16)
    """Rounds of messages between neighbouring links."""
    keep_best: bool = True
    """In the last round, repeat the answer that was paid best, and do not try another."""
    actions: Literal["greedy", "sampled"] = "sampled"
    """How evaluation chooses each try: the mean, or a draw as in training."""
    optimism: float = Field(1.0, ge=0, le=1)
    """The share that is forgiven of what a try falls short of the best so far, which can be gone back to."""
    min_std: float = Field(0.17, gt=0, le=1)
    """A floor under the policy's deviation, in units in which the env's range is ±1."""
    entropy_weight: float = Field(0.0, ge=0)
    """Weight of the policy's entropy."""
    lr: float = Field(1.5e-3, gt=0)
    """Adam's learning rate at the start."""
    lr_decay: float = Field(0.03, gt=0, le=1)
    """Share of that rate that is left from the schedule's end on; it falls linearly."""
    max_grad_norm: float | None = Field(1.0, gt=0)
    """Limit on the gradient's norm; null for none."""

    @model_validator(mode="after")
    def _whole_groups(self) -> Self:
        if self.num_envs % self.group:
            raise ValueError(f"algo.num_envs={self.num_envs} should be a multiple of algo.group={self.group}")
        return self


class Try(NamedTuple):
    action: Array  # [agents, size] in units in which the env's range is ±1
    features: Array  # [agents, F] that it led to
    reward: Array


class SearchCarry(NamedTuple):
    age: Array  # rounds played on this puzzle
    last: Array  # the action
    best: Try


class LinkView(NamedTuple):
    features: Array
    graph: Graph
    origin: Array  # the action that the network's output is added to


class Copy(NamedTuple):
    state: Any
    timestep: TimeStep


class LinkPGBatch(NamedTuple):
    """Leaves are [instances × rounds, ...]."""

    view: LinkView
    action: Array  # [..., group, agents, size]
    advantage: Array  # [..., group]


class LinkPGState(NamedTuple):
    params: Any
    optimiser: Any
    copies: Copy
    key: Array


class LinkPG(Algorithm):
    Config = LinkPGConfig
    config: LinkPGConfig

    def __init__(self, config: LinkPGConfig, env: Env[Any]) -> None:
        assert isinstance(env.spec.action, Box) and env.spec.rounds
        super().__init__(config.model_copy(update={"rollout_steps": env.spec.rounds}), env)
        self._box, self._rounds, self.actions = env.spec.action, env.spec.rounds, config.actions
        self.network = RelationalNetwork(2 * self._box.size, config.hidden, config.layers, load_torso(config.network))
        self._start = jax.eval_shape(lambda: env.reset(jax.random.key(0)))

    @classmethod
    def misfit(cls, config: LinkPGConfig, spec: EnvSpec) -> str | None:
        if not spec.rounds or not isinstance(spec.action, Box):
            return (
                "it needs an agent for each link, and rounds to try weights in, as with env=routing env.control=links"
            )
        return None

    def unused(self) -> dict[str, str]:
        needs = super().unused() | {"rollout_steps": "another algorithm, since this one updates after env.rounds steps"}
        if self._rounds == 1:
            needs |= dict.fromkeys(("keep_best", "optimism"), "env.rounds above 1")
        return needs

    def init_params(self, key: Array) -> Any:
        view = jax.eval_shape(lambda first: self._perceive(self.initial_carry(key), first)[1], self._start[1])
        return fresh_params(self.network, key, *optax.tree.zeros_like(view)[:2])

    def init(self, key: Array, params: Any, hyper: Hyper) -> LinkPGState:
        key, env_key = jax.random.split(key)
        return LinkPGState(params, optim.ADAM.init(params), self._fresh_copies(env_key, self._puzzles), key)

    def initial_carry(self, key: Array | None) -> SearchCarry:
        spec = self.env.spec
        middle = jnp.zeros((spec.num_agents, self._box.size))
        return SearchCarry(
            jnp.int32(0), middle, Try(middle, jnp.zeros((spec.num_agents, *spec.features)), jnp.zeros(()))
        )

    def act(self, params: Any, key: Array, carry: SearchCarry, timestep: TimeStep) -> tuple[SearchCarry, Array]:
        memory, view = self._perceive(carry, timestep)
        policy = self._policy(params, view)
        action = jnp.clip(policy.sample(key) if self.actions == "sampled" else policy.mode(), -1, 1)
        if self.config.keep_best and self._rounds > 1:
            action = jnp.where(memory.age == self._rounds - 1, memory.best.action, action)
        return self._played(memory, action), self._for_env(action)

    def iterate(self, state: LinkPGState, hyper: Hyper, clock: Clock) -> tuple[LinkPGState, dict[str, Array]]:
        key, play_key, reset_key = jax.random.split(state.key, 3)
        copies, batch, rewards = self._collect(state.params, play_key, state.copies, hyper)
        gradient, logs = self.gradient(self.loss, state.params, batch, hyper)
        rate = hyper["lr"] * clock.decay(hyper["lr_decay"])
        params, optimiser = optim.ADAM.descend(
            state.params, state.optimiser, gradient, rate, hyper.get("max_grad_norm")
        )
        copies = select(copies.timestep.done, self._fresh_copies(reset_key, self._puzzles), copies)
        return LinkPGState(params, optimiser, copies, key), logs | {"reward": rewards.mean(), "lr": rate}

    def footprint(self) -> dict[str, int]:
        config, graph = self.config, self._start[1].obs.graph
        network = 4 * config.hidden * (1 + config.layers) * (graph.mask.size + 12 * len(graph.mask))
        return {"num_envs": 12 * config.num_envs * size_in_bytes(self._start) + self._puzzles * self._rounds * network}

    @property
    def _puzzles(self) -> int:
        return self.config.num_envs // self.config.group

    def collect_batch(self, params: Any, key: Array, size: int) -> LinkPGBatch:
        """Every round of `size` instances."""
        start_key, key = jax.random.split(key)
        return self._collect(params, key, self._fresh_copies(start_key, size), self.config.hyper())[1]

    def _collect(self, params: Any, key: Array, copies: Copy, hyper: Hyper) -> tuple[Copy, LinkPGBatch, Array]:
        play = jax.vmap(partial(self._play_puzzle, params, hyper))
        copies, (views, actions, gains, rewards) = play(jax.random.split(key, len(copies.timestep.reward)), copies)
        batch = LinkPGBatch(views, actions, losses.group_advantages(gains))
        return copies, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch), rewards

    def loss(
        self, params: Any, batch: LinkPGBatch, hyper: Hyper | None = None, target: Any = None
    ) -> tuple[Array, dict[str, Array]]:
        """The policy gradient of each try's advantage within its group. It needs no `target`."""
        hyper = hyper or self.config.hyper()
        views, actions, advantage = batch
        policy = jax.vmap(partial(self._policy, params))(views)
        log_prob = take(policy, (slice(None), None)).log_prob(actions).sum(-1)
        surrogate = losses.policy_gradient_loss(log_prob, advantage, jnp.ones(advantage.shape, bool))
        logs = {"policy_loss": surrogate, "deviation": jnp.exp(policy.log_std).mean()}
        return surrogate - hyper["entropy_weight"] * policy.entropy().sum(-1).mean(), logs

    def _fresh_copies(self, key: Array, count: int) -> Copy:
        return Copy(*jax.vmap(self.env.reset)(jax.random.split(key, count)))

    def _play_puzzle(self, params: Any, hyper: Hyper, key: Array, copy: Copy) -> tuple[Copy, Any]:
        """Each round goes on from the first of its group's actions, so the states are those that the policy meets."""

        def one_round(now: tuple[Copy, SearchCarry], key: Array) -> tuple[tuple[Copy, SearchCarry], Any]:
            (noise_key, step_key), (memory, view) = jax.random.split(key), self._perceive(now[1], now[0].timestep)
            policy = self._policy(params, view)
            noise = jax.random.normal(noise_key, (self.config.group // 2, *policy.mean.shape))
            actions = policy.mean + jnp.exp(policy.log_std) * jnp.concatenate([noise, -noise])
            clipped = jnp.clip(actions, -1, 1)
            after = Copy(*jax.vmap(self.env.step, (None, None, 0))(step_key, now[0].state, self._for_env(clipped)))
            rewards = self.env.spec.team_reward(after.timestep.reward)
            forgiven = hyper["optimism"] * (memory.age > 0) * jnp.maximum(memory.best.reward - rewards, 0.0)
            return (take(after, 0), self._played(memory, clipped[0])), (view, actions, rewards + forgiven, rewards)

        (copy, _), record = jax.lax.scan(
            one_round, (copy, self.initial_carry(None)), jax.random.split(key, self._rounds)
        )
        return copy, record

    def _perceive(self, memory: SearchCarry, timestep: TimeStep) -> tuple[SearchCarry, LinkView]:
        """The network sees the best try so far, and how the last one differed from it."""
        assert timestep.obs.graph is not None
        tried = memory.age > 0
        last = Try(memory.last * tried, timestep.obs.features, self.env.spec.team_reward(timestep.reward))
        change = (memory.age > 1) * (last.reward - memory.best.reward) / (jnp.abs(memory.best.reward) + 1e-30)
        best = select((memory.age <= 1) | (change >= 0), last, memory.best)
        moved = tried * (last.action - memory.best.action)
        shared = jnp.array([tried, memory.age / self._rounds, jnp.tanh(20 * change), jnp.sign(change)])
        own = [best.features, last.features - best.features, moved, moved * jnp.sign(change)]
        features = jnp.concatenate([*own, jnp.broadcast_to(shared, (len(moved), len(shared)))], -1)
        return memory._replace(best=best), LinkView(features, timestep.obs.graph, best.action)

    def _played(self, memory: SearchCarry, action: Array) -> SearchCarry:
        return SearchCarry((memory.age + 1) % self._rounds, action, memory.best)

    def _policy(self, params: Any, view: LinkView) -> Gaussian:
        outputs: Any = self.network.apply(params, view.features, view.graph)
        change, spread = jnp.split(outputs, 2, -1)
        return Gaussian(view.origin + change, jnp.log(self.config.min_std + jax.nn.sigmoid(spread + FIRST_SPREAD)))

    def _for_env(self, action: Array) -> Array:
        return self._box.low + (action + 1) / 2 * (self._box.high - self._box.low)
