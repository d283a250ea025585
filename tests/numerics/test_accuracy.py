"""Least squares against certified values and exact rational arithmetic."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import coefs, conditioned, digits, exact_ols, findings, stderrs
from scipy import sparse

import leastwise as lw

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley"]
NIST += [f"wampler{number}" for number in range(1, 6)]


@pytest.mark.parametrize("source", ["file", "frame"])
@pytest.mark.parametrize("name", NIST)
def test_nist(name, source, data):
    certified = json.loads((data / "nist" / "certified.json").read_text())[name]
    path = data / "nist" / f"{name}.csv"
    table = path if source == "file" else pd.read_csv(path, dtype=str).map(float)
    model = lw.fit(
        table, "y", degree=certified["degree"], intercept=certified["intercept"], se="classical"
    )
    coef, stderr = (np.array(certified[key], dtype=float) for key in ("coef", "stderr"))
    assert_allclose(coefs(model), coef, rtol=1e-13)
    assert_allclose(stderrs(model), stderr, rtol=1e-12, atol=0 if stderr.all() else 1e-7)
    result, first = model.to_dict(), int(certified["intercept"])
    assert result["metrics"]["train"]["r2"] == pytest.approx(float(certified["r2"]), rel=1e-11)
    if stderr.all():
        assert result["statistics"]["f_statistic"] == pytest.approx(float(certified["f_statistic"]))
    spread = np.array([t["std_coef"] / t["coef"] for t in result["terms"][first:]])
    assert result["solver"]["digits"] <= digits(coefs(model)[first:], coef[first:], spread)


# Wampler's sets 3 to 5 add multiples of these errors, which no quintic can fit any part of.
WAMPLER_ERRORS = [759, -2048, 2048, -2048, 2523, -2048, 2048, -2048, 1838, -2048]
WAMPLER_ERRORS = [*WAMPLER_ERRORS, 2048, *reversed(WAMPLER_ERRORS)]
# NIST's certified standard errors for set 3.
WAMPLER_STDERR = [2152.32624678170, 2363.55173469681, 779.343524331583]
WAMPLER_STDERR += [101.475507550350, 5.64566512170752, 0.112324854679312]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("ratio", "noise"),
    [(1, 0), (Fraction(1, 10), 0), (1, 1), (1, 100), (1, 10_000)],
    ids=[f"wampler{number}" for number in range(1, 6)],
)
def test_wamplers_polynomials(ratio, noise, large, write, request):
    """y = 1 + r x + (r x)^2 + ... + (r x)^5 at x = 0 to 20, plus errors."""
    if large:
        request.getfixturevalue("as_if_large")
    lines = ["x,y"]
    for x, error in enumerate(WAMPLER_ERRORS):
        y = sum((ratio * x) ** power for power in range(6)) + noise * error
        lines.append(f"{x},{float(y):.5f}")
    model = lw.fit(write("\n".join(lines)), "y", degree=5)
    assert_allclose(coefs(model), [float(ratio**power) for power in range(6)], rtol=1e-13)
    certified = noise * np.array(WAMPLER_STDERR)
    assert_allclose(stderrs(model), certified, rtol=1e-12, atol=0 if noise else 1e-7)


@pytest.mark.parametrize("name", ["boston", "portland"])
def test_published(name, data, published):
    model = lw.fit(data / f"{name}.csv", published[name]["target"])
    assert list(model.coef) == published[name]["terms"]
    assert_allclose(coefs(model), published[name]["recomputed"]["coef"], rtol=1e-9)


def check_digits(x, y, at_least, **options):
    true = exact_ols(x.T, y, options.get("weights"), options.get("intercept", True))[0][
        -x.shape[1] :
    ]
    model = lw.fit(x, y, **options)
    found = digits(coefs(model)[-x.shape[1] :], true, x.std(axis=0))
    assert found >= at_least
    assert model.to_dict()["solver"]["digits"] <= found
    return true, found


@pytest.mark.parametrize("condition", [1, 30, 100, 1e3, 1e4, 1e6, 1e8])
@pytest.mark.parametrize("seed", range(4))
def test_twelve_digits_up_to_condition_1e8(condition, seed, as_if_large):
    rng = np.random.default_rng(seed)
    x, y = conditioned(rng, 300, 6, condition, noise=10.0 ** -(2 * seed))
    weights = rng.uniform(0.1, 9, 300) if seed == 1 else None
    check_digits(x + 5 * (seed == 2), y, 12, weights=weights, intercept=seed != 3)


@pytest.mark.parametrize("seed", range(4))
def test_no_worse_than_lapack_at_condition_1e10(seed):
    x, y = conditioned(np.random.default_rng(seed), 400, 8, 1e10)
    true, found = check_digits(x, y, 9)
    lapack = np.linalg.lstsq(np.column_stack([np.ones(400), x]), y, rcond=1e-16)[0][1:]
    assert found >= digits(lapack, true, x.std(axis=0))


@pytest.mark.parametrize("condition", [3, 1e8])
def test_a_million_rows(condition, rng):
    """Repeating rows changes no coefficient, and lines up the rounding errors at their worst."""
    x, y = conditioned(rng, 500, 4, condition, noise=0.1)
    true = exact_ols(x.T, y)[0][1:]
    model = lw.fit(np.repeat(x, 2000, axis=0), np.repeat(y, 2000))
    assert (
        12 <= model.to_dict()["solver"]["digits"] <= digits(coefs(model)[1:], true, x.std(axis=0))
    )


@pytest.mark.parametrize("seed", range(12))
def test_digits_hold_when_columns_repeat_few_values(seed, as_if_large):
    rng = np.random.default_rng(seed)
    x, y = conditioned(rng, 6, 2, 5, noise=0.3)
    true = exact_ols(x.T, y)[0][1:]
    model = lw.fit(np.repeat(x, 5000, axis=0), np.repeat(y, 5000))
    found = digits(coefs(model)[1:], true, x.std(axis=0))
    assert found >= max(12, model.to_dict()["solver"]["digits"])


def test_many_terms_at_high_condition(rng):
    x, y = conditioned(rng, 90, 40, 1e7)
    x, y = (np.round(values * 2.0**40) for values in (x, y))
    check_digits(x, y, 13)


@pytest.mark.parametrize("seed", range(10))
def test_standard_errors_in_any_units(seed, as_if_large):
    rng = np.random.default_rng(seed)
    x, y = conditioned(rng, 60, 4, 10 ** rng.uniform(0, 5), noise=10 ** rng.uniform(-9, 0))
    x = (x + 10 ** rng.uniform(0, 6, 4)) * 10 ** rng.uniform(-30, 30, 4)
    coef, stderr = exact_ols(x.T, y)
    model = lw.fit(x, y)
    assert_allclose(coefs(model), coef, rtol=1e-10)
    assert_allclose(stderrs(model), stderr, rtol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ poly(t, 4)", "y ~ t + I(t^2) + I(t**3) + I(t^4)"])
def test_powers_of_timestamps(formula, rng):
    t, y = 1.7e9 + 60.0 * np.arange(50), rng.normal(size=50)
    coef, stderr = exact_ols([[Fraction(v) ** k for v in t] for k in range(1, 5)], y)
    model = lw.fit({"t": t, "y": y}, formula=formula)
    assert_allclose(coefs(model), coef, rtol=1e-12)
    assert_allclose(stderrs(model), stderr, rtol=1e-12)
    fitted = np.polynomial.Polynomial.fit(t, y, 4)(t)
    assert_allclose(model.predict({"t": t}), fitted, atol=1e-8)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int16),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        np.ndarray.tolist,
        sparse.csc_matrix,
    ],
)
def test_layout_and_dtype_change_nothing(disguise, rng, as_if_large):
    x = rng.integers(-3000, 3000, (200, 3)).astype(float)
    y = x @ [1, 2, 3] + 500 * rng.normal(size=200)
    assert_allclose(coefs(lw.fit(disguise(x), y)), exact_ols(x.T, y)[0], rtol=1e-11)


def test_column_order_and_block_boundaries_change_nothing(rng, request):
    x, y = conditioned(rng, 500, 5, 1e5)
    whole = lw.fit(x, y)
    request.getfixturevalue("small_parts")
    cut = lw.fit(x[:, ::-1], y)
    assert_allclose(coefs(cut)[:0:-1], coefs(whole)[1:], rtol=1e-13)
    assert_allclose(stderrs(cut)[:0:-1], stderrs(whole)[1:], rtol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("large", [False, True])
def test_a_large_category_equals_its_dummy_columns(weighted, large, rng, request):
    if large:
        request.getfixturevalue("small_parts")
    level, x = rng.integers(10, 50, 600), rng.normal(100, 1, 600)
    y, weights = x + level + rng.normal(size=600), rng.uniform(1, 2, 600) if weighted else None
    model = lw.fit({"g": level, "x": x, "y": y}, "y", categorical="g", weights=weights)
    design = np.column_stack([np.ones(600), level[:, None] == np.arange(11, 50), x])
    root = np.ones(600) if weights is None else np.sqrt(weights)
    assert_allclose(coefs(model), np.linalg.lstsq(design * root[:, None], y * root)[0], rtol=1e-9)


@pytest.mark.parametrize("se", ["classical", "hc1"])
@pytest.mark.parametrize("large", [False, True])
def test_two_large_categories_equal_their_dummy_columns(large, se, rng, request):
    if large:
        request.getfixturevalue("small_parts")
    frame = pd.DataFrame({"g": rng.integers(10, 50, 900), "x": rng.normal(100, 1, 900)})
    frame["h"] = (frame.g + rng.integers(0, 12, 900)) % 30 + 10
    frame["y"] = frame.x + np.sin(frame.g) + np.cos(frame.h) + rng.normal(size=900)
    weights = rng.uniform(1, 2, 900)
    model = lw.fit(frame, "y", categorical="g,h", weights=weights, se=se)
    g, h = (pd.get_dummies(frame[name], drop_first=True) for name in "gh")
    design = np.column_stack([np.ones(900), g, frame.x, h]).astype(float)
    peer = sm.WLS(frame.y, design, weights).fit(cov_type="HC1" if se == "hc1" else "nonrobust")
    assert_allclose(coefs(model), peer.params, atol=1e-8)
    assert_allclose(stderrs(model), peer.bse, rtol=1e-8)


@pytest.mark.parametrize("size", [1e200, 1e-200, 1e308])
@pytest.mark.parametrize("late", [False, True])
def test_extreme_values_are_a_clear_error(size, late, rng):
    x = rng.uniform(size=(900, 2))
    x[:, 1] *= size
    x[: 600 * late, 1] = 0
    with pytest.raises(lw.DataError, match=r"'x1' are too (large|small)"):
        lw.fit(x, rng.normal(size=900))


@pytest.mark.parametrize("size", [1e120, 1e-120])
def test_nearly_extreme_values_are_right(size, rng):
    x, y = conditioned(rng, 50, 2, 10)
    model, plain = lw.fit(x * size, y / size, se="hc3"), lw.fit(x, y, se="hc3")
    assert_allclose(coefs(model)[1:] * size * size, coefs(plain)[1:], rtol=1e-12)
    assert_allclose(stderrs(model)[1:] * size * size, stderrs(plain)[1:], rtol=1e-9)


class TestSingular:
    def test_a_dependency_is_printed_as_an_equation(self, rng):
        sqft = rng.uniform(500, 3000, 30)
        model = lw.fit({"sqft": sqft, "sqm": 0.0929 * sqft, "y": sqft + rng.normal(size=30)})
        assert findings(model)["collinear"]["message"].startswith("sqm = 0.0929 * sqft, so sqm was")
        assert np.isnan(model.coef["sqm"])

    def test_fifteen_digit_rounding_is_still_a_dependency(self, rng):
        a, b = rng.uniform(1, 2, (2, 40))
        c = [float(f"{value:.15g}") for value in a / 3 + b / 7 + 1]
        model = lw.fit({"a": a, "b": b, "c": c, "y": rng.normal(size=40)})
        assert "c = 1 + 0.333333 * a + 0.142857 * b" in findings(model)["collinear"]["message"]

    def test_nearly_collinear_columns_are_kept_and_named(self, rng):
        a, other = rng.normal(size=(2, 50))
        model = lw.fit(
            {"a": a, "other": other, "b": a + 1e-6 * rng.normal(size=50), "y": a + other}
        )
        assert findings(model)["near-collinear"]["columns"] == ["a", "b"]
        assert np.isfinite(coefs(model)).all()

    def test_a_huge_offset_is_not_a_constant(self):
        micros = 1.7e15 + np.arange(24.0)
        assert lw.fit({"t": micros, "y": 2 * np.arange(24.0)}).coef["t"] == pytest.approx(2)

    def test_a_power_that_repeats_another_column(self, rng):
        x = rng.integers(3, 20, 40).astype(float)
        y = rng.normal(size=40)
        model = lw.fit({"x": x, "square": x**2, "y": y}, degree=2)
        kept = coefs(model)[[0, 1, 2, 4]]
        assert_allclose(kept, exact_ols([x, x**2, x**4], y)[0], rtol=1e-12)

    @pytest.mark.parametrize("width", [12, 600])
    @pytest.mark.parametrize("standardize", [True, False])
    def test_more_terms_than_rows_give_the_minimum_norm(self, width, standardize, rng):
        x, y = rng.normal(3, 1, (8, width)) * rng.uniform(1, 50, width), rng.normal(size=8)
        model = lw.fit(x, y, standardize=standardize)
        scale = x.std(axis=0) if standardize else 1.0
        true = np.linalg.pinv((x - x.mean(axis=0)) / scale, rcond=1e-10) @ (y - y.mean()) / scale
        assert_allclose(coefs(model)[1:], true, rtol=1e-8, atol=1e-14)
        assert "underdetermined" in findings(model)

    def test_one_row_and_a_constant_target(self):
        assert lw.fit([[1.0, 2.0]], [5.0]).predict([[1.0, 2.0]]) == [5.0]
        model = lw.fit([[1.0], [2.0], [4.0]], [0.1] * 3)
        assert dict(model.coef) == {"intercept": 0.1, "x0": 0.0}
        assert model.to_dict()["metrics"]["train"]["r2"] is None


@pytest.mark.parametrize(
    "kind", ["plain", "weights", "origin", "offset", "ridge", "levels", "sparse"]
)
@pytest.mark.parametrize("condition", [300, 5e3, 1e6])
def test_a_corrected_solve_keeps_every_digit(condition, kind, rng, as_if_large):
    """Repeated rows line up the rounding errors, and have the answer of the distinct ones."""
    x, y = conditioned(rng, 240, 5, condition, noise=0.3)
    x = x + 1e4 if kind == "offset" else x
    weights = rng.uniform(0.1, 9, 240) if kind == "weights" else np.ones(240)
    level = np.arange(240) % 15
    columns = [*x.T, *(level == np.arange(1, 15)[:, None]) * 1] if kind == "levels" else list(x.T)
    coef, stderr = exact_ols(columns, y, weights, intercept=kind != "origin")
    rows = np.sort(np.arange(48_000) % 240)
    table = sparse.csr_array(x[rows]) if kind == "sparse" else pd.DataFrame(x[rows])
    options = {"weights": weights[rows]} if kind == "weights" else {"intercept": kind != "origin"}
    if kind == "levels":
        table["g"] = pd.Categorical(level[rows])
    if kind == "ridge":
        options = {"penalty": "ridge", "alpha": 1e-30}
    model = lw.fit(table, y[rows], se="classical", **options)
    slopes = np.s_[-len(columns) :]
    found = digits(coefs(model)[slopes], coef[slopes], np.std(columns, axis=1))
    solver = model.to_dict()["solver"]
    assert found >= 12 and solver["digits"] <= found
    assert solver["precision"] == "float64" or condition > 300
    assert_allclose(coefs(model)[0], coef[0], rtol=1e-10)
    if kind != "ridge":
        factor = np.sqrt((240 - len(coef)) / (48_000 - len(coef)))
        assert_allclose(stderrs(model), stderr * factor, rtol=1e-8)


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize("left", [0.0, 1e-9])
def test_a_suspected_dependency_is_settled_on_the_rows(left, family, rng, as_if_large):
    x = rng.normal(5, 1, (3000, 6)).round(2)
    x[:, 2], x[:, 5] = x[:, 0] - x[:, 1], 0.1 * x[:, 3] + left * rng.normal(size=3000)
    model = lw.fit(x, x[:, 0] + rng.normal(size=3000) > 5, family=family)
    assert np.flatnonzero(np.isnan(coefs(model)[1:])).tolist() == ([2] if left else [2, 5])
    assert model.to_dict()["solver"]["precision"] == ("double-double" if left else "float64")


def test_a_perfect_fit_gets_its_residual_from_the_rows(rng, as_if_large):
    x = rng.normal(size=(500, 3))
    y = x @ [1, 2, 3] + 1e-9 * rng.normal(size=500)
    model = lw.fit(x, y)
    assert_allclose(stderrs(model), exact_ols(x.T, y)[1], rtol=1e-8)
    assert model.to_dict()["solver"]["precision"] == "float64"


def test_levels_nested_in_others_are_left_out(rng, as_if_large):
    town = rng.integers(0, 180, 4000)
    frame = pd.DataFrame({"region": town // 12, "town": town, "y": rng.normal(size=4000)})
    model = lw.fit(frame, categorical="region,town")
    assert np.isnan(coefs(model)).sum() == 14 and model.to_dict()["df_residual"] == 4000 - 180
    assert_allclose(model.predict(frame), frame.groupby("town").y.transform("mean"), atol=1e-12)
