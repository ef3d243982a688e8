"""MetaDrive as the physics of the driving env. Worker processes import this package, and must not import JAX."""
