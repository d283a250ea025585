"""Rows that some combination of the columns predicts without error."""

import numpy as np
import pandas as pd
import pytest
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import coefs, findings, stderrs
from scipy.optimize import linprog

import leastwise as lw


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", ["05", "09", "11", "15", "17"])
def test_published_tables_lose_their_labelled_rows(name, large, data, request):
    if large:
        request.getfixturevalue("as_if_large")
    frame = pd.read_csv(data / "separation" / f"{name}.csv")
    model = lw.fit(frame, "y", drop="separated", family="poisson")
    assert list(model.predict(frame) == 0) == list(frame.separated == 1)
    assert model.to_dict()["rows"]["dropped"] == frame.separated.sum()
    assert model.to_dict()["solver"]["converged"]


def separated_by_linear_program(x, y):
    """A direction that is zero on the positive rows, and at most zero on the rest."""
    z, zeros = np.column_stack([np.ones(len(y)), x]), int((y == 0).sum())
    found = linprog(
        [0] * z.shape[1] + [-1] * zeros,
        A_ub=np.hstack([z[y == 0], np.eye(zeros)]),
        b_ub=np.zeros(zeros),
        A_eq=np.hstack([z[y > 0], np.zeros((len(y) - zeros, zeros))]),
        b_eq=np.zeros(len(y) - zeros),
        bounds=[(None, None)] * z.shape[1] + [(0, 1)] * zeros,
    )
    return np.flatnonzero(y == 0)[found.x[z.shape[1] :] > 0.5]


@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "tweedie"])
def test_random_tables_lose_the_rows_that_a_linear_program_finds(family, rng):
    lost = 0
    for _ in range(25):
        x = rng.integers(0, 3, (14, 4)) * [1, 1e-4, 1e5, 1]
        y = np.where(np.arange(14) < 2, rng.integers(1, 6, 14), 0)
        expected = separated_by_linear_program(x / [1, 1e-4, 1e5, 1], y)
        model = lw.fit(x, y, family=family)
        assert list(np.flatnonzero(model.predict(x) == 0)) == list(expected)
        lost += len(expected) > 0
    assert lost > 5


@pytest.mark.parametrize("empty", ["a", "c"])
def test_a_level_of_zeros_is_left_out_and_predicted_to_be_zero(empty, rng):
    frame = pd.DataFrame({"g": list("abcd") * 15, "x": rng.normal(size=60)})
    frame["y"] = rng.poisson(4, 60) * (frame.g != empty)
    model, rest = (lw.fit(rows, family="poisson") for rows in (frame, frame[frame.g != empty]))
    expected = np.where(frame.g == empty, 0.0, rest.predict(frame))
    assert_allclose(model.predict(frame), expected, rtol=1e-9)
    assert model.stderr["x"] == pytest.approx(rest.stderr["x"])
    assert findings(model)["separation"]["columns"] == ["g"]
    assert_sql_gives(expected, model, frame)


def test_firth_is_advised_and_gives_what_adding_a_half_to_each_cell_does():
    cells = {"x": [0] * 8 + [1] * 6, "y": [0] * 5 + [1] * 9}
    assert "--firth" in findings(lw.fit(cells, family="logistic"))["separation"]["message"]
    model = lw.fit(cells, family="logistic", firth=True)
    assert_allclose(coefs(model), [np.log(3.5 / 5.5), np.log(6.5 / 0.5 * 5.5 / 3.5)], rtol=1e-9)
    assert np.isfinite(model.table()["ci_high"]).all() and not model.findings


def test_a_class_that_a_level_rules_out_loses_only_its_own_errors(rng):
    frame = pd.DataFrame({"g": list("pq") * 60, "y": rng.choice(list("abc"), 120)})
    frame.loc[(frame.g == "q") & (frame.y == "c"), "y"] = "b"
    model = lw.fit(frame, family="multinomial")
    assert findings(model)["separation"]["columns"] == ["g"]
    assert list(np.isnan(stderrs(model))) == [False, False, False, True]
