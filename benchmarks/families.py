"""Poisson, median and Huber regression against the quickest peers, at equal accuracy."""

from functools import partial

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from harness import against_fastest, as_frame, in_r, race, regression, row, slopes
from numpy.testing import assert_allclose
from sklearn.linear_model import HuberRegressor, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import leastwise as lw


def _poisson(work, x, y, *encoders):
    newton = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8)
    lbfgs = PoissonRegressor(alpha=0, tol=1e-8, max_iter=2000)
    peers = {
        "glum": GeneralizedLinearRegressor(family="poisson", drop_first=True, gradient_tol=1e-8),
        "scikit-learn newton-cholesky": make_pipeline(*encoders, newton),
        "scikit-learn lbfgs": make_pipeline(*encoders, lbfgs),
    }
    jobs = [partial(peer.fit, x, y) for peer in peers.values()]
    (ours, *times), (model, *_) = race(
        partial(lw.fit, x, y, family="poisson", se="classical"), *jobs, repeats=3
    )
    for peer in peers.values():
        assert_allclose(model.predict(x[:1000]), peer.predict(x[:1000]), rtol=1e-2)
    against_fastest(work, ours, dict(zip(peers, times, strict=True)))


def poisson():
    rng = np.random.default_rng(1)
    x, eta = regression(1_000_000, 50, correlation=0.3, used=10)
    _poisson("Poisson, 1,000,000 x 50", x, rng.poisson(np.exp(eta / 10)) * 1.0)
    codes = [rng.integers(levels, size=600_000) for levels in (2, 4, 7, 12, 22, 50, 74, 150)]
    eta = sum(rng.normal(0, 0.2, each.max() + 1)[each] for each in codes)
    x = pd.DataFrame({f"c{at}": pd.Categorical(each) for at, each in enumerate(codes)})
    work = "Poisson, 600,000 rows, 8 categories of 321 levels"
    _poisson(work, x, rng.poisson(np.exp(eta)) * 1.0, OneHotEncoder(drop="first"))


def robust():
    x, y = regression(1_000_000, 20)
    y += np.random.default_rng(1).standard_t(2, len(y))
    ours = [partial(lw.fit, x, y, family=family) for family in ("quantile", "huber")]
    peer = HuberRegressor(epsilon=1.345, alpha=0, max_iter=1000)
    times, (_, model, _) = race(*ours, partial(peer.fit, x, y), repeats=3)
    assert_allclose(slopes(model), peer.coef_, atol=0.01)  # their scales are defined differently
    setup, timed = (
        "suppressMessages(library(quantreg)); x <- cbind(1, as.matrix(d[-21]))",
        "rq.fit.pfn(x, d$y)",
    )
    if seconds := in_r(setup, timed, as_frame(x, y)):
        work = "Median regression, 1,000,000 x 20"
        row(work, times[0], "quantreg's pfn, without errors", seconds)
    row("Huber, 1,000,000 x 20", times[1], "HuberRegressor", times[2])
