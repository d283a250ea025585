"""The summary of one fit. `sections` puts it together, and the report uses the same pieces.

`wording` says what was fitted, `quality` how good it is, and `what_matters` which columns count.
`coefficients`, `equation`, `random_effects` and `event_study` give the estimates, and `working`
the steps of a solver.
"""
