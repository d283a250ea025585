"""Which rows a model uses, and passes over them on threads or on Dask."""
