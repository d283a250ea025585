"""The fits that do not go through the loop: `quantile`, `firth` and gradient `descent`.

The first two work in the coordinates that `whitening` gives.
"""
