"""File formats, and several files as one table."""
