"""--updatable and update: adds rows to a model through the saved summary of the earlier ones."""
