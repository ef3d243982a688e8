"""Playing submissions to the curling competition. Their processes import this package, and must not import JAX."""
