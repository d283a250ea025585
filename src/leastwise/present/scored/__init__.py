"""Scored rows on their way out: their columns, and each format that `predict` writes."""
