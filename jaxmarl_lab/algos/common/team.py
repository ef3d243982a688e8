"""The base of the on-policy learners, and of a user's: the shared parts, set up from a `TeamConfig`."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from envs_native.api import Env, EnvSpec, TimeStep
from jaxmarl_lab import rollout
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.algos.common import experience, optim, team_parts
from jaxmarl_lab.algos.common.actor import Actor, PolicyOutput
from jaxmarl_lab.algos.common.credit import Credit, segment_credit
from jaxmarl_lab.algos.common.distributions import Distribution
from jaxmarl_lab.algos.common.experience import Behaviour, Segment
from jaxmarl_lab.algos.common.inputs import Observer, PolicyCarry, View
from jaxmarl_lab.algos.common.learner import ActorAlgorithm
from jaxmarl_lab.algos.common.team_config import TeamConfig
from jaxmarl_lab.networks.interface import Outputs
from jaxmarl_lab.trees import Batch, Hidden, Logs, Params, take


class TeamAlgorithm(ActorAlgorithm):
    """A subclass adds `init_params`, `init` and `iterate`. It may hand in a `network` or an `observer` of its own."""

    config: TeamConfig

    def __init__(
        self,
        config: TeamConfig,
        env: Env,
        network: nn.Module | None = None,
        observer: Observer | None = None,
        **fields: Any,
    ) -> None:
        """`fields` are those of the agents' network, if that is ours."""
        super().__init__(config.model_copy(update={"rollout_steps": team_parts.rollout_steps(config, env.spec)}), env)
        network = network or team_parts.network(config, env.spec, **fields)
        self.actor = Actor(network, observer or team_parts.observer(config, env), self.policy, perceive=self.perceive)
        self.actions = config.actions
        self.optimiser = optim.OPTIMISERS[config.optimiser]
        self._stochastic = team_parts.StochasticPolicy(config, env.spec)

    @classmethod
    def misfit(cls, config: Any, spec: EnvSpec) -> str | None:
        return team_parts.misfit(config, spec)

    def agent_params(self, key: Array) -> Params:
        """Fresh weights of all that acts."""
        return self.actor.init(key, self.blank_view()) | self._stochastic.init()

    def policy(self, params: Params, head: Array, view: View, epsilon: Array | None) -> Distribution:
        """What the agents draw their actions from. Here the network's `head` gives logits, or a Gaussian's mean."""
        return self._stochastic(params, head, view, epsilon, self.log_std)

    def log_std(self, params: Params) -> Array:
        """Of that Gaussian."""
        return self._stochastic.log_std(params)

    def view(self, key: Array | None, memory: PolicyCarry, timestep: TimeStep) -> View:
        """Without a `key`, g2anet's gates take their mode."""
        return self.actor.observer.view(key, memory, timestep)

    def perceive(
        self, params: Params, key: Array | None, memory: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, View]:
        """The `view` of one copy. A learner may add to it, and to `memory.episode`."""
        return self.actor.observer.complete(params, memory, timestep, self.view(key, memory, timestep))

    def blank_view(self) -> View:
        """Zeros in the shapes of one step of one copy, [1, 1, ...]."""
        return self.actor.observer.blank_of(lambda first: self.view(None, self.initial_carry(None), first))

    def forward(self, params: Params, hidden: Hidden, view: View) -> Outputs:
        """Run the agents over `view` [time, copies, ...], from the recurrent state `hidden` [1, copies, ...]."""
        return self.actor.forward(params, hidden, view, "track")

    def log_prob(self, params: Params, segment: Segment) -> Array:
        """[T, copies, agents] of the actions in `segment`, under the policy of `params`."""
        return self.actor.evaluate(params, segment.hidden, take(segment.view, slice(-1)), segment.action).log_prob

    def collect(
        self,
        params: Params,
        key: Array,
        copies: rollout.Copies,
        epsilon: Array | None = None,
        watch: rollout.Watch | None = None,
        env: Env | None = None,
    ) -> tuple[rollout.Copies, Segment, PolicyOutput]:
        """One rollout: the copies after it, its segment, and what was chosen on each of its T + 1 timesteps.

        `env` may stand in for the learner's own, if it has the same spec.
        """
        behaviour = Behaviour(self.initial_carry, partial(self.decide, params, epsilon))
        copies, fresh = experience.collect(env or self.env, behaviour, key, copies, self.config.rollout_steps, watch)
        return copies, fresh.segment, fresh.output

    def collect_batch(self, params: Params, key: Array, size: int) -> Batch:
        """A `Segment` of `size` env copies, which explore as at the end of training."""
        return self.first_rollout(params, key, size)[0]

    def first_rollout(
        self, params: Params, key: Array, size: int, env: Env | None = None
    ) -> tuple[Segment, PolicyOutput]:
        start_key, key = jax.random.split(key)
        copies = rollout.start(env or self.env, self.initial_carry, start_key, size)
        return self.collect(params, key, copies, self.config.hyper().get("epsilon_end"), env=env)[1:]

    def credit(self, segment: Segment, hyper: Hyper) -> Credit:
        """What each agent learns from in `segment`."""
        return segment_credit(self.env.spec, segment, self.config.reward == "own", hyper)

    def episode_logs(self, segment: Segment, acted: PolicyOutput) -> Logs:
        """The mean score of the training episodes that ended in a rollout; NaN if none did."""
        return experience.episode_logs(self.env, segment, acted)
