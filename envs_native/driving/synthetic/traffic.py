"""The drivers of synthetic scenes. They follow, stop at lights, yield and change lanes.

Following is by the intelligent driver model (Treiber, Hennecke and Helbing, 2000).
"""

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from scipy.spatial import KDTree

from envs_native.driving.data.vocabulary import CAUTION, GO, STOP
from envs_native.driving.synthetic.roads import Road, normals
from envs_native.driving.vehicle import DT

AMBER_SECONDS = 3.0
ALL_RED_SECONDS = 3.0
SAME_LANE = 2.3  # metres to the side within which another car is in the way
YIELD_SECONDS = 5.0
FAR = 1e4


class TrafficModel:
    """Each car is `along` metres down its `route`, and `aside` metres to the left of it."""

    def __init__(self, road: Road, rng: np.random.Generator) -> None:
        self._road = road
        self._rng = rng
        routes = road.routes
        self._ends = np.array([len(route.points) - 2 for route in routes])
        padded = [np.minimum(np.arange(self._ends.max() + 2), end + 1) for end in self._ends]
        self._points = np.array([route.points[at] for route, at in zip(routes, padded, strict=True)])
        self._normals = np.array([normals(route.points)[at] for route, at in zip(routes, padded, strict=True)])
        self._stops = np.array([r.stop for r in routes])
        self._phases = np.array([r.phase for r in routes])
        self._project()
        turning = uniform_filter1d(np.linalg.norm(np.gradient(self._normals, axis=1), axis=2), 5, axis=1)
        safe = np.sqrt(rng.uniform(1.8, 3.0) / np.maximum(turning, 1e-4))
        self._bend_speed = uniform_filter1d(minimum_filter1d(np.minimum(safe, 30), 25, axis=1, origin=-11), 15, axis=1)
        self._green = rng.uniform(10, 25)
        self._time = rng.uniform(0, 100)
        self._populate()

    def _populate(self) -> None:
        rng = self._rng
        routes = self._road.routes
        cars = []
        limit = rng.uniform(6, 16)
        spread = rng.uniform(35, 110)
        for entry in sorted({route.entry for route in routes}):
            own = [number for number, route in enumerate(routes) if route.entry == entry]
            places = (18 + rng.exponential(spread, 20)).cumsum() - 18
            shares = [routes[number].share for number in own]
            cars += [(rng.choice(own, p=shares), place) for place in places[places < routes[own[0]].stop - 25]]
        cars = cars or [(0, 0.0)]
        count = len(cars)
        self.route = np.array([car[0] for car in cars])
        self.along = np.array([car[1] for car in cars])
        lorry = rng.random(count) < 0.08
        self.length = np.where(lorry, rng.uniform(6, 12, count), rng.uniform(4.0, 5.2, count))
        self.width = np.where(lorry, 2.5, rng.uniform(1.7, 2.0, count))
        self._spacing = (self.length[:, None] + self.length) / 2
        self._cruise = limit * rng.uniform(0.75, 1.3, count)
        self._speed_noise = rng.normal(0, 0.15, count)
        self._max_acceleration = rng.uniform(0.9, 2.4, count)
        self._headway = rng.uniform(1.0, 1.9, count)
        self.speed = 0.7 * self._cruise
        self._bias = rng.normal(0, 0.3, count)
        self.aside = self._bias.copy()
        self._slope = np.zeros(count)
        self._acceleration = np.zeros(count)

    def lights(self) -> np.ndarray:
        """The state of each phase's lights, and last that of a route with none."""
        turn = self._green + AMBER_SECONDS + ALL_RED_SECONDS
        since = (self._time + np.array([0, turn])) % (2 * turn)
        return np.r_[np.select([since < self._green, since < self._green + AMBER_SECONDS], [GO, CAUTION], STOP), GO]

    def positions(self) -> np.ndarray:
        at = self._marks()
        start = self._points[self.route, at]
        end = self._points[self.route, at + 1]
        share = np.minimum(self.along - at, 1)[:, None]
        normal = (1 - share) * self._normals[self.route, at] + share * self._normals[self.route, at + 1]
        return start + share * (end - start) + self.aside[:, None] * normal

    def headings(self) -> np.ndarray:
        normal = self._normals[self.route, self._marks()]
        return np.arctan2(-normal[:, 0], normal[:, 1]) + np.arctan(self._slope)

    @property
    def driving(self) -> np.ndarray:
        return self.along < self._ends[self.route]

    def step(self) -> None:
        rng = self._rng
        count = len(self.route)
        speed = self.speed
        ahead, beside = self._seen_from(self.route)
        gaps = np.where((ahead > 0) & (np.abs(beside) < SAME_LANE), ahead - self._spacing, FAR)
        leader = gaps.argmin(1)
        gap = gaps[np.arange(count), leader]
        to_stop = self._stops[self.route] - self.along - self.length / 2
        waits = (self.lights()[self._phases[self.route]] != GO) | self._must_yield()
        waits &= to_stop > speed**2 / 9  # it can still stop
        interaction = np.maximum(
            self._interaction(gap, speed[leader]), self._interaction(np.where(waits, to_stop, FAR), 0.0)
        )
        self._speed_noise += -self._speed_noise * DT / 8 + rng.normal(0, 0.03, count)
        wanted = np.minimum(self._cruise * np.exp(self._speed_noise), self._bend_speed[self.route, self._marks()])
        acceleration = np.clip(self._max_acceleration * (1 - (speed / wanted) ** 2 - interaction), -7, 3)
        self._acceleration += (acceleration - self._acceleration) * np.where(acceleration < -2, 0.6, 0.2)
        self.speed = np.maximum(speed + DT * self._acceleration, 0)
        travel = DT * self.speed
        # A damped spring in distance, not time, so that a car which stands does not slide sideways.
        self._bias += -self._bias * travel / 80 + rng.normal(0, 0.05, count) * np.sqrt(travel)
        rate = 1 / (4 + 0.9 * self.speed)
        self._slope += travel * (rate**2 * (self._bias - self.aside) - 1.8 * rate * self._slope)
        self.along = self.along + travel
        self.aside = self.aside + travel * self._slope
        self._time = self._time + DT
        wants_change = rng.random(count) < np.where(gap < 3 * speed, 0.008, 0.002)
        for car in np.flatnonzero(wants_change & (speed > 4) & (np.abs(self.aside) < 0.8)).tolist():
            self._change_lane(car)

    def _marks(self) -> np.ndarray:
        return np.minimum(self.along.astype(int), self._ends[self.route])

    def _project(self) -> None:
        """Where each point of each route lies along, and to the left of, every route: [onto, route, point]."""
        along = []
        aside = []
        for points, normal, end in zip(self._points, self._normals, self._ends, strict=True):
            distance, at = KDTree(points[: end + 1]).query(self._points, distance_upper_bound=6.0)
            at = np.minimum(at, end)
            offset = self._points - points[at]
            left = normal[at]
            along.append(at + offset[..., 0] * left[..., 1] - offset[..., 1] * left[..., 0])
            same_way = np.isfinite(distance) & ((left * self._normals).sum(-1) > -0.3)
            aside.append(np.where(same_way, (offset * left).sum(-1), FAR))
        self._along_on = np.array(along)
        self._aside_of = np.array(aside)
        routes = self._road.routes
        self._conflict = np.full((len(routes), len(routes)), np.nan)  # how far along the route that has priority
        for number, route in enumerate(routes):
            for other in route.yields_to:
                self._conflict[number, other] = KDTree(route.points).query(routes[other].points)[0].clip(2).argmin()

    def _seen_from(self, routes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far every car is ahead of car i on `routes[i]`, and to the left of that route: [i, cars]."""
        at = self._marks()
        along = self._along_on[:, self.route, at] + self.along - at
        aside = np.where(self.driving, self._aside_of[:, self.route, at], FAR)
        aside = np.minimum(np.abs(aside), np.abs(aside + self.aside))  # a car that changes lanes is in both
        return along[routes] - along[routes, np.arange(len(routes))][:, None], aside[routes]

    def _interaction(self, gap: np.ndarray, leader_speed: np.ndarray | float) -> np.ndarray:
        closing = self.speed * (self.speed - leader_speed) / (2 * np.sqrt(1.6 * self._max_acceleration))
        return ((2 + np.maximum(self.speed * self._headway + closing, 0)) / np.maximum(gap, 0.1)) ** 2

    def _must_yield(self) -> np.ndarray:
        distance = self._conflict[self.route[:, None], self.route] - self.along
        return ((distance > -5) & (distance < 20 + YIELD_SECONDS * self.speed)).any(1)

    def _change_lane(self, car: int) -> None:
        if not (choices := self._road.routes[self.route[car]].beside) or not self.driving[car]:
            return
        target = self._rng.choice(choices)
        at = self._marks()[car]
        ahead, beside = self._seen_from(np.full(len(self.route), target))
        ahead = ahead[car]
        beside = beside[car]
        room = self._spacing[car] + 6 + 3 * np.maximum((self.speed[car] - self.speed) * np.sign(ahead), 0)
        if not ((beside < SAME_LANE) & (np.abs(ahead) < room)).any():
            self.along[car] += self._along_on[target, self.route[car], at] - at
            self.aside[car] += self._aside_of[target, self.route[car], at]
            self.route[car] = target
