"""The answers to questions that are put to a fitted model, as sentences and tables.

`answers` has those of test, explain and evaluate, with a column's effect in `effects`. `contrasts`
has those of anova and means, `what_if` that for one case, and `forecasts` that for a series.
"""
