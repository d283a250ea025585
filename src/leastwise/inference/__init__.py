"""Inference from a fitted model: standard errors, tests, diagnostics, findings and predictions.

The modules here make the table of coefficients and the statistics of a whole model. `covariances`
has the kinds of standard errors. `diagnostics` measures the residuals, and `findings` says in words
what is wrong. `results` has the record of a fit and predicts from it, and `questions` answers what
a user asks of a fitted model. `contrasts` has analyses of variance and adjusted means.
`forecasting` continues a series.
"""
