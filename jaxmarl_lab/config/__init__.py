"""From what a user types to checked, frozen settings. OmegaConf merges the presets and pydantic checks the result."""
