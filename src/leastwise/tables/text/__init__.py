"""Delimited text: its dialect, its rows, and byte ranges that can be parsed independently."""
