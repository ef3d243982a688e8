"""A worker process that flies the steps of some episodes in one BlueSky world, second by second."""

import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bridges import worker
from bridges.bluesky import engine
from bridges.bluesky.messages import Orders, Report, Request, Setup
from envs_native.airspace.enroute import motion, separation
from envs_native.airspace.files.projection import METRES_PER_NM, Projection
from envs_native.airspace.geometry import STEP_SECONDS

SPEED = METRES_PER_NM / 60  # m/s in a NM a minute
FOOT = 0.3048
Seat = tuple[int, ...]  # the episode and the slot


class World:
    """The aircraft of different episodes pass through each other.

    BlueSky's performance limits are off: they would hold real flights below the levels and speeds that they flew at.
    """

    description = None

    def __init__(self, setup: Setup) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._bluesky = engine.start(Path(self._folder.name))
        self._traffic = self._bluesky.traf
        self._setup = setup
        self._map = Projection(setup.latitude)  # at longitude 0, since BlueSky's MVP fails across the date line
        self._seats: list[Seat] = []  # of BlueSky's aircraft, in its order
        self._created = 0
        self._episodes = SimpleNamespace(members=[])
        self._by_mvp = False
        engine.command(self._bluesky, "DT 1", "ASAS OFF", "OP")
        self._winds = self._traffic.wind = engine.OwnWinds()

    def serve(self, request: Request) -> Report:
        self._use_mvp(request.by_mvp)
        self._match(request)
        episodes, count = request.orders.moving.shape
        path = np.zeros((3, episodes, STEP_SECONDS + 1, count), np.float32)
        last = np.zeros((len(Report._fields) - 3, episodes, count), np.float32)
        if self._seats:
            episode, slot = np.array(self._seats).T
            self._episodes.members = [np.flatnonzero(episode == number) for number in np.unique(episode)]
            path[:, episode, :, slot], last[:, episode, slot] = self._fly(
                Orders(*(part[episode, slot] for part in request.orders))
            )
        return Report(*path, *last)

    def close(self) -> None:
        self._folder.cleanup()

    def _use_mvp(self, wanted: bool) -> None:
        setup = self._setup
        if wanted and not self._by_mvp:
            engine.resolve_within(self._episodes)
            # At exactly 1,000 ft, rounding would put adjacent levels in conflict.
            engine.command(self._bluesky, "RMETHH HDG", f"ZONER {setup.mvp_radius}", f"ZONEDH {separation.VERTICAL}")
            engine.command(self._bluesky, f"RFACH {setup.mvp_factor}", f"DTLOOK {60 * setup.mvp_minutes}")
        elif self._by_mvp and not wanted:
            engine.command(self._bluesky, "RESO OFF", "ASAS OFF")
        self._by_mvp = wanted

    def _match(self, request: Request) -> None:
        """Delete the aircraft that have left or whose episode does not go on, and create the new ones."""
        moving = request.orders.moving > 0
        stays = set(map(tuple, np.argwhere(moving & request.continues[:, None]).tolist()))
        if gone := [at for at, seat in enumerate(self._seats) if seat not in stays]:
            self._traffic.delete(gone)
        self._seats = [seat for seat in self._seats if seat in stays]
        known = set(self._seats)
        if new := [seat for seat in map(tuple, np.argwhere(moving).tolist()) if seat not in known]:
            episode, slot = np.array(new).T
            self._create(Orders(*(part[episode, slot].astype(float) for part in request.orders)))
            self._seats += new

    def _create(self, orders: Orders) -> None:
        from bluesky.tools import aero

        count = len(orders.x)
        names = [f"A{self._created + number}" for number in range(count)]
        self._created += count
        positions = self._map.to_earth(np.c_[orders.x, orders.y])
        headings = self._map.to_true(np.c_[orders.heading_x, orders.heading_y], positions)
        altitudes = orders.altitude * FOOT
        self._winds.winddim = 0  # it blows from the first second on
        self._traffic.cre(
            names, "A320", *positions.T.copy(), headings, altitudes, aero.vtas2cas(orders.speed * SPEED, altitudes)
        )
        self._traffic.vs[-count:] = orders.climb * FOOT / 60
        self._traffic.perf.axmax[-count:] = motion.ACCELERATION * SPEED / 60

    def _fly(self, orders: Orders) -> tuple[np.ndarray, np.ndarray]:
        """Each aircraft's path [aircraft, 3, seconds + 1], and the rest of its report [fields, aircraft]."""
        from bluesky.tools import aero

        traffic = self._traffic
        orders = Orders(*(part.astype(float) for part in orders))
        wind = np.c_[orders.wind_x, orders.wind_y] * SPEED
        over_ground = np.c_[orders.cleared_x, orders.cleared_y] * (orders.cleared_speed * SPEED)[:, None] + wind
        traffic.selalt[:] = orders.cleared_level * FOOT
        traffic.selvs[:] = orders.cleared_rate * FOOT / 60
        traffic.cr.resooffac[:] = orders.entered == 0
        self._winds.winddim = int(wind.any())
        moments = [np.c_[traffic.lat, traffic.lon, traffic.alt]]
        for _ in range(STEP_SECONDS):
            # A straight line on the map is no rhumb line, and a true airspeed no calibrated one.
            positions = moments[-1][:, :2]
            traffic.ap.trk[:] = self._map.to_true(over_ground, positions)
            traffic.selspd[:] = aero.vtas2cas(orders.cleared_speed * SPEED, traffic.alt)
            if self._winds.winddim:
                blows = np.radians(self._map.to_true(wind, positions))
                self._winds.north, self._winds.east = np.linalg.norm(wind, axis=1) * [np.cos(blows), np.sin(blows)]
            self._bluesky.sim.step()
            moments.append(np.c_[traffic.lat, traffic.lon, traffic.alt])
        flown = np.stack(moments, 1)
        path = np.dstack([self._map.to_plane(flown[..., :2]), flown[..., 2] / FOOT]).swapaxes(1, 2)
        heading = self._map.from_true(traffic.hdg, positions)  # where it was last set
        return path, np.array(
            [*heading.T, traffic.tas / SPEED, traffic.vs * 60 / FOOT, traffic.cr.active & self._by_mvp]
        )


if __name__ == "__main__":
    worker.main(Connection(int(sys.argv[1])), int(sys.argv[2]), World)
