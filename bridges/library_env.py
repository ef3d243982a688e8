"""An env of another library, on the host: the keys and the Env that PettingZoo and Gymnasium share."""

from dataclasses import replace
from functools import partial

from pydantic import Field

from bridges.external import ExternalSettings
from bridges.hosted import HostedEnv, HostSettings
from bridges.random_play import random_rewards
from envs_native.settings import Count, InputError

IMAGE_SIZE = 64


class LibrarySettings(HostSettings, ExternalSettings):
    image_size: Count = Field(IMAGE_SIZE, ge=8, le=1024)
    """A picture with a side of more pixels is shrunk, by the least whole factor that makes it fit."""

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.adapter_version > 2 else {"image_size": "env.adapter_version=3"})


class LibraryEnv(HostedEnv):
    """`target` is the `module:function` that makes a Simulator from the keys of `config`."""

    def __init__(self, target: str, config: LibrarySettings, library: str) -> None:
        arguments = config.model_dump(exclude=set(HostSettings.model_fields))
        name = f"env.id={config.id}"
        super().__init__(target, arguments, config, name, simulator=library)
        layout = self._layout
        if config.image_size != IMAGE_SIZE and (layout.image is None or layout.image.grid):
            raise InputError(f"env.image_size needs an env that shows pictures, and {name} shows none.")
        play = partial(random_rewards, target, arguments, layout, config, name)
        teams = config.resolve_teams(self.spec.num_agents, layout.teams, play)
        self.config = config
        assumed = layout.teams is None and None in (config.teams, config.pooling)
        notes = f"{teams}{' (assumed)' if assumed else ''}", layout.about
        self.spec = replace(self.spec, teams=teams.members, pooling=teams.pooling, about="; ".join(filter(None, notes)))
        self.spec = replace(self.spec, headline=config.headline(self.spec.num_teams))
