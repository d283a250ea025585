"""Matplotlib figures of a fit. They never touch pyplot, so they need no screen."""
