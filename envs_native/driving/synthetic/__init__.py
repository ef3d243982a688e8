"""Scenes that need no dataset: roads, their drivers and their pedestrians."""
