"""PPO against its own earlier selves."""
