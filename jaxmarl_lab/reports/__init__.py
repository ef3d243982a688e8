"""Comparing runs: their statistics, and the figures, tables and page that show them."""
