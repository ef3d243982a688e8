"""The streams of randomness, which never share a key. The last is for training a best response."""

import jax
from jax import Array

TRAINING, VALIDATION, TEST, RESPONSE = range(4)


def stream(purpose: int | Array, seed: int | Array) -> Array:
    return jax.random.fold_in(jax.random.key(seed), purpose)
