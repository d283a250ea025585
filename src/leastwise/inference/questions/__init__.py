"""The questions that can be asked of a fitted model.

`wald` tests hypotheses, `explanation` says what drives the target, `profiles` traces the prediction
along one column, and `evaluation` measures the model on new labelled rows. `answers` has the
records of their results. The other modules serve these.
"""
