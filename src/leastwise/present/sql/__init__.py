"""A model as SQL: the dialects, the reading of columns, and the prediction."""
