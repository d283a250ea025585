"""The direct and gradient solvers, their comparison, and `enter`."""

import json
import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import COMMAND, HOUSES, coefs, conditioned, digits, exact_ols, findings, mixed_frame

import leastwise as lw
from leastwise.passes import gather

DIRECT = ["cholesky", "svd", "gauss-jordan"]
FULL_BATCH = ["gd", "momentum", "adam"]
STOCHASTIC = [("sgd", None), ("gd", 32), ("momentum", 32), ("adam", 32)]


def on_boston(data, **options):
    result = lw.fit(
        data / "boston.csv", "MEDV", test_size=0.2, split="ordered", **options
    ).to_dict()
    return result, result["metrics"]["train"]["mse"], result["metrics"]["test"]["mse"]


@pytest.mark.parametrize("solver", DIRECT)
def test_boston_direct(solver, data):
    assert on_boston(data, solver=solver)[1:] == pytest.approx(
        (22.7783795218, 32.7998626802), rel=1e-11
    )


@pytest.mark.parametrize(("solver", "batch"), [(name, None) for name in FULL_BATCH] + STOCHASTIC)
def test_boston_by_descent(solver, batch, data):
    result, train, _ = on_boston(data, solver=solver, batch_size=batch)
    assert train == pytest.approx(22.7783795218, rel=1e-2 if batch or solver == "sgd" else 1e-6)
    assert result["solver"]["converged"]


def test_boston_stopped_early(data):
    result, *errors = on_boston(data, solver="gd", learning_rate=0.01, max_iter=2000, tol=0)
    assert errors == pytest.approx([22.8085395732, 31.0548025076], rel=1e-11)
    assert [finding["code"] for finding in result["findings"]] == ["not-converged"]
    assert len(result["solver"]["history"]) == 2001
    assert result["terms"][1]["p_value"] is None


@pytest.mark.parametrize("batch", [None, 50])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", FULL_BATCH)
def test_each_rule_follows_its_published_equation(solver, intercept, batch, rng):
    x, y = rng.normal(2, 3, (50, 3)), rng.normal(5, 1, 50)
    scale = x.std(axis=0, ddof=1)
    z = np.column_stack([np.full(50, intercept), (x - intercept * x.mean(axis=0)) / scale])
    w, m, v, rate, losses = np.zeros(4), 0.0, 0.0, 0.05, [np.mean(y**2)]
    for t in range(1, 8):
        g = z.T @ (z @ w - y) / 50
        if solver == "adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            w = w - rate * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        else:
            m = 0.9 * m * (solver == "momentum") + g
            w = w - rate * m
        losses.append(np.mean((z @ w - y) ** 2))
    options = {"learning_rate": rate, "max_iter": 7, "tol": 0, "batch_size": batch}
    model = lw.fit(x, y, solver=solver, intercept=intercept, **options)
    assert_allclose(model.to_dict()["solver"]["history"], losses, rtol=1e-11)
    assert_allclose(coefs(model)[-3:], w[1:] / scale, rtol=1e-9)


def test_sgd_takes_one_shuffled_row_a_step(rng):
    x, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    z, w = np.column_stack([np.ones(20), (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)]), np.zeros(3)
    for row in np.random.default_rng(5).permutation(20):
        w -= 0.02 * (z[row] @ w - y[row]) * z[row]
    model = lw.fit(x, y, solver="sgd", learning_rate=0.02, max_iter=1, seed=5)
    assert_allclose(model.predict(x), z @ w, rtol=1e-11)


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize(
    "penalty",
    [
        {},
        {"penalty": "ridge", "alpha": 0.3},
        {"penalty": "ridge", "alpha": 0.3, "standardize": False},
    ],
)
@pytest.mark.parametrize(
    ("solver", "batch"), [(name, None) for name in DIRECT + FULL_BATCH] + STOCHASTIC
)
def test_every_solver_minimises_the_same_objective(solver, batch, penalty, family, rng):
    frame = mixed_frame(rng, 300)
    if family == "logistic":
        frame["y"] = frame.y + rng.normal(0, 6, 300) > frame.y.median()
    options = {"weights": "w", "family": family, **penalty}
    exact = lw.fit(frame, "y", **options).predict(frame)
    found = lw.fit(frame, "y", solver=solver, batch_size=batch, **options)
    tolerance = 0.03 if batch or solver == "sgd" else 1e-6
    assert_allclose(found.predict(frame), exact, atol=tolerance * exact.std())


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e9, 0), (1, 1e9)])
@pytest.mark.parametrize("solver", [*FULL_BATCH, "sgd"])
def test_default_rates_suit_any_units(solver, scale, offset, rng):
    x, y = conditioned(rng, 400, 4, 5, noise=0.1)
    y = y * scale + offset
    result, exact = lw.fit(x * 1e5 + 1e7, y, solver=solver).to_dict(), lw.fit(x, y).to_dict()
    assert result["solver"]["converged"]
    assert result["metrics"]["train"]["mse"] == pytest.approx(
        exact["metrics"]["train"]["mse"], rel=1e-3, abs=0
    )


