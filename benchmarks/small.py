"""Small tables, where the cost of a call is all that counts."""

import warnings
from functools import partial

from harness import against_fastest, race, regression, slopes
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from statsmodels.api import OLS, add_constant

import leastwise as lw

CALLS = 100  # in a turn, since one call is too short to time after a pause


def repeated(job):
    return [job() for _ in range(CALLS)][-1]


def against_peers(work, ours, peers):
    jobs = (partial(repeated, job) for job in (ours, *peers.values()))
    with warnings.catch_warnings(action="ignore"):
        times, results = race(*jobs, repeats=9)
    first, *others = (each / CALLS for each in times)
    against_fastest(work, first, dict(zip(peers, others, strict=True)))
    return results


def with_errors(x, y):
    found = OLS(y, x).fit()
    _ = found.bse  # which it computes only when asked
    return found


def calls():
    for rows, width, options in (
        (10_000, 20, {"se": "classical"}),
        (100, 3, {"se": "classical"}),
        (500, 13, {}),
    ):
        x, y = regression(rows, width)
        work = f"{rows:,} x {width}{'' if options else ', with every default'}"
        peers = {
            "LinearRegression": partial(LinearRegression().fit, x, y),
            "statsmodels": partial(with_errors, add_constant(x), y),
        }
        model, peer, other = against_peers(work, partial(lw.fit, x, y, **options), peers)
        assert_allclose(slopes(model), peer.coef_, atol=1e-12)
    peers = {
        "LinearRegression": partial(peer.predict, x[:1]),
        "statsmodels": partial(other.predict, add_constant(x)[:1]),
    }
    ours, theirs, _ = against_peers(
        "Predicting one row of 13", partial(model.predict, x[:1]), peers
    )
    assert_allclose(ours, theirs)
