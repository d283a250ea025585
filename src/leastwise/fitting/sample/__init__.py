"""The first pass of a fit: how the model matrix is laid out, and the Gram matrix of each fold."""
