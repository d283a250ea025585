"""Shapes of data at which the time could jump: many levels, clusters, folds or files."""

from functools import partial

import numpy as np
import pandas as pd
from harness import (
    COMMAND,
    FOLDER,
    as_frame,
    csv_file,
    in_r,
    process,
    race,
    regression,
    row,
    script,
    slopes,
)
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import leastwise as lw


def with_levels(rows, levels):
    x, y = regression(rows, 5)
    codes = np.random.default_rng(1).integers(levels, size=rows)
    frame = pd.DataFrame(x).add_prefix("x").assign(g=codes, y=y + np.sin(codes))
    return frame.astype({"g": "category"})


def nested():
    frame = with_levels(1_000_000, 1200)
    both = frame.assign(region=(frame.g.astype(int) // 50).astype("category"))
    times, _ = race(partial(lw.fit, both, "y"), partial(lw.fit, frame, "y"), repeats=3)
    row(
        "1,200 levels nested in 24, 1,000,000 rows",
        times[0],
        "the 1,200 alone",
        times[1],
    )


def clusters():
    import statsmodels.api as sm

    x, y = regression(1_000_000, 5)
    groups = np.random.default_rng(1).permutation(1_000_000) // 2

    def peer():
        return (
            sm.OLS(y, sm.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
        )

    times, (ours, errors) = race(partial(lw.fit, x, y, cluster=groups), peer, repeats=3)
    assert_allclose(list(ours.stderr.values()), errors, rtol=1e-8)
    row("500,000 clusters in 1,000,000 x 5", times[0], "statsmodels", times[1])


def folds():
    x, y = regression(100_000, 20)
    times, _ = race(*(partial(lw.fit, x, y, cv=count) for count in (1000, 100)), repeats=2)
    row("1,000 folds, 100,000 x 20", times[0], "100 folds", times[1])


def saving():
    frame = with_levels(200_000, 2000)
    model, path = lw.fit(frame, "y"), FOLDER / "levels.json"
    FOLDER.mkdir(exist_ok=True)
    times, _ = race(
        lambda: (model.save(path), lw.load(path)), partial(lw.fit, frame, "y"), repeats=3
    )
    work = f"Saving and loading 2,000 levels, {path.stat().st_size / 1e6:.0f} MB"
    row(work, times[0], "fitting them, 200,000 rows", times[1])


def small_lasso():
    command = [*COMMAND, "fit", csv_file(500, 13), "-y", "y"]

    times, _ = race(partial(process, *command, "--penalty", "lasso"), partial(process, *command))
    row("A lasso on the command line, 500 x 13", times[0], "a plain fit", times[1])


def two_classes(rows):
    x, eta = regression(rows, 50, correlation=0.3, used=10)
    return x, (np.random.default_rng(1).random(rows) < expit(eta / 4)) * 1.0


def logistic_lasso():
    options = {"family": "logistic", "penalty": "lasso"}
    x, y = two_classes(100_000)
    [ours], _ = race(partial(lw.fit, x, y, **options), repeats=2)
    setup = "library(glmnet); x <- as.matrix(d[-51])"
    if seconds := in_r(setup, "cv.glmnet(x, d$y, family = 'binomial')", as_frame(x, y)):
        row("Logistic lasso, 10 folds, 100,000 x 50", ours, "R's cv.glmnet", seconds)
    x, y = two_classes(470_000)
    frame, path = as_frame(x.round(5), y), FOLDER / "classes.csv"
    if not path.exists():
        frame.to_csv(path, index=False)
    times, _ = race(*(partial(lw.fit, data, **options) for data in (path, frame)), repeats=1)
    work = f"The same from a CSV of {path.stat().st_size / 1e6:.0f} MB"
    row(work, times[0], "in memory", times[1])


def sparse_ridge():
    from sklearn.linear_model import LogisticRegression, Ridge

    rng = np.random.default_rng(0)
    x = sparse.random_array((2900, 20_000), density=0.005, format="csr", rng=rng)
    y = x @ rng.normal(size=20_000) + rng.normal(size=2900)
    options = {"penalty": "ridge", "alpha": 1 / 2900, "standardize": False}
    for family, target, peer in (
        ("linear", y, Ridge(1.0, tol=1e-12)),
        ("logistic", y > 0, LogisticRegression(solver="newton-cg", tol=1e-12, max_iter=1000)),
    ):
        ours = partial(lw.fit, x, target, family=family, **options)
        times, (model, _) = race(ours, partial(peer.fit, x, target))
        assert_allclose(slopes(model), peer.coef_.ravel(), atol=1e-7)
        work = f"{family.title()} ridge, sparse 2,900 x 20,000"
        row(work, times[0], type(peer).__name__, times[1])


def row_group():
    x, y = regression(4_000_000, 20)
    FOLDER.mkdir(exist_ok=True)
    if not (path := FOLDER / "one-group.parquet").exists():
        pd.DataFrame(x).add_prefix("x").assign(y=y).to_parquet(path, row_group_size=len(y))
    times, _ = race(*(partial(lw.fit, path, threads=count) for count in (2, 1)), repeats=3)
    row("Parquet of one row group, two threads", times[0], "one thread", times[1])


def of_fifty_classes(rows):
    path = FOLDER / f"fifty-classes-{rows}.csv"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        x = rng.normal(size=(rows, 2))
        scores = x @ rng.normal(size=(2, 50)) / 2 + rng.gumbel(size=(rows, 50))
        as_frame(x.round(5), scores.argmax(axis=1)).to_csv(path, index=False)
    return path


def many_classes():
    model = FOLDER / "fifty-classes.json"
    fit = ["fit", "--family", "multinomial"]
    for work, command in {
        "Fitting": [*fit, "-o", model],
        "Fitting, with robust errors,": [*fit, "--se", "hc1"],
        "A ridge of": [*fit, "--penalty", "ridge", "--alpha", "0.01"],
        "A report on": [*fit, "--report", FOLDER / "fifty-classes.html"],
        "Explaining": ["explain", model],
        "Evaluating": ["evaluate", model],
        "Predicting": ["predict", "-o", FOLDER / "fifty-chances.csv", model],
    }.items():
        peaks = [process(*COMMAND, *command, of_fifty_classes(n))[1] for n in (800_000, 200_000)]
        row(f"{work} 50 classes, 800,000 x 2", peaks[0], "200,000 rows", peaks[1], "MB")


def long_lags():
    frame = as_frame(*regression(300_000, 5)).assign(t=np.arange(300_000))
    fit = partial(lw.fit, frame, "y", se="hac", time="t")
    times, _ = race(*(partial(fit, lags=lags) for lags in (10_000, 10)), repeats=3)
    row("HAC errors, 300,000 periods and 10,000 lags", times[0], "10 lags", times[1])


_REFUSED = """
import sys
from leastwise.cli.main import run
assert run(sys.argv[1:]) == 1
"""


def refusals():
    path = csv_file(300_000, 3, levels=3000)
    plain = partial(process, *COMMAND, "fit", path, "--formula", "y ~ x0 + x1 + x2")
    for formula, *options in (
        ["y ~ spline(x0, 100) * spline(x1, 100) * spline(x2, 100)"],
        ["y ~ spline(x0, 100):spline(x1, 100)"],
        ["y ~ g:poly(x0, 30):poly(x1, 30)"],
        ["y ~ g:poly(x0, 30)", "--se", "hc1"],
        ["y ~ g", "--cv", "100"],
        ["y ~ x0", "--family", "multinomial", "--penalty", "ridge"],
    ):
        refused = partial(script, _REFUSED, "fit", path, "--formula", formula, *options)
        times, ((_, peak), (_, plain_peak)) = race(refused, plain, repeats=2)
        work = f"Refusing `{' '.join([formula, *options])}`"
        row(work, times[0], "a plain fit", times[1])
        row(work, peak, "a plain fit", plain_peak, "MB")
