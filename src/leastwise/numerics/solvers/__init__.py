"""One algorithm a file: arrays in, a `Solution` out, and no input or output.

`solution` has what every solver takes and gives. The rest, by the problem that they solve:

- Least squares and ridge: `least_squares` picks a method. The direct ones are `cholesky`,
  `gauss_jordan`, `svd` and `ridge`, with `dual` for many terms. `lsmr` and `conjugate` iterate.
- The lasso and elastic net: `coordinate`.
- Bounds on coefficients: `bounded`.
- Gradient descent: `descent`.
- Likelihoods: `newton` is the loop. `quadratic` finds a step from a whole Hessian, and `smooth`
  minimises a function of a few numbers. `reml` chooses shrinkage.
- Linear programs: `simplex` for quantiles, and `cones` for separation.
- Absorbed effects: the folder `effects`. Random effects: the folder `mixed`.
"""
