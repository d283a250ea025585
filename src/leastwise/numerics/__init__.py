"""Arithmetic on arrays, which knows nothing of tables or options.

It holds blocks of the design matrix, their Gram matrices in float64 or double-double, the normal
equations and their factors, probability distributions, and the `solvers`. Their inner loops are in
the compiled `core`. Start at `moments`.
"""
