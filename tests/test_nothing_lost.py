"""No command replaces an input, loses an update, or leaves a user's rows or paths behind."""

import gzip
import json
import os
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from processes import wait_until_open
from writers import WRITERS

import leastwise as lw
from leastwise.passes import gather

COMMAND = [sys.executable, "-m", "leastwise"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")


def batch(seed, rows=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(4)
    return pd.DataFrame({"x": x, "y": (2 * x + rng.normal(size=rows)).round(4)})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rows" / "deep").mkdir(parents=True)
    batch(1).to_csv(tmp_path / "rows" / "a.txt", index=False)
    batch(2).to_csv(tmp_path / "rows" / "deep" / "b.txt", index=False)
    lw.fit(batch(3), updatable=True).save(tmp_path / "model.json")
    return tmp_path / "rows"


@pytest.mark.parametrize("way", ["itself", "symbolic link", "hard link", "link in the folder"])
@pytest.mark.parametrize(
    "command", ["fit --report", "fit -o", "compare --report", "predict -o", "update -o"]
)
def test_no_output_replaces_a_table_of_a_folder(command, way, folder, tmp_path, cli):
    table = output = folder / "deep" / "b.txt"
    if way == "link in the folder":
        table = output = table.rename(tmp_path / "elsewhere")
        (folder / "c.txt").symlink_to(table)
    elif way != "itself":
        (os.symlink if way == "symbolic link" else os.link)(table, output := tmp_path / "other")
    before, (name, flag) = table.read_bytes(), command.split()
    model = [tmp_path / "model.json"] if name in ("predict", "update") else []
    done = cli(name, *model, folder, flag, output)
    assert (done.status, table.read_bytes()) == (1, before) and "also an input" in done.err


def test_an_output_beside_the_tables_of_a_folder_is_no_input(folder, cli):
    for _ in range(2):
        assert cli("fit", folder, "--report", folder / "report.html").status == 0


@pytest.mark.parametrize("flag", ["--report", "-o"])
@pytest.mark.parametrize("ending", ["csv", "csv.gz", "dta"])
def test_the_first_file_of_a_pattern_is_not_taken_for_the_output(flag, ending, write, cli):
    first, second = write("kept", f"a.{ending}"), write(batch(1).to_csv(index=False), "b.csv")
    assert cli("fit", flag, first, second).status == 2 and first.read_text() == "kept"


def test_standard_output_is_not_added_to_an_input(folder, tmp_path):
    before = (folder / "a.txt").read_bytes()
    with open(folder / "a.txt", "ab") as output:
        command = [*COMMAND, "predict", tmp_path / "model.json", folder]
        assert subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL).returncode == 1
    assert (folder / "a.txt").read_bytes() == before


def test_python_replaces_no_input(folder, tmp_path):
    table, saved = folder / "a.txt", tmp_path / "model.json"
    before = table.read_bytes(), saved.read_bytes()
    for write in (
        lambda: lw.fit(folder).save(table),
        lambda: lw.fit([table]).report(table),
        lambda: lw.load(saved).report(table, folder),
        lambda: lw.load(saved).update(folder).save(table),
        lambda: lw.load(saved).report(saved),
    ):
        with pytest.raises(lw.DataError, match="also an input"):
            write()
    assert (table.read_bytes(), saved.read_bytes()) == before


def test_updates_at_once_take_turns(tmp_path):
    lw.fit(batch(0), updatable=True).save(model := tmp_path / "model.json")
    children = []
    for seed in range(1, 5):
        batch(seed).to_csv(path := tmp_path / f"{seed}.csv", index=False)
        command = [*COMMAND, "update", model, path, "-o", model]
        children.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    assert [child.wait(120) for child in children] == [0] * 4
    rows = pd.concat(map(batch, range(5)))
    assert lw.load(model).to_dict()["rows"]["used"] == 200
    assert_allclose(list(lw.load(model).coef.values()), np.polyfit(rows.x, rows.y, 1)[::-1])


@linux_only
def test_an_update_that_waits_for_its_rows_adds_them_to_the_latest_model(tmp_path, cli, write):
    lw.fit(batch(0), updatable=True).save(model := tmp_path / "model.json")
    command = [*COMMAND, "update", model, "-", "-o", model]
    slow = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    wait_until_open(slow, tmp_path)
    assert cli("update", model, write(batch(1).to_csv(index=False)), "-o", model).status == 0
    slow.communicate(batch(2).to_csv(index=False).encode(), 120)
    assert (slow.returncode, lw.load(model).to_dict()["rows"]["used"]) == (0, 120)


def test_python_refuses_the_later_of_two_updates(tmp_path):
    lw.fit(batch(0), updatable=True).save(path := tmp_path / "model.json")
    first, second = lw.load(path).update(batch(1)), lw.load(path).update(batch(2))
    third = first.update(batch(3))
    first.save(path)
    with pytest.raises(lw.DataError, match="another update"):
        second.save(path)
    third.save(path)
    lw.load(path).update(batch(2)).save(path)
    assert lw.load(path).to_dict()["rows"]["used"] == 160


@pytest.fixture(scope="module")
def long_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    text = batch(0, 2000).to_csv(index=False)
    text += text.partition("\n")[2] * 300
    (folder / "rows.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    lw.fit(batch(0)).save(folder / "model.json")
    return folder


@linux_only
@pytest.mark.parametrize("job", ["gz", "pipe", "out.csv", "out.xlsx", "out.parquet"])
def test_a_kill_leaves_no_rows_behind(job, long_table, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (outputs := tmp_path / "outputs").mkdir()
    rows = long_table / "rows.csv.gz"
    arguments = {"gz": ["fit", rows, "--family", "huber"], "pipe": ["fit", "-"]}.get(
        job, ["predict", long_table / "model.json", rows, "-o", outputs / job]
    )
    child = subprocess.Popen(
        [*COMMAND, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    if job == "pipe":
        child.stdin.write(gzip.decompress(rows.read_bytes()))
    wait_until_open(child, outputs if job.startswith("out") else scratch, least=1)
    child.kill()
    child.communicate()
    assert os.listdir(scratch) == []
    # Parquet's bytes all come at its end, so that file may be finished before the kill.
    assert os.listdir(outputs) == [] or job == "out.parquet" == os.listdir(outputs)[0]


def test_no_temporary_file_has_a_name(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(gather, "PILE_BYTES", 2000)
    piles, seen = gather.ShuffledRows._piles, []

    def watched(rows):
        seen.append((os.listdir(tmp_path), sum(len(y) for _, y, _ in piles(rows))))
        return piles(rows)

    monkeypatch.setattr(gather.ShuffledRows, "_piles", watched)
    rows = batch(0, 3000).assign(g=["a", "b"] * 1500)
    model = lw.fit(rows, "y", solver="sgd", max_iter=20)
    assert seen and all(each == ([], 3000) for each in seen)
    assert model.coef["x"] == pytest.approx(2, abs=0.1)


def test_a_missing_temporary_folder_is_named(tmp_path, monkeypatch, cli):
    WRITERS["gzip"](batch(0), path := tmp_path / "rows.gz")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "gone"))
    done = cli("fit", path, "-o", tmp_path / "model.json")
    assert done.status == 1 and "TMPDIR" in done.err and str(tmp_path / "gone") in done.err
    batch(0).to_csv(path := tmp_path / "plain.csv", index=False)
    assert cli("fit", path, "--se", "hc3").status == 0


@pytest.mark.parametrize("way", ["file", "files", "folder", "zip", "twice", "parquet"])
def test_models_and_reports_hold_no_path(way, tmp_path, cli):
    (home := tmp_path / "private-client" / "rows").mkdir(parents=True)
    spoilt = batch(1).to_csv(index=False) + "oops,1\n900,-5\n"
    (home / "a.csv").write_text(spoilt)
    (home / "notes.md").write_text("no table")
    batch(2).to_csv(home / "b.csv", index=False)
    batch(2).to_parquet(home.parent / "c.parquet")
    with zipfile.ZipFile(home.parent / "all.zip", "w") as archive:
        archive.writestr("a.csv", spoilt)
        archive.writestr("notes.md", "no table")
    inputs = {
        "file": [home / "a.csv"],
        "files": [home / "a.csv", home / "b.csv"],
        "folder": [home],
        "zip": [home.parent / "all.zip"],
        "twice": [home / "a.csv", home / "a.csv"],
        "parquet": [home.parent / "c.parquet"],
    }[way]
    model, page = tmp_path / "model.json", tmp_path / "page.html"
    lenient = ["--skip-bad-rows", "--allow", "repeated-rows"]
    assert cli("fit", *inputs, *lenient, "--updatable", "-o", model, "--report", page).status == 0
    shared = model.read_text() + page.read_text()
    assert cli("update", model, *inputs, *lenient, "-o", model).status == 0
    lw.load(model).report(page, home / "b.csv")
    shared += model.read_text() + page.read_text()
    assert "private-client" not in shared and tmp_path.name not in shared
    assert ("c.parquet" if way == "parquet" else "a.csv") in shared


def test_files_of_one_name_keep_the_folder_that_tells_them_apart(tmp_path, cli):
    paths = [tmp_path / year / "sales.csv" for year in ("2023", "2024")]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        batch(seed).to_csv(path, index=False)
    notes = json.loads(cli("fit", *paths, "--json").out)["notes"]
    assert [note.partition(":")[0] for note in notes[:2]] == ["2023/sales.csv", "2024/sales.csv"]


@linux_only
def test_a_model_that_is_saved_to_a_pipe_waits_for_its_reader(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    saving = threading.Thread(target=lw.fit(batch(0)).save, args=[pipe], daemon=True)
    saving.start()
    saving.join(0.3)
    assert saving.is_alive() and json.loads(pipe.read_text())["version"] == 3
