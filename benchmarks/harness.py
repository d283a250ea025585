"""Timing, and the data that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

COMMAND = [sys.executable, "-m", "leastwise"]
FOLDER = Path(tempfile.gettempdir()) / "leastwise-benchmarks"
# A child starts with its parent's peak memory, so a small process of its own launches it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def race(*jobs, repeats=5):
    """Each job's best time and last result. They take turns, so that noise hits them alike."""
    times, results = [np.inf] * len(jobs), [None] * len(jobs)
    for turn in range(repeats):
        for at, job in enumerate(jobs):
            if turn and times[at] > 10:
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


def row(work, ours, other_name, other, target="", unit="s"):
    """A target is 'Nx faster', or 'within Nx'."""
    verdict = ""
    ratio = other / ours
    shown = f"{ratio:.2f}x faster" if ratio >= 1 else f"{1 / ratio:.2f}x slower"
    if target.startswith("within"):
        shown = f"{1 / ratio:.2f}x"
        verdict = "met" if 1 / ratio <= float(target.split()[1][:-1]) else "missed"
    elif target:
        verdict = "met" if ratio >= float(target.split("x")[0]) else "missed"
    goal = f"{target}: {verdict}" if target else ""
    print(f"| {work} | {ours:.3g} {unit} | {other_name} | {other:.3g} {unit} | {shown} | {goal} |")
    sys.stdout.flush()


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
