"""From a design and its rows to an estimate. Start at `fitter`, and then read `loop`.

- `sample` sums the rows once, and chooses how the matrix is worked on.
- `loop` repeats three things: `accumulate`, one of the `reductions`, and `solve`.
- `optimisers` has the fits that go outside that loop: quantile, Firth and gradient descent.
- `precision` and `refinement` see that least squares keeps its digits.
- `information` and `totals` turn the `optimum` into an `estimate`, which is what later layers use.
- `effects` has the algorithms of absorbed effects, `random` those of random ones, and
  `adoption` those of a staggered treatment.
- `identification` finds what the rows leave unsettled.
- `selection` chooses alpha, smoothness and terms.
"""
