import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import COMMAND, coefs, findings, mixed_frame

import leastwise as lw


@pytest.fixture
def problem(rng):
    x = rng.integers(1, 9, (12, 2)).astype(float)
    return x, x @ [2, -1] + rng.integers(0, 5, 12), np.column_stack([np.ones(12), x])


def steps(*data, **options):
    model = lw.fit(*data, steps=True, **options)
    assert max(map(len, model.summary().splitlines())) <= 80
    return model, [np.array(each["values"]) for each in model.to_dict()["steps"]]


def test_the_row_operations_lead_from_the_raw_sums_to_the_answer(problem):
    x, y, ones = problem
    model, (matrix, *later) = steps(x, y, solver="gauss-jordan")
    assert (matrix == ones.T @ np.column_stack([ones, y])).all()
    for step, shown in zip(model.to_dict()["steps"][1:], later, strict=True):
        for operation in step["text"][1:]:
            row, _, _, sign, factor, *other = operation.replace("R", "").split()
            if sign == "/":
                matrix[int(row) - 1] /= float(factor)
            else:
                matrix[int(row) - 1] += float(sign + factor) * matrix[int(other[1]) - 1]
        assert_allclose(matrix, shown, atol=5e-3)
    assert_allclose(later[-1], np.column_stack([np.eye(3), coefs(model)]))


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ poly(a, 3) + city + offset(b)", "weights": "w", "test_size": 0.2},
        {"formula": "y ~ a + I(2 * a) + b - 1"},
        {"formula": "y ~ a + city", "penalty": "ridge"},
    ],
)
def test_the_last_column_is_the_fit(options, rng):
    model, shown = steps(mixed_frame(rng), **options)
    assert_allclose(shown[-1][:, -1], np.nan_to_num(coefs(model)), rtol=1e-9)


def test_the_factors(problem):
    x, y, ones = problem
    assert_allclose(steps(x, y, solver="svd")[1][-1][:, 0], np.linalg.svd(ones)[1])
    model, (_, factor) = steps(x, y, solver="cholesky")
    assert_allclose(factor[:, :-1], np.linalg.cholesky(ones.T @ ones).T)
    assert_allclose(np.linalg.solve(factor[:, :-1], factor[:, -1]), coefs(model))


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize("scaling", [False, True])
def test_descent_is_the_textbook_s(family, scaling, problem, rng):
    x, y, ones = problem
    if family == "logistic":
        y = rng.permutation(12) % 2
    if scaling:
        ones[:, 1:] = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    options = {"family": family, "solver": "gd", "learning_rate": 0.01, "max_iter": 5}
    model, (*_, weights, gradients) = steps(x, y, scaling=scaling, **options)
    w = np.zeros(3)
    for shown, gradient in zip(weights, gradients, strict=True):
        mean = ones @ w if family == "linear" else 1 / (1 + np.exp(-ones @ w))
        losses = (mean - y) ** 2 if family == "linear" else -np.log(np.abs(1 - y - mean))
        assert_allclose(shown, [*w, losses.mean()], atol=1e-12)
        assert_allclose(gradient, ones.T @ (mean - y) / 12, atol=1e-12)
        w = w - 0.01 * gradient
    assert len(weights) == 6
    assert_allclose(model.predict(x), mean)


@pytest.mark.parametrize("solver", ["gd", "momentum", "adam", "sgd"])
def test_raw_columns_converge_or_say_that_they_did_not(solver, rng):
    x = rng.normal(1, 1, (200, 2))
    y = x @ [2, -1] + rng.normal(size=200)
    model = lw.fit(x, y, solver=solver, scaling=False)
    assert_allclose(coefs(model), coefs(lw.fit(x, y)), atol=0.02 if solver == "sgd" else 1e-6)
    tiny = lw.fit(x * [1e-9, 1], y, solver=solver, scaling=False, max_iter=2000)
    assert "not-converged" in findings(tiny)


def test_what_has_no_working_is_refused(problem, rng):
    x, y, _ = problem
    for options in ({"penalty": "lasso"}, {"family": "huber"}, {"scaling": False}):
        with pytest.raises(lw.UsageError):
            lw.fit(x, y, steps=True, **options)
    with pytest.raises(lw.DataError, match="10 terms"):
        lw.fit(rng.normal(size=(12, 10)), y, steps=True)


def test_enter_takes_a_solver():
    command = [*COMMAND, "enter", "--solver", "svd", "--steps"]
    done = subprocess.run(command, input="3 1 1 3 2 5 3 7", capture_output=True, text=True)
    assert "singular value" in done.stdout and done.stdout.endswith("y = 1 + 2*x1\n")
