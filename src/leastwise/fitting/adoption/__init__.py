"""The parts of a fit of staggered adoption, which `reductions.adoption` puts together.

`timing` finds when each unit adopts. `imputation` has the averages of the effects, and each row's
influence on them. `residuals` has the residuals that their standard errors rest on, and `study`
hands both to any kind of standard errors.
"""
