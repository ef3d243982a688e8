"""The collectives of a learner whose env copies are split over devices. On one device they all do nothing."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import masked_mean
from jaxmarl_lab.trees import Tree

AXIS = "env_copies"


@dataclass(frozen=True)
class Devices:
    count: int

    @classmethod
    def current(cls) -> "Devices":
        """Those of the `shard_map` within which this is traced, or one."""
        return cls(jax.sharding.get_abstract_mesh().shape.get(AXIS, 1))

    def sum(self, tree: Tree) -> Tree:
        return tree if self.count == 1 else jax.lax.psum(tree, AXIS)

    def mean(self, tree: Tree) -> Tree:
        return tree if self.count == 1 else jax.lax.pmean(tree, AXIS)

    def weight(self, mask: Array) -> Array | float:
        """The factor on a device's mean over `mask` that makes the mean over devices that of the joined batch."""
        return 1.0 if self.count == 1 else self.count * mask.sum() / jnp.maximum(self.sum(mask.sum()), 1)

    def masked_mean(self, values: Array, mask: Array) -> Array:
        return self.mean(self.weight(mask) * masked_mean(values, mask))

    def own(self, tree: Tree) -> Tree:
        """This device's share of the first axis."""
        if self.count == 1:
            return tree
        return jax.tree.map(lambda leaf: leaf.reshape(self.count, -1, *leaf.shape[1:])[jax.lax.axis_index(AXIS)], tree)

    def joined(self, tree: Tree, axis: int) -> Tree:
        """Every device's share of `axis`, side by side."""
        return tree if self.count == 1 else jax.lax.all_gather(tree, AXIS, axis=axis, tiled=True)


ONE_DEVICE = Devices(1)
