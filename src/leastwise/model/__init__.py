"""The Python interface (`fit`, `fit_each`, their results and `load`), and the model file."""
