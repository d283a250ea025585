"""The variances of a linear mixed model, from sums by level. Start at `deviance`.

The model is y = F b + Z u + e. The errors e have the covariance s^2 W^-1. The random effects of one
level of factor k have the covariance s^2 L_k L_k', and L_k is that factor's *root*. So y has the
covariance s^2 V, where V = W^-1 + Z L L' Z' and L repeats each root along its diagonal.

- `elimination` applies V^-1, one factor first and then all the others, which `bins` lays out.
- `deviance` has the profiled deviance and its gradient.
- `search` finds the roots at which that is least.

See Bates, Maechler, Bolker and Walker (2015), "Fitting linear mixed-effects models using lme4".
"""
