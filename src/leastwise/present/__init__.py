"""A Fit record as text, plots, a page or SQL."""
