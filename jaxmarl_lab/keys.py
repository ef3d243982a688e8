"""The three streams of randomness, which never share a key."""

import jax
from jax import Array

TRAINING, VALIDATION, TEST = range(3)


def stream(purpose: int | Array, seed: int | Array) -> Array:
    return jax.random.fold_in(jax.random.key(seed), purpose)
