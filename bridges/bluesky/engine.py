"""Starting BlueSky in this process: detached, with no plugin, no screen and no socket."""

from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

SETTINGS = """
enabled_plugins = []
# It has no limits.
performance_model = 'perfbase'
# The compiled bearings are wrong by 180 degrees for half of all pairs, so that only one of two aircraft gives way.
prefer_compiled = False
"""
PAIRS = 2  # how many of the things that `detect` returns are lists of pairs; two arrays by aircraft follow


def start(folder: Path) -> ModuleType:
    """BlueSky has one world in a process. It keeps its settings and its cache in `folder`."""
    import bluesky

    defaults = (Path(bluesky.__file__).parent / "resources" / "default.cfg").read_text()
    settings = folder / "settings.cfg"
    settings.write_text(defaults + SETTINGS)
    bluesky.init(mode="sim", detached=True, workdir=str(folder), configfile=str(settings))
    return bluesky


def command(bluesky: ModuleType, *lines: str) -> None:
    for line in lines:
        bluesky.stack.stack(line)
        bluesky.stack.process()


def resolve_within(episode_of: SimpleNamespace) -> None:
    """Select BlueSky's state-based detection and its MVP, as they would run if each episode had a world to itself.

    `episode_of.members` lists the indices of each episode's aircraft.
    """
    from bluesky.traffic.asas.mvp import MVP
    from bluesky.traffic.asas.statebased import StateBased

    class WithinEpisodes(StateBased):
        def detect(self, ownship: Any, intruder: Any, *zone: np.ndarray) -> tuple[Any, ...]:
            in_conflict = np.zeros(ownship.ntraf, bool)
            latest = np.zeros(ownship.ntraf)
            found = []
            for members in episode_of.members:
                fields = {name: getattr(ownship, name)[members] for name in ("lat", "lon", "alt", "trk", "gs", "vs")}
                own = SimpleNamespace(ntraf=len(members), id=[ownship.id[at] for at in members], **fields)
                found.append(super().detect(own, own, *(values[members] for values in zone)))
                in_conflict[members], latest[members] = found[-1][PAIRS : PAIRS + 2]
            columns = list(zip(*found, strict=True))
            pairs = ([pair for part in column for pair in part] for column in columns[:PAIRS])
            return *pairs, in_conflict, latest, *map(np.concatenate, columns[PAIRS + 2 :])

    class MvpWithinEpisodes(MVP):
        vsactive = altactive = tasactive = False  # it steers by heading, and would freeze a planned climb

        def resolve(self, conflicts: Any, ownship: Any, intruder: Any) -> tuple[np.ndarray, ...]:
            """A world with no conflict is not resolved, and keeps its last resolution."""
            is_calm = np.ones(ownship.ntraf, bool)
            for members in episode_of.members:
                is_calm[members] = not conflicts.inconf[members].any()
            both = zip(
                (self.trk, self.tas, self.vs, self.alt), super().resolve(conflicts, ownship, intruder), strict=True
            )
            return tuple(np.where(is_calm, last, new) for last, new in both)

    WithinEpisodes.select()
    MvpWithinEpisodes.select()


class OwnWinds:
    """In place of BlueSky's wind field: each aircraft has the wind of its episode, in m/s."""

    def __init__(self) -> None:
        self.winddim = 0  # above 0 if there is any
        self.north = self.east = np.zeros(0)

    def getdata(self, *position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.north, self.east
