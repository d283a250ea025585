"""Interrupts, full disks, changing files, threads, and input past the limits."""

import os
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from oracles import COMMAND, HOUSES, conditioned, mixed_frame
from processes import wait_until_open
from writers import WRITERS

import leastwise as lw
from leastwise import limits
from leastwise.design.spec.making import make_spec
from leastwise.design.spec.options import Options
from leastwise.passes.execution.runner import Monitor
from leastwise.passes.execution.running import running
from leastwise.pipeline.fit import fit_table
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.table import ReadOptions

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def limited(name, size, *arguments, first=""):
    """Runs a command under a resource limit, and a cap on time."""
    code = f"import resource as r; r.setrlimit(r.{name}, ({size},) * 2)\n{first}\n"
    code += "from leastwise.cli.main import main; main()"
    return subprocess.run(
        [sys.executable, "-B", "-c", code, *arguments], capture_output=True, text=True, timeout=120
    )


@pytest.fixture
def model(tmp_path):
    lw.fit(HOUSES).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@linux_only
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_leaves_the_old_file_whole(number, model, tmp_path):
    before = model.read_bytes()
    endless = ["--solver", "gd", "--tol", "0", "--max-iter", "99999999"]
    child = subprocess.Popen(
        [*COMMAND, "fit", HOUSES, *endless, "-o", model], stderr=subprocess.PIPE
    )
    wait_until_open(child, tmp_path)
    time.sleep(0.5)
    child.send_signal(getattr(signal, number))
    assert child.communicate(timeout=60)[1] == b""
    assert model.read_bytes() == before
    assert os.listdir(tmp_path) == ["model.json"]
    if number != "SIGKILL":
        assert child.returncode == 128 + getattr(signal, number)


@linux_only
@pytest.mark.parametrize("command", ["fit", "predict"])
def test_a_full_disk_leaves_the_old_file_whole(command, model, write, tmp_path):
    old = write("old", "out")
    done = limited(
        "RLIMIT_FSIZE", 500, command, *[model] * (command == "predict"), HOUSES, "-o", old
    )
    assert done.returncode == 1 and done.stderr.startswith(f"error: Cannot write {old}")
    assert old.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["model.json", "out"]


SPILLING = "from leastwise.passes.execution import cache; cache.MEMORY_BYTES = 0"


@linux_only
def test_a_disk_that_fills_under_the_block_cache_only_costs_time(cli):
    arguments = ["fit", HOUSES, "--se", "hc3", "--cv", "3", "--json"]
    assert limited("RLIMIT_FSIZE", 500, *arguments, first=SPILLING).stdout == cli(*arguments).out


@linux_only
def test_a_hard_kill_leaves_no_block_behind(tmp_path):
    die = "cache.Pickled.load = lambda stored: __import__('os').abort()"
    folder = f"import tempfile; tempfile.tempdir = {str(tmp_path)!r}"
    first = f"{SPILLING}; {folder}; {die}"
    assert limited("RLIMIT_CORE", 0, "fit", HOUSES, "--se", "hc3", first=first).returncode < 0
    assert os.listdir(tmp_path) == []


@linux_only
@pytest.mark.parametrize("kind", ["gzip", "zip", "Feather", "JSON"])
def test_no_room_to_unpack_is_an_error_or_no_matter(kind, rng, tmp_path, cli):
    WRITERS[kind](mixed_frame(rng), path := tmp_path / "table")
    done = limited("RLIMIT_FSIZE", 500, "fit", path, "--json")
    assert (
        done.stdout and done.stdout == cli("fit", path, "--json").out
    ) or "TMPDIR" in done.stderr


@linux_only
@pytest.mark.parametrize("output", ["model.json", "scored.xlsx", "scored.parquet"])
def test_a_full_disk_in_update_or_in_a_typed_output(output, tmp_path):
    lw.fit(HOUSES, updatable=True).save(model := tmp_path / "model.json")
    before, command = model.read_bytes(), "update" if output == "model.json" else "predict"
    done = limited("RLIMIT_FSIZE", 500, command, model, HOUSES, "-o", tmp_path / output)
    assert (
        done.returncode == 1
        and done.stderr.startswith("error: ")
        and "Traceback" not in done.stderr
    )
    assert model.read_bytes() == before and os.listdir(tmp_path) == ["model.json"]