@pytest.mark.parametrize(
    ("solver", "batch"), [("gd", None), ("momentum", None), ("sgd", None), ("gd", 8)]
)
def test_divergence_names_a_rate_that_works(solver, batch, rng):
    frame = mixed_frame(rng)
    with pytest.raises(lw.FitError, match="diverged") as error:
        lw.fit(frame, "y", solver=solver, batch_size=batch, learning_rate=5)
    rate = float(re.search(r"learning_rate=(\S+),", str(error.value))[1])
    model = lw.fit(frame, "y", solver=solver, batch_size=batch, learning_rate=rate)
    assert model.to_dict()["metrics"]["train"]["r2"] > 0.95


def test_sgd_streams_a_file_that_is_sorted_by_its_target(rng, write, monkeypatch):
    monkeypatch.setattr(gather, "PILE_BYTES", 20_000)
    x, y = conditioned(rng, 20_000, 3, 2, noise=1)
    path = write(
        pd.DataFrame(x, columns=list("abc")).assign(y=y).sort_values("y").to_csv(index=False)
    )
    exact, found = (
        lw.fit(path, **options).to_dict() for options in ({}, {"solver": "sgd", "max_iter": 3})
    )
    assert found["metrics"]["train"]["mse"] == pytest.approx(
        exact["metrics"]["train"]["mse"], rel=2e-3
    )


@pytest.mark.parametrize("condition", [10, 1e4, 1e6])
@pytest.mark.parametrize("solver", [*DIRECT, "momentum"])
def test_a_chosen_solver_owns_up_to_its_digits(solver, condition, rng):
    x, y = conditioned(rng, 100, 5, condition)
    model = lw.fit(x, y, solver=solver)
    found = digits(coefs(model)[1:], exact_ols(x.T, y)[0][1:], x.std(axis=0))
    assert model.to_dict()["solver"]["digits"] <= max(found, 0)
    if found < (6 if solver in DIRECT else 1):
        assert {"ill-conditioned", "not-converged"} & findings(model).keys()


def test_a_singular_system(rng):
    frame = mixed_frame(rng).assign(twice=lambda f: 2 * f.a)[["a", "b", "twice", "y"]]
    with pytest.raises(lw.FitError, match=r"singular: a and twice .* solver=.svd"):
        lw.fit(frame, solver="gauss-jordan")
    x = frame[["a", "b", "twice"]] - frame[["a", "b", "twice"]].mean()
    assert_allclose(
        coefs(lw.fit(frame, solver="svd", standardize=False))[1:],
        np.linalg.pinv(x, 1e-10) @ frame.y,
    )
    for solver in ("svd", "gd"):
        model = lw.fit(frame, solver=solver)
        assert model.coef["a"] == pytest.approx(2 * model.coef["twice"])
        assert np.isnan(model.stderr["a"]) and model.stderr["b"] == pytest.approx(
            lw.fit(frame).stderr["b"]
        )


def test_compare_makes_a_failure_a_row(cli, tmp_path):
    arguments = "compare", HOUSES, "-y", "price", "--test-size", "0.2", "--learning-rate", "1.5"
    trials = {each["solver"]["name"]: each for each in json.loads(cli(*arguments, "--json").out)}
    assert list(trials) == ["auto", *DIRECT, *FULL_BATCH, "sgd"]
    assert "diverged" in trials["gd"]["error"]
    assert trials["gd"].keys() == trials["svd"].keys()
    assert trials["svd"]["distance"] < 1e-12
    done = cli(*arguments, "--report", tmp_path / "r.html")
    assert done.status == 0 and "diverged" in done.out and "Training loss" in done.out
    assert "Training loss" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("typed", "status", "words"),
    [
        ("4 2\n0 0 1\n1 0 3\n0 1 4\n2 2 11\n", 0, "y = 1 + 2*x1 + 3*x2\n"),
        ("3 1 .1 -.3 .2 -.6 .7 -2.1", 0, "y = -3*x1\n"),
        ("2 1 1 2 x 4", 1, "Row 2 (x1 y): 'x' is not a number"),
        ("2 1 1 2 3", 1, "ended after 1 of 2"),
        ("2 1 1 2 3 4 5", 1, "follows the last"),
    ],
)
def test_enter_from_a_pipe(typed, status, words):
    done = subprocess.run([*COMMAND, "enter"], input=typed, capture_output=True, text=True)
    assert done.returncode == status
    assert words in done.stdout + done.stderr


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_enter_asks_again_at_a_terminal():
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"two\n2\n1\n1 3\n2\n2 5\n")
    done = subprocess.run([*COMMAND, "enter"], stdin=terminal, capture_output=True, text=True)
    os.close(keyboard), os.close(terminal)
    assert done.stdout == "y = 1 + 2*x1\n"
    assert done.stderr.count("Try again") == 2


def test_compare_takes_any_answer_to_a_singular_problem_as_exact(cli, write, rng):
    frame = mixed_frame(rng).assign(twice=lambda f: 2 * f.a)
    trials = json.loads(cli("compare", write(frame.to_csv(index=False)), "-y", "y", "--json").out)
    distances = {each["solver"]["name"]: each["distance"] for each in trials}
    assert distances["svd"] < 1e-12 and distances["gd"] < 1e-6
