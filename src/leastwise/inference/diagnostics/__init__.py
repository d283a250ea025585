"""Measurements and tests of a model's residuals."""
