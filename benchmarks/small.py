"""Small tables, where the cost of a call is all that counts."""

import warnings
from functools import partial

from harness import race, regression, row, slopes
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import leastwise as lw

CALLS = 100  # in a turn, since one call is too short to time after a pause


def repeated(job):
    return [job() for _ in range(CALLS)][-1]


def against_peer(work, ours, peer):
    with warnings.catch_warnings(action="ignore"):
        times, results = race(partial(repeated, ours), partial(repeated, peer), repeats=9)
    row(work, times[0] / CALLS, "LinearRegression", times[1] / CALLS)
    return results


def calls():
    for rows, width, options in (
        (10_000, 20, {"se": "classical"}),
        (100, 3, {"se": "classical"}),
        (500, 13, {}),
    ):
        x, y = regression(rows, width)
        work = f"{rows:,} x {width}{'' if options else ', with every default'}"
        model, peer = against_peer(
            work, partial(lw.fit, x, y, **options), partial(LinearRegression().fit, x, y)
        )
        assert_allclose(slopes(model), peer.coef_, atol=1e-12)
    work = "Predicting one row of 13"
    assert_allclose(
        *against_peer(work, partial(model.predict, x[:1]), partial(peer.predict, x[:1]))
    )
