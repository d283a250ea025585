"""The Python interface (`fit`, `Model` and `load`), and the file in which a model is saved."""
