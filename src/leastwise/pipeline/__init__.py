"""The whole way from a table to a result. Start at fit.py."""
