"""Passes over a table, and all that turns them into a Fit record."""
