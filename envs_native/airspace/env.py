"""The airspace behind the Env interface: the en-route twin or the paper's flat world, by `rules`."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_native.airspace import geometry as geo
from envs_native.airspace import layouts, tracks
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import metrics
from envs_native.airspace.enroute.schedule import Schedule
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.enroute.world import EnrouteWorld, Simulator
from envs_native.airspace.files import answers
from envs_native.airspace.files.projection import Projection
from envs_native.airspace.files.reading import read_scenario
from envs_native.airspace.flat import metrics as flat_metrics
from envs_native.airspace.flat import observe as flat_observe
from envs_native.airspace.flat.rules import AirspaceState
from envs_native.airspace.flat.world import FlatWorld
from envs_native.airspace.vector import Vector
from envs_native.api import Discrete, EnvSpec, TimeStep
from envs_native.capabilities import Baseline
from envs_native.settings import InputError

State = AirspaceState | EnrouteState
RANDOM_EPISODES = 32  # of a scenario with wind or noise


class Airspace:
    """Aircraft fly to their goals by themselves; the policy steers those that are in alert."""

    Config = AirspaceConfig

    def __init__(self, config: AirspaceConfig) -> None:
        self._scenario = scenario = read_scenario(config).denser(config.density) if config.scenario else None
        self._schedule = Schedule(scenario, config) if scenario and config.is_enroute else None
        if scenario:
            completed: dict[str, Any] = {"layout": "random", "num_aircraft": len(scenario.plans)}
            if self._schedule:
                completed["num_aircraft"] = self._schedule.slots
            config = config.model_copy(update=completed)
        else:
            layouts.check_capacity(config)
        if not config.is_enroute:
            config = config.model_copy(update={"max_steps": config.max_steps or geo.USUAL_STEPS})
        self.config = config
        self._world: Any = EnrouteWorld(config, self._schedule) if config.is_enroute else FlatWorld(config, scenario)
        self.spec = self._spec()

    def flown_by(self, simulator: Simulator) -> None:
        """Let `simulator` move the aircraft from now on, in place of the twin."""
        self._world = EnrouteWorld(self.config, self._schedule, simulator)

    @property
    def projection(self) -> Projection:
        """Of positions on to the earth. Traffic that is given in NM lies around 0°N 0°E."""
        return (self._scenario and self._scenario.projection) or Projection()

    def reset(self, key: Array) -> tuple[State, TimeStep]:
        return self._world.reset(key)

    def reset_training(self, key: Array) -> tuple[State, TimeStep]:
        """With `mix`, an episode of the mixed layout."""
        return self._world.reset_training(key)

    def reset_from(self, start: ArrayLike, goal: ArrayLike, key: Array | None = None) -> tuple[State, TimeStep]:
        """Begin with given starts and goals [N, 2]. `key` draws the wind, and whatever else the settings vary."""
        start = jnp.asarray(start, float)
        goal = jnp.asarray(goal, float)
        if not start.shape == goal.shape == (self.spec.num_agents, 2):
            raise InputError(
                f"With num_aircraft={self.spec.num_agents}, start and goal should have shape "
                f"({self.spec.num_agents}, 2), not {start.shape} and {goal.shape}."
            )
        return self._world.reset_from(jax.random.key(0) if key is None else key, Vector.of(start), Vector.of(goal))

    def cases(self, testing: bool) -> int | None:
        """Without wind or noise, every episode of a scenario is the same."""
        if not self._schedule:
            return None
        return RANDOM_EPISODES if self.config.wind or self.config.position_noise else 1

    def reset_case(self, key: Array, number: Array, testing: Array) -> tuple[State, TimeStep]:
        return self.reset(key)

    def step(self, key: Array, state: State, action: Array) -> tuple[State, TimeStep]:
        return self._world.step(key, state, action)

    def metrics(self, state: State) -> dict[str, Array]:
        return self._world.metrics(state)

    def baselines(self) -> Mapping[str, Baseline]:
        return self._world.baselines()

    def warnings(self, means: Mapping[str, float]) -> list[str]:
        return metrics.warnings(means)

    def render(self, states: State, path: Path, title: str = "") -> None:
        from envs_native.airspace.draw import draw_episode  # matplotlib takes a second to import

        frame = (self._scenario and self._scenario.projection) or self.config.size
        source = self._schedule or self._scenario
        names = [plan.name for plan in source.plans] if source else []
        losses = tracks.losses_of(states, self.config.loss_radius)
        draw_episode(tracks.tracks_of(states), losses, frame, names, Path(path), title)

    def write_answers(self, episodes: Iterable[EnrouteState], folder: Path) -> None:
        """The first episode's flights, as they were resolved."""
        assert self._schedule is not None
        answers.write(next(iter(episodes)), self._schedule.plans, self.projection, folder)

    def _spec(self) -> EnvSpec:
        config = self.config
        world = self._world
        continuous = config.separation == "continuous"
        usual_steps = math.floor(config.size / (geo.SPEED * geo.STEP_MINUTES))
        about = f"{self._scenario}{f', at {config.density:g} times their density' * (config.density > 1)}"
        return EnvSpec(
            num_agents=config.num_aircraft,
            features=(world.features,),
            action=Discrete(world.actions),
            max_steps=world.max_steps,
            min_steps=min(world.max_steps, usual_steps // 2 if config.trains_on_mix else usual_steps),
            feature_scale=flat_observe.raw_scale(config.size) if config.observation == "raw" else None,
            lower_is_better=flat_metrics.LOWER_IS_BETTER + metrics.LOWER_IS_BETTER * config.is_enroute,
            anonymous=True,
            about=about if self._schedule else "",
            score="incidents" if continuous else "return",
            headline=(
                "conflict_pairs" if continuous else "conflicts",
                "return",
                "conflict_free",
                "arrival_rate",
                "route_deviation",
            ),
        )
