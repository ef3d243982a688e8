"""The competition's interface to a policy. Submissions end with this file, and run it on numpy."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from envs_native.api import AnyArray
from envs_native.curling import features, model, pilot, sheet, sight


class Entrant:
    """Tracks what the env tracks for a policy: past rasters, dead reckoning, and the throw controller's plan."""

    def __init__(self, new_network: Callable[[], Any], settings: Mapping[str, Any]) -> None:
        self._new_network = new_network
        self._settings = settings
        self._throw: tuple[int, int] = (2, 0)  # after any real one, so the first call begins a game

    def __call__(
        self, observation: Mapping[str, Any], action_space: object = None, is_act_continuous: bool = True
    ) -> list[list[float]]:
        team = int(observation["controlled_player_index"])
        raster = np.reshape(observation["obs"], (sheet.CELLS,) * 2)
        board = features.Board(
            jnp.asarray(team if raster[0, 0] >= 0 else 1 - team),
            *(jnp.asarray(observation[key]) for key in ("release", "game round", "throws left", "score")),
        )
        throw = int(board.end), -int(board.throws_left.sum())
        if throw < self._throw:
            self._network = self._new_network()
            self._network.model = model.ThrowModel(self._settings["point_reward"])
        if throw != self._throw:
            self._throw = throw
            self._tick = 0
            self._reckoning = features.start_reckoning()
            self._lookout = pilot.choose_lookout(jnp.asarray(raster))
            self._rasters = [raster] * len(pilot.LOOK_HEADINGS)
            self._views: list[tuple[np.ndarray, np.ndarray, float]] = []
            self._sighted = np.zeros((sheet.STONES, 2)), np.full(sheet.STONES, -1)
            self._plan = pilot.plan_look(self._lookout)
        self._rasters = [*self._rasters[1:], raster]
        decide = self._by_throw if self._settings["control"] == "throw" else self._by_tick
        control = decide(board, team)
        force, turn = np.clip(control, [sheet.MIN_FORCE, -sheet.MAX_TURN], [sheet.MAX_FORCE, sheet.MAX_TURN])
        self._tick += 1
        return [[float(force)], [float(turn)]]

    def _by_tick(self, board: features.Board, team: int) -> AnyArray:
        acting = bool(board.team == team and not board.released)
        stone = self._reckoning
        image = None
        if self._settings["rasters"] == "image":
            private = features.motion_features(stone)
            image = np.stack(self._rasters[-features.FRAMES :], -1)
        else:
            if acting and self._tick % features.GLANCE == 0:
                self._views.append((self._rasters[-1], np.asarray(stone.position), float(stone.heading)))
                self._sighted = sight.cluster(self._views)
            position, owner = map(jnp.asarray, self._sighted)
            private = features.sighting_features(stone, position, owner, jnp.asarray(team))
        action = self._network(features.shown(board, jnp.asarray(team), private), image, team, acting)
        control = features.from_table(action) if self._settings["actions"] == "table" else features.from_box(action)
        self._reckoning = features.reckon(self._reckoning, control)
        return control

    def _by_throw(self, board: features.Board, team: int) -> AnyArray:
        throwing = bool(board.team == team)
        if self._tick == (pilot.LOOK_TICKS if throwing else 0):
            position, owner = map(jnp.asarray, sight.locate(self._rasters, float(self._lookout)))
            stones = features.stone_features(position, owner, jnp.asarray(team))
            seen = features.shown(board, jnp.asarray(team), stones)
            action = self._network(seen, None, team, throwing)
            mark = features.mark(position, owner, jnp.asarray(team))
            self._plan = pilot.plan_throw(features.to_throw(action, mark), self._lookout)
        return pilot.steer(self._plan, jnp.asarray(self._tick))
