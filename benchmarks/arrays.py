"""Least squares in memory: against the fastest peer, and against the machine's own limits."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import against_fastest, race, ratio, regression, row, slopes
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import leastwise as lw

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
FIT = partial(lw.fit, se="classical")


def peers():
    import polars as pl
    import polars_ds
    from sklearn.linear_model import Ridge

    for rows, width in ((2_000_000, 13), (1_000_000, 100), (100_000, 1000)):
        x, y = regression(rows, width)
        ridge = Ridge(alpha=1e-10, solver="cholesky")
        frame = pl.from_numpy(np.asfortranarray(x)).with_columns(y=y).rechunk()
        lin_reg = polars_ds.lin_reg(
            *frame.columns[:-1], target="y", add_bias=True, singular_x_tol=0.0
        )
        jobs = partial(FIT, x, y), partial(ridge.fit, x, y), partial(frame.select, lin_reg)
        times, (ours, peer, coef) = race(*jobs)
        assert_allclose(slopes(ours), peer.coef_, atol=1e-9)
        assert_allclose(slopes(ours), coef.item().to_numpy()[:-1], atol=1e-7)
        work = f"OLS, {rows:,} x {width:,}"
        against_fastest(work, times[0], {"Ridge": times[1], "polars-ds": times[2]})


def on_every_core(work, pieces):
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, pieces))


def limits():
    x, y = regression(1_000_000, 100)
    tile = x[:2000].copy()  # stays in cache, so this is the arithmetic alone

    def syrk(_):
        for _ in range(25):
            tile.T @ tile

    fortran, single = np.asfortranarray(x), x.astype(np.float32)
    hard = x.copy()
    hard[:, 1] = hard[:, 0] + 1e-6 * hard[:, 1]
    times, _ = race(
        partial(FIT, x, y),
        partial(on_every_core, syrk, range(20)),
        partial(on_every_core, lambda block: block @ np.ones(100), np.split(x, 20)),
        partial(FIT, fortran, y),
        partial(FIT, single, y),
        partial(FIT, x, y, threads=2),
        partial(FIT, x, y, threads=1),
        repeats=7,
    )
    ours, work = times[0], "OLS, 1,000,000 x 100"
    ratio(work, ours, f"bare syrk, {10.1 / times[1]:.0f} GFLOP/s", times[1])
    ratio(work, ours, f"reading memory, {0.8 / times[2]:.0f} GB/s", times[2])
    ratio("The same, Fortran order", times[3], "C order", ours)
    ratio("The same, float32", times[4], "float64", ours)
    ratio("The same, two threads", times[5], "one thread", times[6])
    [precise], _ = race(partial(FIT, hard, y), repeats=2)
    ratio("The same, condition 1e6", precise, "condition 1", ours)
    x, y = regression(8_000_000, 13)
    times, _ = race(partial(FIT, x, y), partial(on_every_core, np.sum, np.split(x, 20)))
    ratio("OLS, 8,000,000 x 13", times[0], f"reading memory, {0.832 / times[1]:.0f} GB/s", times[1])


def threads():
    x, y = regression(4_000_000, 100)
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= CORES]
    times, models = race(*(partial(FIT, x, y, threads=count) for count in counts), repeats=3)
    assert all(model.coef == models[0].coef for model in models)
    for count, seconds in zip(counts[1:], times[1:], strict=True):
        row(f"OLS, 4,000,000 x 100, {count} threads", seconds, "one thread", times[0])
