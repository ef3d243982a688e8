"""What the agent of each link sees. Nothing in it depends on the network's size or on how its nodes are numbered."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Graph, Observation
from envs_native.routing.topology import QUEUE, Topology
from envs_native.routing.twin import Loads, queue

FEATURES = 20


class LinkObserver:
    """Two links are neighbours if they share a node. A link's *forward* arc is its busier one at the first look."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        links = topology.links
        meets = links[:, None, :, None] == links[None, :, None, :]  # [link, other, its end, the other's end]
        touching = meets.any((2, 3)) & ~np.eye(len(links), dtype=bool)
        order = np.argsort(~touching, 1, stable=True)[:, : touching.sum(1).max()]
        own = np.arange(len(links))[:, None]
        self._mask = touching[own, order]
        self._neighbours = np.where(self._mask, order, own).astype(np.int32)
        meets = meets[own, order]
        self._ends = meets.any(3)[..., 0], meets.any(2)[..., 0]  # they meet at the lower node of the link; of the other

    def observe(self, setting: Array, loads: Loads, first: Loads, traffic: Array) -> Observation:
        topology = self._topology
        count = len(setting)
        rising = first.offered[:count] >= first.offered[count:]
        columns = []
        for values in (*_arc_features(loads), 3 / topology.adjacent.sum(1)[topology.tail] - 1):
            up = values[:count]
            down = values[count:]
            columns += [jnp.where(rising, up, down), jnp.where(rising, down, up)]
        columns += [2 * setting - 1, jnp.asarray(np.log(topology.capacity / np.median(topology.capacity)), float)]
        own = self._ends[0] == rising[:, None]
        other = self._ends[1] == rising[self._neighbours]
        edges = jax.nn.one_hot(2 * own + other, 4) * self._mask[..., None]
        mask = jnp.asarray(self._mask)
        graph = Graph(mask, mask.astype(float), jnp.asarray(self._neighbours), edges)
        return Observation(jnp.stack(columns, -1), state=traffic[topology.pairs], graph=graph)


def _arc_features(loads: Loads) -> list[Array]:
    (_, turns), (_, slope) = jax.jvp(queue, (loads.arriving,), (jnp.ones_like(loads.arriving),))
    paths = loads.paths / loads.paths.mean()
    burden = (paths * loads.wait).mean()  # a pair's mean delay is proportional to it
    return [
        jnp.minimum(loads.arriving, 1.5),
        jnp.log(loads.offered + 0.1) / 2,
        2 * (1 - loads.kept),
        2 * turns / QUEUE,
        paths - 1,
        jnp.log(loads.wait / burden) / 2,
        jnp.log1p(paths * loads.wait / burden),
        jnp.log1p(paths * loads.wait / burden * slope / turns * loads.arriving) / 2,  # what more load would cost
    ]
