"""The one training loop, and all that touches files, clocks and signals."""
