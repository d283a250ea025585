"""The kinds of standard errors, one a file. `covariance` has what they all offer."""
