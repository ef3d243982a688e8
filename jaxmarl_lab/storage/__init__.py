"""The run folder: its config, logs and checkpoints."""
