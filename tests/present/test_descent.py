"""What a learner sees of gradient descent, when it fails as well as when it succeeds."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import COMMAND, HOUSES, plot_texts

import leastwise as lw

X, Y = np.array([1.0, 2, 3]), np.array([3.0, 5, 7])


@pytest.fixture
def points(tmp_path):
    pd.DataFrame({"x": X, "y": Y}).to_csv(path := tmp_path / "points.csv", index=False)
    return path


def by_hand(rate, steps):
    """The weights and the mean squared error of plain descent on the raw points."""
    design, w, rows = np.column_stack([np.ones(3), X]), np.zeros(2), []
    for _ in range(steps + 1):
        rows.append([*w, np.mean((design @ w - Y) ** 2)])
        w = w - rate * design.T @ (design @ w - Y) / 3
    return np.array(rows)


def test_a_diverging_run_shows_its_steps_and_its_loss_and_then_its_error(cli, points, tmp_path):
    outputs = ["-o", tmp_path / "m.json", "--report", tmp_path / "page.html"]
    words = ["fit", points, "--solver", "gd", "--no-scaling", "--learning-rate", 0.4, "--steps"]
    done = cli(*words, *outputs)
    shown = [line.split()[1:] for line in done.out.splitlines() if line[:1].isdigit()][:21]
    assert_allclose(np.array(shown, float), by_hand(0.4, 20), rtol=1e-5)
    assert done.status == 1 and "Training loss" in done.out and "diverged" in done.err
    assert not (tmp_path / "m.json").exists()
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index("<img") < page.index("41.083") < page.index("--learning-rate 0.16")
    assert cli(*words, "--json").out == ""


@pytest.mark.parametrize("rate", [1e3, 1e100, 1e250])
@pytest.mark.parametrize("solver", ["gd", "momentum", "adam", "sgd"])
def test_a_run_that_overflows_ends_in_the_same_error(solver, rate, cli, points, tmp_path):
    rate = rate * 1e4 if solver == "adam" and rate == 1e3 else rate
    words = [
        "--solver",
        solver,
        "--learning-rate",
        rate,
        "--steps",
        "--report",
        tmp_path / "p.html",
    ]
    assert "diverged" in cli("fit", points, *words).err


def test_compare_runs_each_rate(cli, points, tmp_path):
    words = ["compare", points, "--no-scaling", "--learning-rate", "0.01,0.1,1"]
    exact, *runs = json.loads(cli(*words, "--json").out)
    assert exact["distance"] == 0 and [bool(each["error"]) for each in runs] == [False, False, True]
    for rate, run in zip((0.01, 0.1, 1), runs, strict=True):
        assert run["solver"]["learning_rate"] == rate
        assert_allclose(run["solver"]["history"][:6], by_hand(rate, 5)[:, 2], rtol=1e-10)
    assert "* gd 0.01   o gd 0.1   + gd 1" in cli(*words, "--report", tmp_path / "p.html").out
    losses = plot_texts((tmp_path / "p.html").read_text(encoding="utf-8"))[0]
    assert all(f"gd {rate}" in losses for rate in (0.01, 0.1, 1))


def test_the_contours_are_the_loss_and_the_path_is_the_descent(tmp_path):
    model = lw.fit(X, Y, solver="gd", scaling=False, learning_rate=0.1)
    model.save(tmp_path / "m.json")
    raw, scaled = lw.load(tmp_path / "m.json")._fit.landscapes
    assert_allclose(raw.path[:50], by_hand(0.1, 49)[:, :2])
    for landscape, x in ((raw, X), (scaled, (X - 2) / 1)):
        intercept, slope = landscape.grid()[..., None]
        assert_allclose(landscape.losses, np.mean((intercept + slope * x - Y) ** 2, -1), atol=1e-9)
        assert_allclose(landscape.path[-1], landscape.minimum, atol=1e-5)


def test_the_report_of_a_descent_leads_with_it(tmp_path):
    words = ["enter", "--solver", "momentum", "--report", path := tmp_path / "page.html"]
    subprocess.run([*COMMAND, *words], input=b"3 1  1 3  2 5  3 8", check=True)
    first = plot_texts(path.read_text(encoding="utf-8"))[:3]
    titles = ["Training loss", "With scaling", "Without scaling"]
    assert all(title in text for title, text in zip(titles, first, strict=True))
    lw.fit(HOUSES, "price", solver="gd").report(path, HOUSES)
    drawn = plot_texts(path.read_text(encoding="utf-8"))
    assert "Training loss" in drawn[0] and "scaling" not in "".join(drawn)
