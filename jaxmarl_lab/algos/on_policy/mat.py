"""The Multi-Agent Transformer (Wen et al., 2022): PPO on a policy that picks the agents' actions one after another."""

from envs_native.api import Env, EnvSpec
from jaxmarl_lab.algos.common import team_parts
from jaxmarl_lab.algos.on_policy.ppo import PPO
from jaxmarl_lab.algos.on_policy.ppo_config import MATConfig


class MAT(PPO):
    """Every agent reads the others' observations and the earlier agents' actions, in evaluation too."""

    Config = MATConfig
    config: MATConfig

    def __init__(self, config: MATConfig, env: Env) -> None:
        super().__init__(config, env, team_parts.network(config, env.spec, starts_at_zero=True, blocks=config.blocks))

    @classmethod
    def misfit(cls, config: MATConfig, spec: EnvSpec) -> str | None:
        return "its transformer would read the other teams" if spec.num_teams > 1 else super().misfit(config, spec)
