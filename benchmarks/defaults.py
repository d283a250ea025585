"""What it costs to leave the choices open, against naming each of them."""

from functools import partial

import numpy as np
import polars as pl
from harness import FOLDER, csv_file, race, regression, row

import leastwise as lw

NAMED = {"se": "classical", "family": "linear", "missing": "drop"}


def against_named(work, kind, *data):
    times, (chosen, _) = race(partial(lw.fit, *data), partial(lw.fit, *data, **NAMED), repeats=9)
    found = chosen.to_dict()["standard_errors"]["kind"]
    assert found.startswith(kind), found
    row(f"{work}: {found} errors", times[0], "every choice named", times[1])


def cost():
    x, y = regression(1_000_000, 20)
    rng = np.random.default_rng(1)
    noise = rng.normal(size=len(y))
    fitted = x @ np.linalg.lstsq(x, y, rcond=None)[0]
    serial = np.convolve(noise, np.ones(10), "same") * fitted.std() / 3
    uneven = noise * np.abs(x[:, 0] - x[:, 0].mean()) * fitted.std()
    against_named("CSV, 1,000,000 x 21, clean", "classical", csv_file(1_000_000), "y")
    against_named("Array, 1,000,000 x 20, clean", "classical", x, y)
    for name, kind, errors in (("uneven spread", "hc", uneven), ("serial", "hac", serial)):
        path = FOLDER / f"{name}.csv"
        pl.from_numpy(x).with_columns(y=fitted + errors).write_csv(path, float_precision=6)
        against_named(f"CSV, 1,000,000 x 21, {name}", kind, path, "y")
        against_named(f"Array, 1,000,000 x 20, {name}", kind, x, fitted + errors)
        path.unlink()
    against_named("Array, 100 x 3, clean", "classical", *regression(100, 3))
