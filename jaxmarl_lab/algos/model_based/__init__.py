"""Learners that use a model of the env."""
