"""Measuring a policy: whole episodes, matches, and their summary."""
