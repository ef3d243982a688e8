"""An algorithm that acts through an `Actor`, as all of ours do."""

from jax import Array

from envs_native.api import TimeStep
from jaxmarl_lab.algos.base import Algorithm, Clock, Hyper
from jaxmarl_lab.algos.common.actor import Actor, Sampled
from jaxmarl_lab.algos.common.inputs import PolicyCarry
from jaxmarl_lab.algos.common.optim import ramp
from jaxmarl_lab.trees import Params, take


class ActorAlgorithm(Algorithm):
    """A subclass sets `actor`, and adds `init_params`, `init` and `iterate`."""

    actor: Actor

    def initial_carry(self, key: Array | None) -> PolicyCarry:
        return self.actor.initial_carry(key)

    def act(self, params: Params, key: Array, carry: PolicyCarry, timestep: TimeStep) -> tuple[PolicyCarry, Array]:
        return take(self.act_batch(params, *take((key, carry, timestep), None)), 0)

    def act_batch(
        self, params: Params, keys: Array, carry: PolicyCarry, timestep: TimeStep
    ) -> tuple[PolicyCarry, Array]:
        if self.actions == "sampled":
            return self.decide(params, self.config.hyper().get("epsilon_end"), keys, carry, timestep)[:2]
        return self.decide(params, None, None, carry, timestep)[:2]

    def decide(
        self, params: Params, epsilon: Array | None, keys: Array | None, memory: PolicyCarry, timestep: TimeStep
    ) -> Sampled:
        """Act in a batch of copies; without `keys`, greedily."""
        return self.actor.sample(params, epsilon, keys, memory, timestep)

    def epsilon(self, hyper: Hyper, clock: Clock) -> Array:
        """How much to explore now."""
        progress = clock.step / (hyper["epsilon_fraction"] * clock.horizon)
        return ramp(hyper.get("epsilon_start", 1.0), hyper["epsilon_end"], progress)
