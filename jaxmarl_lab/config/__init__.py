"""From what a user types to checked, frozen settings. Hydra composes the presets and pydantic checks the result."""
