"""Adding rows to a saved model without reading the earlier rows again. Start at update.py.

A model that was fitted with --updatable saves a row summary: the Gram matrix of its rows, with the
counts of their levels.
"""
