"""The parts of a linear mixed model's fit, which `reductions.random` puts together.

`sums` has the pass over the rows, and `identification` the refusals of what they cannot tell.
`numerics.solvers.mixed` finds the variances. `satterthwaite` has the degrees of freedom of tests.
"""
