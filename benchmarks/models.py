"""Gradient descent, the lasso and logistic regression, at equal or better optimality."""

import warnings
from functools import partial

import numpy as np
from harness import against_fastest, race, ratio, regression, row, slopes
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics import log_loss

import leastwise as lw
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import least_squares
from leastwise.numerics.solvers.solution import Penalty


def descent():
    x, y = regression(1_000_000, 50)
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)  # the peer needs this, and gets it for free
    peer = linear_model.SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0)
    times, (ours, *_) = race(
        partial(lw.fit, x, y, solver="sgd", max_iter=5, tol=0),
        partial(peer.fit, scaled, y),
        partial(lw.fit, x, y, solver="gd", max_iter=2000, tol=0),
        partial(lw.fit, x, y),
    )
    assert np.mean((ours.predict(x) - y) ** 2) <= np.mean((peer.predict(scaled) - y) ** 2)
    row("5 SGD epochs, 1,000,000 x 50", times[0], "SGDRegressor", times[1])
    ratio("2,000 full-batch iterations", times[2], "a direct fit", times[3])


def lasso_objective(x, y, coef, alpha):
    return np.var(y - x @ coef) / 2 + alpha * np.abs(coef).sum()


def lasso():
    x, y = regression(200_000, 200, correlation=0.5, used=20)
    peer = linear_model.LassoCV(cv=10, alphas=100, eps=1e-4, precompute=True, n_jobs=-1)
    ours = partial(lw.fit, x, y, penalty="lasso", standardize=False, cv=10)
    times, (model, _) = race(ours, partial(peer.fit, x, y), repeats=3)
    at_its_alpha = slopes(lw.fit(x, y, penalty="lasso", standardize=False, alpha=peer.alpha_))
    objective = partial(lasso_objective, x, y, alpha=peer.alpha_)
    assert objective(at_its_alpha) <= objective(peer.coef_) * (1 + 1e-14)
    assert np.abs(slopes(model) - peer.coef_).max() < 0.02
    row("Lasso, 10 folds, 100 alphas, 200,000 x 200", times[0], "LassoCV", times[1])


def logistic():
    from glum import GeneralizedLinearRegressor

    x, eta = regression(1_000_000, 50)
    y = (np.random.default_rng(1).random(len(x)) < expit(eta / 4)) * 1.0
    make = partial(linear_model.LogisticRegression, C=np.inf, tol=1e-8, max_iter=1000)
    peers = {
        "scikit-learn lbfgs": make(),
        "scikit-learn newton-cholesky": make(solver="newton-cholesky"),
        "glum": GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-8),
    }
    jobs = [partial(peer.fit, x, y) for peer in peers.values()]
    times, (ours, *_) = race(
        partial(lw.fit, x, y, family="logistic", se="classical"), *jobs, repeats=3
    )
    loss = log_loss(y, ours.predict(x))
    for peer in peers.values():
        assert loss <= log_loss(y, expit(x @ peer.coef_.ravel() + peer.intercept_)) * (1 + 1e-13)
    against_fastest("Logistic, 1,000,000 x 50", times[0], dict(zip(peers, times[1:], strict=True)))


def wide():
    from celer import celer_path

    x, y = regression(100, 50_000, correlation=0.2, used=10)
    x, y = np.asfortranarray(x - x.mean(axis=0)), y - y.mean()
    alphas = np.abs(x.T @ y).max() / 100 * np.geomspace(1, 0.01, 100)

    def ours():
        matrix = Operator(x, y, np.ones(100), np.zeros(50_001), intercept=False)
        scale = np.ones(50_000)
        return least_squares.path(matrix, [Penalty(scale, 100 * a) for a in alphas]).coef

    with warnings.catch_warnings(action="ignore"):
        times, paths = race(
            ours,
            lambda: linear_model.lasso_path(x, y, alphas=alphas)[1],
            lambda: celer_path(x, y, "lasso", alphas=alphas)[1],
            repeats=3,
        )
    for at in (30, 60, 99):
        own, *others = (lasso_objective(x, y, path[:, at], alphas[at]) for path in paths)
        assert own <= min(others) * (1 + 1e-9)
    against_fastest(
        "Lasso path, 100 x 50,000", times[0], {"lasso_path": times[1], "celer": times[2]}
    )


def huge_sparse():
    rng = np.random.default_rng(0)
    x = sparse.random_array((100_000, 100_000), density=1e-4, format="csr", rng=rng)
    y = x @ (rng.normal(size=100_000) * (rng.random(100_000) < 0.02)) + rng.normal(0, 0.1, 100_000)
    for penalty, peer in (
        ("ridge", linear_model.Ridge(2.0, tol=1e-10)),
        ("lasso", linear_model.Lasso(2e-5, tol=1e-10, max_iter=10_000)),
    ):
        ours = partial(lw.fit, x, y, penalty=penalty, alpha=2e-5, standardize=False)
        times, (model, _) = race(ours, partial(peer.fit, x, y), repeats=2)
        assert np.abs(slopes(model) - peer.coef_).max() < 1e-6
        row(f"{penalty.title()}, sparse 100,000 x 100,000", times[0], type(peer).__name__, times[1])