def test_a_closed_pipe_is_quiet(model, write):
    header, rows = HOUSES.read_text().split("\n", 1)
    command = [*COMMAND, "predict", model, write(header + "\n" + rows * 300)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().startswith(b"area,")
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_a_file_that_changes_between_passes(write):
    path = write(HOUSES.read_text())

    class Meddler(Monitor):
        def passing(self, label, done, total):
            path.write_text(HOUSES.read_text()[:2000])

    with (
        running(monitor=Meddler()) as runner,
        FileTable([str(path)], ReadOptions()) as table,
        pytest.raises(lw.DataError, match="changed while it was being read"),
    ):
        fit_table(table, make_spec(Options(se="hc1")), runner)


def test_fits_from_several_threads(rng):
    problems = [conditioned(rng, 70_000, 8, 10.0**power) for power in range(6)]
    with threadpoolctl.threadpool_limits(2):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(lambda xy: lw.fit(*xy, cv=3).to_dict(), problems))
        assert threadpoolctl.threadpool_info() == before
    assert together == [lw.fit(*xy, cv=3, threads=1).to_dict() for xy in problems]


@linux_only
@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (lambda: "x,y\n" + "1" * 40_000_000 + ",2\n", [], "bytes in one row"),
        (lambda: "x,y\n" + "1,2\n" * 200_000 + "1" * 40_000_000 + ",2\n", [], "bytes in one row"),
        (
            lambda: "g,y\n" + "".join(f"id{i},1\n" for i in range(150_000)),
            ["-x", "g"],
            "levels in one category",
        ),
        (
            lambda: "a,b,y\n" + "".join(f"a{i},b{i},1\n" for i in range(3000)),
            ["--formula", "y ~ a:b"],
            "2,000,000 terms",
        ),
        (
            lambda: "g,y\n" + "".join(f"a{i},1\n" for i in range(6000)),
            ["-x", "g", "--se", "hc1"],
            "5,000 terms",
        ),
        (
            lambda: ",".join(f"c{i}" for i in range(40)) + ("\n1" + ",7" * 39) * 3,
            ["--formula", "c0 ~ " + "*".join(f"c{i}" for i in range(1, 40))],
            "terms in a formula",
        ),
        (
            lambda: ",".join(f"c{i}" for i in range(40)) + ("\n1" + ",7" * 39) * 3,
            ["--formula", f"c0 ~ ({'+'.join(f'c{i}' for i in range(1, 40))})^20"],
            "terms in a formula",
        ),
        (lambda: "x,y\n1,2\n2,3\n", ["--formula", "y ~ spline(x, 10000000)"], "degrees of freedom"),
        (
            lambda: "g,h,y\n" + "".join(f"a{i // 4},{i % 2},{i % 7}\n" for i in range(6000)),
            ["--formula", "y ~ g | h"],
            "terms beside absorbed or random effects",
        ),
        (
            lambda: "x,y\n" + "".join(f"{i},c{i // 2}\n" for i in range(6000)),
            ["--family", "multinomial"],
            "classes",
        ),
        (lambda: '{"x": 1, "y": "' + "a" * 40_000_000 + '"}\n', [], "bytes in one row"),
    ],
    ids=[
        "first row",
        "later row",
        "levels",
        "terms",
        "summary",
        "formula",
        "crossing",
        "spline",
        "effects",
        "classes",
        "JSON",
    ],
)
def test_limits_hold_under_a_cap_on_memory(content, options, words, write):
    done = limited("RLIMIT_DATA", 3 << 30, "fit", write(content()), "--threads", "2", *options)
    assert done.returncode == 1 and "past the limit" in done.stderr and words in done.stderr


@pytest.mark.parametrize(
    "text", ["(" * 5000 + "area" + ")" * 5000, "-" * 5000 + "area", "!" * 5000]
)
def test_deep_conditions_and_hypotheses(text):
    for attempt in (lambda: lw.fit(HOUSES, where=f"{text} > 1"), lambda: lw.fit(HOUSES).test(text)):
        with pytest.raises(lw.LeastwiseError):
            attempt()


def test_oversized_workbooks_and_models(model, tmp_path, monkeypatch):
    for name in ("WORKBOOK_BYTES", "MODEL_BYTES"):
        monkeypatch.setattr(limits, name, limits.Limit(1000, "bytes"))
    with zipfile.ZipFile(path := tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/workbook.xml", " " * 100_000)
    for attempt in (lambda: lw.fit(path), lambda: lw.load(model)):
        with pytest.raises(lw.DataError, match="limit of 1,000 bytes"):
            attempt()


def test_a_blas_that_loads_late_is_held_too():
    code = """
import leastwise as lw, threadpoolctl
from leastwise.numerics.blas import one_blas_thread
lw.fit([1, 2, 4], [1, 2, 3])
import scipy.linalg
with threadpoolctl.threadpool_limits(2), one_blas_thread():
    print({each["num_threads"] for each in threadpoolctl.threadpool_info()})
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"{1}\n"
