"""Learners that imitate an expert."""
