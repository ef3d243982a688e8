"""Noise for deterministic policies, whose actions lie from -1 to 1."""

import jax
import jax.numpy as jnp
from jax import Array

STEP = 0.1


def stationary_noise(key: Array, shape: tuple[int, ...], theta: Array, sigma: Array) -> Array:
    """A draw from where `next_noise` settles, so that short episodes explore as much as long ones."""
    return STEP * sigma / jnp.sqrt(1 - (1 - STEP * theta) ** 2) * jax.random.normal(key, shape)


def next_noise(key: Array, noise: Array, theta: Array, sigma: Array) -> Array:
    """One step of an Ornstein-Uhlenbeck process about 0."""
    return noise + STEP * (sigma * jax.random.normal(key, noise.shape) - theta * noise)


def perturbed(action: Array, noise: Array) -> Array:
    """Noise that would leave the range is applied the other way, so that an action at a bound still explores."""
    return jnp.clip(jnp.where(jnp.abs(action + noise) < 1, action + noise, action - noise), -1, 1)
