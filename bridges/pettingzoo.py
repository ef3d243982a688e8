"""Any PettingZoo env, parallel or turn-based."""

from dataclasses import replace
from functools import partial

from bridges.external import ExternalSettings
from bridges.hosted import HostedEnv, HostSettings
from bridges.random_play import random_rewards
from envs_native.settings import require

SIMULATOR = "bridges.pettingzoo_simulator:ParallelSimulator"


class PettingZooConfig(HostSettings, ExternalSettings):
    id: str = "mpe2.simple_spread_v4"
    """A module with a parallel_env or env function, or module:function."""


class PettingZoo(HostedEnv):
    Config = PettingZooConfig

    def __init__(self, config: PettingZooConfig) -> None:
        require("pettingzoo", "pettingzoo")
        arguments = config.model_dump(include=set(ExternalSettings.model_fields))
        name = f"env.id={config.id}"
        super().__init__(SIMULATOR, arguments, config, name, simulator="pettingzoo")
        known = self._layout.teams
        play = partial(random_rewards, SIMULATOR, arguments, self._layout, config, name)
        teams = config.resolve_teams(self.spec.num_agents, known, play)
        self.config = config
        assumed = known is None and None in (config.teams, config.pooling)
        notes = f"{teams}{' (assumed)' if assumed else ''}", self._layout.about
        self.spec = replace(self.spec, teams=teams.members, pooling=teams.pooling, about="; ".join(filter(None, notes)))
