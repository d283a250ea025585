"""A fit for each group, window or target."""

import numpy as np
import polars as pl
import polars_ds as pds
from harness import COMMAND, FOLDER, csv_file, process, race, ratio, regression, row
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import leastwise as lw
from leastwise import estimators

ROWS = 1_000_000
NAMES = [f"x{at}" for at in range(5)]


def frame(**more):
    x, y = regression(ROWS, len(NAMES))
    return pl.DataFrame({**dict(zip(NAMES, x.T.copy(), strict=True)), "y": y, **more})


def each(data, target="y", **options):
    """A job that fits, and reads the coefficients and their errors."""

    def job():
        models = lw.fit_each(data, target, **{"se": "classical", **options})
        return models.coef, models.stderr

    return job


def groups():
    codes = np.random.default_rng(1).permutation(ROWS) % 100_000
    table, finer = frame(g=codes % 10_000), frame(g=codes)
    report = pds.lin_reg_report(*NAMES, target="y", add_bias=True)
    jobs = each(table, by="g"), lambda: table.group_by("g").agg(report), each(finer, by="g")
    times, ((coef, stderr), theirs, _) = race(*jobs, repeats=4)
    first = pl.DataFrame(theirs.sort("g").row(0)[1])
    assert_allclose(np.roll([coef[0], stderr[0]], -1, 1), first[["beta", "std_err"]].to_numpy().T)
    row("10,000 groups in 1,000,000 x 5", times[0], "polars-ds's report", times[1])
    ratio("100,000 groups in the same rows", times[2], "10,000 groups", times[0])
    some = table.filter(pl.col("g") < 1000)
    times, _ = race(each(some, by="g", se="auto"), each(some, by="g"), repeats=2)
    row(
        "1,000 groups of 100 rows, each choosing its errors", times[0], "classical errors", times[1]
    )


def windows():
    table = frame()
    rolling = pds.rolling_lin_reg(*NAMES, target="y", window_size=250, add_bias=True)
    jobs = each(table, window=250), lambda: table.select(rolling)
    times, ((coef, _), theirs) = race(*jobs, repeats=4)
    assert_allclose(np.roll(coef[-1], -1), theirs.row(-1)[0]["coeffs"], rtol=1e-6)
    row("Windows of 250 over 1,000,000 x 5", times[0], "polars-ds, without errors", times[1])
    # These have a race of their own, since the job that follows Polars' is slowed by it.
    times, _ = race(each(table, window=2500), each(table, window=250), repeats=8)
    ratio("Windows of 2,500", times[0], "windows of 250", times[1])


def targets():
    rng = np.random.default_rng(1)
    x = regression(20_000, 50)[0]
    y = x @ rng.normal(size=(50, 200)) + rng.normal(size=(20_000, 200))
    peer = Ridge(1e-9, solver="cholesky")
    jobs = each(x, y), lambda: estimators.Ridge(1e-9).fit(x, y), lambda: peer.fit(x, y)
    times, ((coef, _), ours, theirs) = race(*jobs, repeats=12)
    assert_allclose([coef[:, 1:], ours.coef_], [theirs.coef_] * 2, atol=1e-9)
    row("200 targets, 20,000 x 50", times[0], "Ridge, cholesky", times[2])
    ratio("The same, by our Ridge", times[1], "Ridge, cholesky", times[2])


def memory():
    peaks = [
        process(
            *(*COMMAND, "fit", csv_file(rows, 5, 1000), "-y", "y", "--by", "g"),
            *("--se", "classical", "--table", FOLDER / "groups.parquet"),
        )[1]
        for rows in (10 * ROWS, ROWS)
    ]
    row(
        "Peak memory, 1,000 groups in a CSV of 10,000,000 x 5",
        peaks[0],
        "1,000,000 rows",
        peaks[1],
        "MB",
    )
