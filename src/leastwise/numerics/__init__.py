"""Summaries of rows, extended precision, rank and condition."""
