"""The paper's world: one level, one speed, one starting time, and turns that take no time."""
