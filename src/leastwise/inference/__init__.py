"""Covariances, the table of coefficients, and the statistics of a whole model."""
