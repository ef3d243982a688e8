"""The pure run, and the loop that drives it over seeds, devices and hosts."""
