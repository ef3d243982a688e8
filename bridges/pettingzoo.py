"""Any PettingZoo env with the parallel API."""

from bridges.foreign import ForeignSettings
from bridges.hosted import HostedEnv, HostSettings
from envs_native.settings import require


class PettingZooConfig(HostSettings, ForeignSettings):
    id: str = "mpe2.simple_spread_v4"
    """A module with a parallel_env function, or module:function."""


class PettingZoo(HostedEnv):
    Config = PettingZooConfig

    def __init__(self, config: PettingZooConfig) -> None:
        require("pettingzoo", "pettingzoo")
        self.config = config
        shared_by = (config.teams or ()) if config.pooling == "mean" else None
        super().__init__(
            "bridges.pettingzoo_simulator:ParallelSimulator",
            {"name": config.id, "kwargs": config.kwargs, "max_steps": config.max_steps, "shared_by": shared_by},
            config,
            f"env.id={config.id}",
            teams=config.teams,
            pooling=config.pooling,
            simulator="pettingzoo",
        )
        config.check_teams(self.spec.num_agents)
