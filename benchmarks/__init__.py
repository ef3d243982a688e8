"""Timings and long learning runs. Each module is a command: `python -m benchmarks.NAME --help`."""
