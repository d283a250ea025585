"""Methods that fit a model to its rows, and the estimate that they give."""
