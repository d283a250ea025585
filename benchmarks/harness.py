"""Timing, and the data that the benchmarks share."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

COMMAND = [sys.executable, "-m", "leastwise"]
FOLDER = Path(tempfile.gettempdir()) / "leastwise-benchmarks"
# A child starts with its parent's peak memory, so a small process of its own launches it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def race(*jobs, repeats=5):
    """Each job's best time and last result. They take turns, so that noise hits them alike.

    BLAS has every core in one turn and a single core in the next, since either may suit a peer.
    """
    times, results = [np.inf] * len(jobs), [None] * len(jobs)
    for turn in range(repeats + repeats % 2):
        with threadpool_limits(1 if turn % 2 else None, "blas"):
            for at, job in enumerate(jobs):
                if turn > 1 and times[at] > 10:
                    continue
                time.sleep(0.15)  # lets the last job's BLAS threads stop spinning
                start = time.perf_counter()
                results[at] = job()
                times[at] = min(times[at], time.perf_counter() - start)
    return times, results


def process(*command):
    """Runs a whole process; returns its output, and its peak memory in MB."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout, int(done.stderr.split()[-1]) / (1e6 if sys.platform == "darwin" else 1e3)


def script(code, *arguments):
    return process(sys.executable, "-c", code, *arguments)


def in_r(setup, timed, table):
    """R's best time for `timed`, where `d` is the table; None without R. `setup` is not timed."""
    if not shutil.which("Rscript"):
        return None
    code = f"""d <- as.data.frame(matrix(readBin(commandArgs(TRUE), "double", {table.size}),
    ncol = {table.shape[1]}, byrow = TRUE)); names(d) <- c({str(list(table.columns))[1:-1]})
    {setup}; once <- function() system.time({{ {timed} }})[["elapsed"]]
    first <- once(); cat(if (first > 10) first else min(first, once(), once()))"""
    with tempfile.TemporaryDirectory() as folder:
        np.ascontiguousarray(table, float).tofile(path := Path(folder, "table"))
        Path(folder, "code.R").write_text(code)
        command = ["Rscript", Path(folder, "code.R"), path]
        runs = (  # with BLAS on every core, and on one
            subprocess.run(command, env=os.environ | more, capture_output=True, check=True)
            for more in ({}, {"OPENBLAS_NUM_THREADS": "1"})
        )
        return min(float(each.stdout.split()[-1]) for each in runs)


def as_frame(x, y):
    import pandas as pd

    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def row(work, ours, other_name, other, unit="s"):
    times = _times(ours, other, ("faster", "slower") if unit == "s" else ("less", "more"))
    if unit == "s" and max(ours, other) < 0.01:
        ours, other, unit = 1000 * ours, 1000 * other, "ms"
    figures = [f"{value:.{3 if value < 1000 else 5}g} {unit}" for value in (ours, other)]
    print(f"| {work} | {figures[0]} | {other_name} | {figures[1]} | {times} |", flush=True)


def against_fastest(work, ours, peers):
    """A row against the peer with the least time, which names the others that were timed."""
    fastest, *others = sorted(peers, key=peers.get)
    slower = f" (then {', '.join(others)})" if others else ""
    row(work, ours, fastest + slower, peers[fastest])


def ratio(work, ours, other_name, other):
    """A row for a job whose time stands in another row, so that only its ratio is given."""
    print(
        f"| {work} | | {other_name} | | {_times(ours, other, ('faster', 'slower'))} |", flush=True
    )


def _times(ours, other, words):
    return f"{max(other / ours, ours / other):.2f}x {words[int(ours > other)]}"


def slopes(model):
    return np.array(list(model.coef.values())[1:])


def regression(rows, width, correlation=0.0, used=None):
    """Columns with means of their own, so that no solver can skip centring."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, width))
    if correlation:
        x += np.sqrt(correlation / (1 - correlation)) * rng.standard_normal((rows, 1))
    coef = rng.standard_normal(width) * (np.arange(width) < (used or width))
    y = x @ coef + rng.standard_normal(rows) * (3 if used else 1)
    x += rng.uniform(-3, 3, width)
    return x, y


@cache
def csv_file(rows, width=20, levels=0):
    """Written once, and kept for later runs."""
    import pyarrow as pa
    import pyarrow.csv

    path = FOLDER / f"{rows}x{width}-{levels}.csv"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        x, y = regression(rows, width)
        columns = {f"x{at}": x[:, at].round(5) for at in range(width)}
        if levels:
            codes = np.random.default_rng(1).integers(levels, size=rows)
            columns["g"] = pa.array([f"level, {code}" for code in range(levels)]).take(codes)
            y += np.sin(codes)
        pa.csv.write_csv(pa.table(columns | {"y": y.round(5)}), path.with_suffix(".part"))
        os.replace(path.with_suffix(".part"), path)
    return path
