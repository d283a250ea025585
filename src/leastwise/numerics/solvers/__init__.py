"""One method a file: arrays in, a Solution out, no input or output.

`solution` has what every solver takes and gives. The rest, by the problem that they solve:

- Least squares and ridge: `least_squares` picks a method. The direct ones are `cholesky`,
  `gauss_jordan`, `svd` and `ridge`, with `dual` for many terms. `lsmr` and `conjugate` iterate.
- The lasso and elastic net: `coordinate`, with `coordinate_kernels`, and `active_set`.
- Gradient descent: the loop is `descent`, with `rules`, `schedule` and `stochastic`.
- Likelihoods: `newton`, `multinomial`, and `smooth` for a few numbers. `reml` chooses shrinkage.
- Linear programs: `simplex` for quantiles, and `cones` for separation.
- Absorbed effects: the folder `effects`.

`compiled` hands loops to Numba.
"""
