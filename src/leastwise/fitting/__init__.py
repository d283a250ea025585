"""The `methods` that fit a model, the steps that they share, and the estimate that they give."""
