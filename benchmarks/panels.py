"""Absorbed effects against fixest and pyfixest, with all our checks."""

from functools import partial

import numpy as np
import pandas as pd
import pyfixest
from harness import COMMAND, FOLDER, in_r, process, race, row
from numpy.testing import assert_allclose

import leastwise as lw

FORMULA = f"y ~ {' + '.join(f'x{at}' for at in range(10))} | worker + firm + year"


def panel(design, rows=1_000_000):
    """Each worker has ten years. Firms are drawn at random, form a ring, or are rarely changed."""
    rng, place = np.random.default_rng(0), np.arange(rows)
    firm = rng.integers(rows // 230, size=rows) if design == "simple" else place % (rows // 230)
    if design == "few movers":
        spell = np.cumsum((place % 10 == 0) | (rng.random(rows) < 0.06))
        firm = rng.integers(30_000, size=spell[-1] + 1)[spell]
    ids = {"worker": place // 10, "firm": firm, "year": place % 10}
    x = rng.standard_normal((rows, 10))
    y = x @ rng.standard_normal(10) + rng.standard_normal(rows)
    y += sum(rng.standard_normal(each.max() + 1)[each] for each in ids.values())
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **ids)


def _against_fixest(work, frame, family, call):
    fit = partial(lw.fit, frame, formula=FORMULA, family=family)
    times, _ = race(partial(fit, se="classical"), partial(fit, cluster="worker"))
    setup = "library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE); "
    setup += "for (id in c('worker', 'firm', 'year')) d[[id]] <- as.integer(d[[id]])"
    kinds = (work, "vcov = 'iid'"), ("The same, clustered", "cluster = ~worker")
    for ours, (label, errors) in zip(times, kinds, strict=True):
        if theirs := in_r(setup, f"se({call}({FORMULA}, d, {errors}))", frame):
            row(label, ours, f"fixest's {call}", theirs)


def simple():
    frame = panel("simple")
    _against_fixest("Three effects, 1,000,000 x 10", frame, "linear", "feols")
    frame["y"] = np.random.default_rng(1).poisson(np.exp(frame.y / 10 + 0.5))
    _against_fixest("Three effects, Poisson", frame, "poisson", "fepois")


def difficult():
    for design in ("ring", "few movers"):
        frame, settings = panel(design), {"demeaner": pyfixest.LsmrDemeaner()}
        (ours, theirs), (model, peer) = race(
            partial(lw.fit, frame, formula=FORMULA, cluster="worker"),
            partial(pyfixest.feols, FORMULA, frame, {"CRV1": "worker"}, **settings),
            repeats=3,
        )
        assert_allclose(list(model.coef.values()), peer.coef(), rtol=1e-5)
        row(f"Three effects, 1,000,000 x 10, {design}", ours, "pyfixest, LSMR", theirs)


def memory():
    if not (path := FOLDER / "panel.parquet").exists():
        FOLDER.mkdir(exist_ok=True)
        panel("simple", 10_000_000).to_parquet(path, row_group_size=250_000)
    _, peak = process(*COMMAND, "fit", path, "--formula", FORMULA, "--cluster", "worker")
    size = path.stat().st_size / 1e6
    row(
        "Peak memory, three effects, 10,000,000 rows",
        peak,
        "the Parquet file's size",
        size,
        unit="MB",
    )
