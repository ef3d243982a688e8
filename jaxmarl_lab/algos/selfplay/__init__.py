"""Learning a game against oneself: by PPO and a pool, by a search, or by imitation first."""
