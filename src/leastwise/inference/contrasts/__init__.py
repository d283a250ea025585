"""The analysis of a designed study from a saved model, which needs no rows.

`anova` tests each term, and `nested` one model against a larger one. `means` has adjusted means
and their differences, over the reference `grid`. `records` has the results of all three.
"""
