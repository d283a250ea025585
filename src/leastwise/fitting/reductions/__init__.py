"""The ways to eliminate a model's other parameters, which leave a problem in the slopes alone.

`reduction` has the base class. The others eliminate an `intercept`, the `cut_points` of an ordinal
model, the intercepts of several `classes`, absorbed `effects`, `random` effects, or all that
`instruments` do not explain. `adoption` absorbs effects that untreated rows alone settle. `null`
and `quasi_newton` find starting points, and `class_pairs` and `two_stages` are the sums of classes
and of instruments.
"""
