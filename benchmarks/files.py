"""Whole processes on CSV files: time and peak memory."""

import json
from functools import partial

import numpy as np
from arrays import CORES, on_every_core
from harness import COMMAND, FOLDER, against_fastest, csv_file, process, race, ratio, row, script
from numpy.testing import assert_allclose

import leastwise as lw

POLARS_FIT = """
import json, sys, polars as pl, polars_ols
frame = pl.read_csv(sys.argv[1])
fit = pl.col("y").least_squares.ols(
    *frame.columns[:-1], add_intercept=True, mode="coefficients", solve_method="chol"
)
print(json.dumps(list(frame.select(fit).item().values())[:-1]))
"""
POLARS_DS_FIT = """
import json, sys, polars as pl, polars_ds
frame = pl.read_csv(sys.argv[1])
fit = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True, singular_x_tol=0.0)
print(json.dumps(frame.select(fit).item().to_list()[:-1]))
"""
STATSMODELS_FIT = """
import json, sys, pandas as pd, statsmodels.api as sm
frame = pd.read_csv(sys.argv[1])
fit = sm.OLS(frame.pop("y"), sm.add_constant(frame)).fit()
fit.summary()
print(json.dumps(list(fit.params)[1:]))
"""
POLARS_PREDICT = """
import json, sys, polars as pl
first, *terms = json.load(open(sys.argv[1]))["result"]["terms"]
value = first["coef"] + pl.sum_horizontal(pl.col(t["name"]).cast(float) * t["coef"] for t in terms)
frame = pl.scan_csv(sys.argv[2], infer_schema=False)
frame.with_columns(prediction=value, prediction_status=pl.lit("ok")).sink_csv(sys.argv[3])
"""


def fit(path, *options):
    return partial(process, *COMMAND, "fit", path, "-y", "y", "--json", *options)


def against(work, path, peers):
    """The peak memory of the plainest command, after a row for its time against these scripts."""
    command = partial(process, *COMMAND, "fit", path, "-y", "y")
    jobs = (partial(script, code, path) for code in peers.values())
    times, (ours, *others) = race(command, *jobs, repeats=3)
    found = [term["coef"] for term in json.loads(fit(path)()[0])["terms"][1:]]
    for output, _ in others:
        assert_allclose(found, json.loads(output), atol=1e-8)
    against_fastest(work, times[0], dict(zip(peers, times[1:], strict=True)))
    return ours[1]


def peers():
    scripts = {"Polars + polars-ols": POLARS_FIT, "Polars + polars-ds": POLARS_DS_FIT}
    memory = against("CSV, 5,000,000 x 21", csv_file(5_000_000), scripts)
    row(
        "Its peak memory",
        memory,
        "the file's size",
        csv_file(5_000_000).stat().st_size / 1e6,
        unit="MB",
    )
    against("CSV, 500 x 14", csv_file(500, 13), scripts | {"pandas + statsmodels": STATSMODELS_FIT})


def parse_alone(path):
    import pyarrow as pa
    import pyarrow.csv

    with path.open("rb") as file:
        names = file.readline().decode().strip().replace('"', "").split(",")
        cuts = [file.tell()]
        while file.seek(2 << 20, 1) and file.readline():
            cuts.append(file.tell())
    reading = pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=4 << 20)
    types = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()))

    def parse(span):
        with path.open("rb") as file:
            file.seek(span[0])
            data = pa.py_buffer(file.read(span[1] - span[0]))
        return pa.csv.read_csv(data, reading, convert_options=types).num_rows

    return sum(on_every_core(parse, zip(cuts, [*cuts[1:], path.stat().st_size], strict=True)))


def limits():
    path, quoted = csv_file(5_000_000), csv_file(1_000_000, 20, 5)
    times, (_, rows) = race(partial(lw.fit, path, "y"), partial(parse_alone, path), repeats=3)
    assert rows == 5_000_000
    speed = path.stat().st_size / times[1] / 1e6
    ratio(
        "CSV, 5,000,000 x 21, in process",
        times[0],
        f"parsing alone, {speed:.0f} MB/s",
        times[1],
    )
    for work, file in (("The same", path), ("CSV with quoted text", quoted)):
        times, _ = race(*(partial(lw.fit, file, "y", threads=count) for count in (2, 1)), repeats=3)
        ratio(f"{work}, two threads", times[0], "one thread", times[1])


def threads():
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= CORES]
    jobs = [partial(lw.fit, csv_file(5_000_000), "y", threads=count) for count in counts]
    times, _ = race(*jobs, repeats=2)
    for count, seconds in zip(counts[1:], times[1:], strict=True):
        row(f"CSV, 5,000,000 x 21, {count} threads", seconds, "one thread", times[0])


def predict():
    import polars as pl

    path, model, outputs = (
        csv_file(5_000_000),
        FOLDER / "model.json",
        [FOLDER / "a.csv", FOLDER / "b.csv"],
    )
    fit(path, "-o", model)()
    ours = partial(process, *COMMAND, "predict", model, path, "-o", outputs[0])
    times, _ = race(ours, partial(script, POLARS_PREDICT, model, path, outputs[1]), repeats=3)
    assert_allclose(*(pl.read_csv(out, columns=["prediction"]) for out in outputs), atol=1e-11)
    for output in outputs:
        output.unlink()
    row("predict, 5,000,000 x 21", times[0], "Polars, streaming", times[1])


def growth():
    jobs = [fit(csv_file(rows), "--cv", 5, "--se", "hc1") for rows in (5_000_000, 500_000)]
    times, (large, small, _) = race(*jobs, fit(csv_file(5_000_000)), repeats=2)
    ratio("--cv 5 --se hc1, 5,000,000 rows", times[0], "the plain fit", times[2])
    ratio("The same", times[0], "500,000 rows", times[1])
    row("Its peak memory", large[1], "500,000 rows", small[1], unit="MB")


def categories():
    import pandas as pd
    import pyfixest

    path = csv_file(1_000_000, 20, 1000)
    times, _ = race(fit(path), fit(path, "--drop", "g"), repeats=3)
    ratio("1,000 levels, CSV of 1,000,000 x 22", times[0], "without them", times[1])
    frame = pd.read_csv(path, dtype={"g": "category"})
    names = [f"x{at}" for at in range(20)]
    times, (ours, _, peer) = race(
        partial(lw.fit, frame, "y"),
        partial(lw.fit, frame, "y", drop="g"),
        partial(
            pyfixest.feols, f"y ~ {' + '.join(names)} | g", frame, "iid", lean=True, copy_data=False
        ),
    )
    assert_allclose([ours.coef[name] for name in names], np.array(peer.coef()), atol=1e-7)
    ratio("The same, in memory", times[0], "without them", times[1])
    row("1,000 levels, a frame of 1,000,000 x 22", times[0], "pyfixest", times[2])
