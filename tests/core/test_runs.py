"""Least squares on many runs of rows, in every build, against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import exact_ols

from leastwise.numerics.core.runs import solve_runs


@pytest.mark.parametrize("width, intercept", [(0, True), (1, False), (3, True), (9, True)])
def test_runs_that_slide_grow_shrink_and_skip(core, rng, width, intercept):
    columns = rng.normal(size=(width + 1, 400)) * 10.0 ** rng.integers(-5, 5, (width + 1, 1)) + 3
    weights = rng.uniform(0.1, 9, 400) if width % 2 else None
    starts = np.sort(rng.integers(0, 300, 19))
    stops = np.maximum.accumulate(starts + rng.choice([15, 20, 100], 19))
    found = solve_runs(columns, weights, starts, stops, intercept)
    for at, rows in enumerate(map(slice, starts, stops)):
        own = None if weights is None else weights[rows]
        coef, stderr = exact_ols(list(columns[:-1, rows]), columns[-1, rows], own, intercept)
        assert_allclose(found.coef[at, not intercept :], coef, rtol=1e-14)
        assert_allclose(found.stderr[at, not intercept :], stderr, rtol=1e-14)


def test_what_cannot_be_solved_has_no_bound_on_its_error(core, rng):
    columns = rng.normal(size=(3, 40))
    columns[1, :10] = 2 * columns[0, :10]
    columns[0, 10:20] *= 1e160
    columns[1, 20:30] = 0
    found = solve_runs(columns, None, np.array([0, 10, 20, 30]), np.array([10, 20, 30, 30]), True)
    assert (found.amplification > 1e25).tolist() == [True, True, False, True]
    assert np.isnan(found.coef[2]).tolist() == [False, False, True] and found.df[2] == 8


@pytest.mark.parametrize(
    "starts, stops", [([0, 1], [5, 4]), ([1, 0], [5, 5]), ([3], [2]), ([0], [6]), ([-1], [2])]
)
def test_runs_out_of_order_or_range_are_refused(starts, stops):
    with pytest.raises(ValueError, match="The core was given"):
        solve_runs(np.ones((2, 5)), None, np.array(starts), np.array(stops), True)
