"""Bounds on coefficients: the fits, their errors, their reading, and what is said about them."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from databases import evaluated
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import coefs, conditioned, correlated, findings, stderrs
from scipy import stats
from scipy.optimize import lsq_linear, minimize
from scipy.special import expit
from sklearn import linear_model

import leastwise as lw
from leastwise import estimators
from leastwise.design.spec.bounds import Bound, parse_bounds
from leastwise.errors import DataError, UsageError
from leastwise.fitting.selection import cross_validation

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

INF = np.inf
FAMILIES = ["logistic", "probit", "poisson", "negative-binomial", "gamma", "tweedie", "huber"]
SLOPES = ["tv", "radio", "price", "web"]
# The rows put tv above its bound and radio below. The bound on price does not hold.
BOUNDS = "0 <= tv <= 0.3, radio >= 0.1, price <= 0"
BOX = np.array([[-INF, 0, 0.1, -INF, -INF], [INF, 0.3, INF, 0, INF]])


def sales(rng, family="linear", rows=300):
    frame = pd.DataFrame(rng.normal(size=(rows, 4)) + rng.normal(0, 0.5, (rows, 1)), columns=SLOPES)
    frame += [2, 1, 3, 0]
    frame = frame.assign(w=rng.uniform(0.5, 2, rows), shop=rng.integers(0, 15, rows))
    eta = (frame[SLOPES] @ [0.8, -0.4, -0.5, 0.3] + 0.3 * np.sin(frame.shop)).to_numpy()
    mean = 3 * np.exp(eta)
    targets = {
        "logistic": eta > rng.logistic(size=rows),
        "probit": eta > rng.normal(size=rows),
        "poisson": rng.poisson(mean),
        "negative-binomial": rng.poisson(rng.gamma(3, mean / 3)),
        "gamma": rng.gamma(3, mean / 3),
        "tweedie": rng.gamma(rng.poisson(mean**0.5), mean**0.5),
        "huber": eta + rng.standard_t(2, rows),
    }
    return frame.assign(y=targets.get(family, eta + rng.normal(size=rows)).astype(float))


def fit(frame, family="linear", formula="y ~ tv + radio + price + web", **options):
    power = 1.5 if family == "tweedie" else None
    options = {"bounds": BOUNDS, "power": power} | options
    return lw.fit(frame, formula=formula, family=family, **options)


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def written(names, box):
    return [
        f"{name} {sign} {float(end)!r}"
        for sign, ends in zip((">=", "<="), box, strict=True)
        for name, end in zip(names, ends, strict=True)
        if np.isfinite(end)
    ]


def by_scipy(x, y, box, weights=None):
    """SciPy's answer. It takes no equal bounds, and loses digits unless the columns are scaled."""
    root = np.ones(len(y)) if weights is None else np.sqrt(np.asarray(weights))
    x, y = np.asarray(x, float) * root[:, None], np.asarray(y) * root
    free = box[0] < box[1]
    coef = np.where(free, 0.0, box[0])
    if free.any():
        length = np.linalg.norm(x[:, free], axis=0)
        ends = box[:, free] * length
        found = lsq_linear(x[:, free] / length, y - x @ coef, ends, "bvls", 1e-15, max_iter=1000)
        coef[free] = found.x / length
    return coef


def random_box(rng, coef):
    """Bounds of every kind, on the scale of these coefficients."""
    low, high = np.sort(np.abs(coef) * rng.normal(size=(2, len(coef))), axis=0)
    none, zero = np.full(len(coef), INF), np.zeros(len(coef))
    kinds = [(-none, none), (low, none), (-none, high), (low, high), (zero, none), (-none, zero)]
    picks = rng.integers(0, len(kinds) + 1, len(coef))
    picks[-1] = picks[-1] or 1
    return np.array([*kinds, (low, low)])[picks, :, np.arange(len(coef))].T


def scores(family, y, eta, statistics):
    """Each row's derivative of the log-likelihood with respect to eta."""
    mean = np.exp(eta)
    theta = statistics.get("theta", 1)
    edge = 1.345 * statistics.get("scale", 1)
    sign = 2 * y - 1
    return {
        "linear": lambda: y - eta,
        "logistic": lambda: y - expit(eta),
        "probit": lambda: sign * stats.norm.pdf(eta) / stats.norm.cdf(sign * eta),
        "poisson": lambda: y - mean,
        "negative-binomial": lambda: (y - mean) * theta / (theta + mean),
        "gamma": lambda: y / mean - 1,
        "tweedie": lambda: (y - mean) / mean**0.5,
        "huber": lambda: np.clip(y - eta, -edge, edge),
    }[family]()


def assert_optimal(model, x, y, box, weights=None, l1=0.0, l2=0.0, tolerance=1e-6):
    """No coefficient is outside its bounds, and none has a move within them that gains."""
    result, coef, y = model.to_dict(), coefs(model), np.asarray(y)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    score = scores(result["family"], y, x @ coef, result["statistics"]) * weights
    gain = score @ x / weights.sum() - l2 * coef
    up = np.where(coef < box[1], gain - np.where(coef >= 0, l1, -l1), 0)
    down = np.where(coef > box[0], -gain - np.where(coef <= 0, l1, -l1), 0)
    assert result["solver"]["converged"]
    assert np.all((box[0] <= coef) & (coef <= box[1]))
    assert np.maximum(up, down).max() <= tolerance * np.abs(score).mean()


def penalised(x, y, box, alpha, l1_ratio, family="linear"):
    """The minimum by L-BFGS-B, with each slope split into its positive and its negative part."""
    width = x.shape[1]
    scale = np.append(0, x[:, 1:].std(axis=0))
    l1, l2 = alpha * l1_ratio * scale, alpha * (1 - l1_ratio) * scale**2

    def objective(parts):
        coef = parts[:width] - parts[width:]
        eta = x @ coef
        loss = np.mean((y - eta) ** 2) / 2 if family == "linear" else np.mean(np.exp(eta) - y * eta)
        mean = eta if family == "linear" else np.exp(eta)
        slope = l2 * coef + (mean - y) @ x / len(y)
        value = loss + l2 @ coef**2 / 2 + np.tile(l1, 2) @ parts
        return value, np.append(l1 + slope, l1 - slope)

    ends = np.maximum(np.hstack([box, -box[::-1]]), 0)
    options = {"ftol": 0, "gtol": 1e-10}
    parts = minimize(objective, ends[0], jac=True, bounds=ends.T, options=options).x
    return parts[:width] - parts[width:]


# Least squares.


@settings(max_examples=16)
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 8, 52]), st.booleans(), st.booleans())
def test_least_squares_equals_scipy(seed, width, weighted, intercept):
    rng = np.random.default_rng(seed)
    x, y = conditioned(rng, 2 * width + 20, width, 10 ** rng.uniform(0, 5), noise=0.1)
    x = (x + rng.normal(size=width)) * 10 ** rng.uniform(-6, 6, width)
    weights = rng.uniform(0.1, 5, len(y)) if weighted else None
    matrix = with_ones(x) if intercept else x
    length = np.linalg.norm(matrix, axis=0)
    box = random_box(rng, np.linalg.norm(y) / length)
    names = ["intercept"] * intercept + [f"x{at}" for at in range(width)]
    options = {"weights": weights, "intercept": intercept, "se": "classical"}
    model = lw.fit(x, y, bounds=written(names, box), **options)
    expected = by_scipy(matrix, y, box, weights)
    size = np.abs(expected * length).max() + np.linalg.norm(y)
    assert_allclose(coefs(model) * length, expected * length, atol=1e-8 * size)
    assert np.all((box[0] <= coefs(model)) & (coefs(model) <= box[1]))
    held = (coefs(model) == box).any(axis=0)
    assert np.array_equal(np.isnan(stderrs(model)), held)
    assert ("at-bound" in findings(model)) == held.any()
    if not held.all():
        rest = y - matrix[:, held] @ expected[held]
        oracle = sm.WLS(rest, (matrix / length)[:, ~held], 1.0 if weights is None else weights)
        assert_allclose((stderrs(model) * length)[~held], oracle.fit().bse, rtol=1e-6)


def test_bounds_that_do_not_hold_change_nothing(rng):
    frame = sales(rng)
    model, plain = fit(frame, bounds="tv >= 0, price <= 0"), fit(frame, bounds=None)
    assert_allclose([coefs(model), stderrs(model)], [coefs(plain), stderrs(plain)], rtol=1e-12)
    assert model.to_dict()["statistics"] == pytest.approx(plain.to_dict()["statistics"])
    assert "at-bound" not in findings(model)


@pytest.mark.parametrize("centre", [0, 2000])
def test_powers_are_bounded_as_they_are_printed(rng, centre):
    x = centre + rng.uniform(0, 10, 100)
    y = np.sin((x - centre) / 3) + rng.normal(0, 0.1, 100)
    model = lw.fit({"x": x, "y": y}, "y", degree=3, bounds="x^3 <= 0, x >= 0")
    box = np.array([[-INF, 0, -INF, -INF], [INF, INF, INF, 0]])
    assert_allclose(coefs(model), by_scipy(np.vander(x, 4, True), y, box), rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize(
    ("bounds", "lower"),
    [
        ("g >= 0", [-INF, 0, 0, -INF, -INF]),
        ("g[r] >= -0.5", [-INF, -INF, -0.5, -INF, -INF]),
        ("g >= -0.5, g[q] >= 2", [-INF, 2, -0.5, -INF, -INF]),
        ("tv:g >= 0.2", [-INF, -INF, -INF, 0.2, 0.2]),
        (". >= 0", [0, 0, 0, 0, 0]),
    ],
)
def test_a_category_is_bounded_by_term_or_by_level(rng, bounds, lower):
    frame = sales(rng).assign(g=rng.choice(list("pqr"), 300))
    q, r = frame.g == "q", frame.g == "r"
    frame["y"] += 1.0 * q - 1.0 * r
    model = fit(frame, formula="y ~ tv + g + tv:g", bounds=bounds)
    x = with_ones(np.column_stack([frame.tv, q, r, frame.tv * q, frame.tv * r]))
    box = np.array([[-INF, *lower], [INF] * 6])
    assert_allclose(coefs(model), by_scipy(x, frame.y, box), atol=1e-10)


# The other families.


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", [1, 2])
def test_every_family_meets_the_optimality_conditions(family, seed):
    rng = np.random.default_rng(seed)
    frame = sales(rng, family)
    box = random_box(rng, np.array([1, 0.5, 0.5, 0.5, 0.5]))
    weights = frame.w if seed == 1 and family != "huber" else None
    model = fit(frame, family, bounds=written(["intercept", *SLOPES], box), weights=weights)
    assert_optimal(model, with_ones(frame[SLOPES]), frame.y, box, weights)


@pytest.mark.parametrize("family", ["linear", *FAMILIES])
@pytest.mark.parametrize(
    ("errors", "holds_intercept"),
    [({"se": "classical"}, False), ({"cluster": "shop"}, False), ({"se": "hc1"}, True)],
)
@pytest.mark.usefixtures("as_if_large")
def test_errors_are_those_of_the_held_terms_as_an_offset(rng, family, errors, holds_intercept):
    frame = sales(rng, family)
    frame["known"] = 0.3 * frame.tv + 0.1 * frame.radio - 3 * holds_intercept
    bounds = "tv = 0.3, radio = 0.1, intercept <= -3" if holds_intercept else BOUNDS
    model = fit(frame, family, bounds=bounds, **errors)
    formula = "y ~ price + web + offset(known)" + " - 1" * holds_intercept
    oracle = fit(frame, family, formula, bounds=None, **errors)
    assert (model.coef["tv"], model.coef["radio"]) == (0.3, 0.1)
    assert np.isnan([model.stderr["tv"], model.stderr["radio"]]).all()
    for name in oracle.coef:
        assert model.coef[name] == pytest.approx(oracle.coef[name], rel=1e-6)
        assert model.stderr[name] == pytest.approx(oracle.stderr[name], rel=1e-6)
    assert model.to_dict()["df_residual"] == oracle.to_dict()["df_residual"]
    is_textbook = errors.get("se") == "classical" or "held-out residuals" not in model.summary()
    for kind in ("confidence", "prediction") if is_textbook else ("confidence",):
        found, expected = (each.interval(frame[:5], kind=kind) for each in (model, oracle))
        assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("family", ["linear", "poisson"])
@pytest.mark.parametrize(
    "errors", [{"se": "hc3"}, {"se": "hc3", "cluster": "shop"}, {"se": "hac", "lags": 3}]
)
@pytest.mark.usefixtures("as_if_large")
def test_leverage_and_lags_take_the_held_terms_as_known(rng, family, errors):
    frame = sales(rng, family).eval("known = 0.3 * tv + 0.1 * radio")
    model = fit(frame, family, weights="w", **errors)
    formula = "y ~ price + web + offset(known)"
    oracle = fit(frame, family, formula, bounds=None, weights="w", **errors)
    assert_allclose(stderrs(model)[[0, 3, 4]], stderrs(oracle), rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "gamma"])
@pytest.mark.parametrize(
    ("place", "lower", "upper"), [(1, 8, INF), (3, -INF, -8), (0, 40, INF), (0, -INF, -40)]
)
@pytest.mark.usefixtures("as_if_large")
def test_a_bound_far_from_the_rows(rng, family, place, lower, upper):
    frame = sales(rng, family)
    box = np.repeat([[-INF], [INF]], 5, axis=1)
    box[:, place] = lower, upper
    model = fit(frame, family, bounds=written(["intercept", *SLOPES], box))
    assert_optimal(model, with_ones(frame[SLOPES]), frame.y, box)


@pytest.mark.parametrize("family", ["huber", "negative-binomial"])
def test_a_family_estimates_its_parameter_where_no_slope_moves(rng, family):
    frame = sales(rng, family)
    model = fit(frame, family, "y ~ radio + web", bounds=". = 0")
    found = model.to_dict()["statistics"]
    if family == "huber":
        residuals = frame.y - model.coef["intercept"]
        assert found["scale"] == pytest.approx(residuals.abs().median() / 0.6745, rel=1e-4)
        assert scores(family, frame.y, model.coef["intercept"], found).mean() == pytest.approx(
            0, abs=1e-8
        )
    else:
        oracle = sm.NegativeBinomial(frame.y, np.ones(300)).fit(disp=0, gtol=1e-9)
        assert found["theta"] == pytest.approx(1 / oracle.params["alpha"], rel=1e-4)


# Penalties.


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize(("penalty", "share"), [("ridge", 0), ("lasso", 1), ("elastic-net", 0.5)])
@pytest.mark.parametrize("least_intercept", [-INF, 2])
@pytest.mark.usefixtures("as_if_large")
def test_a_penalty_meets_the_optimality_conditions(rng, family, penalty, share, least_intercept):
    frame = sales(rng, family)
    box = BOX.copy()
    box[0, 0] = least_intercept
    bounds = written(["intercept", *SLOPES], box)
    model = fit(frame, family, bounds=bounds, penalty=penalty, alpha=0.03)
    x = with_ones(frame[SLOPES])
    scale = x.std(axis=0)
    assert_optimal(
        model, x, frame.y, box, l1=0.03 * share * scale, l2=0.03 * (1 - share) * scale**2
    )


@pytest.mark.parametrize(("rows", "width"), [(200, 70), (40, 120)])
@pytest.mark.parametrize(("penalty", "share"), [("ridge", 0), ("lasso", 1)])
@pytest.mark.parametrize("least_intercept", [-INF, 30])
def test_a_penalty_on_many_terms(rng, rows, width, penalty, share, least_intercept):
    x, y = correlated(rng, rows, width)
    box = random_box(rng, np.full(width + 1, 0.3))
    box[:, 0] = least_intercept, INF
    bounds = written(["intercept", *(f"x{at}" for at in range(width))], box)
    model = lw.fit(x, y, bounds=bounds, penalty=penalty, alpha=0.1)
    scale = with_ones(x).std(axis=0)
    assert_optimal(
        model, with_ones(x), y, box, l1=0.1 * share * scale, l2=0.1 * (1 - share) * scale**2
    )


@pytest.mark.parametrize("family", ["linear", "poisson"])
@pytest.mark.parametrize(("penalty", "share"), [("ridge", 0), ("lasso", 1), ("none", 0)])
@pytest.mark.parametrize("least_intercept", [-INF, 2])
@pytest.mark.usefixtures("as_if_large")
def test_folds_and_paths_keep_within_the_bounds(
    rng, monkeypatch, family, penalty, share, least_intercept
):
    monkeypatch.setattr(cross_validation, "GRID_SIZE", 7)
    frame = sales(rng, family, 120).assign(shop=np.arange(120) % 3)
    box = BOX.copy()
    box[0, 0] = least_intercept
    bounds = written(["intercept", *SLOPES], box)
    model = fit(frame, family, bounds=bounds, penalty=penalty, cv=3, groups="shop")
    result = model.to_dict()
    x, y = with_ones(frame[SLOPES]), frame.y.to_numpy()
    alphas = result["validation"]["alphas"] or [0.0]
    for at in range(0, len(alphas), 2):
        eta = np.zeros(120)
        for shop in range(3):
            out = (frame.shop == shop).to_numpy()
            eta[out] = x[out] @ penalised(x[~out], y[~out], box, alphas[at], share, family)
        loss = np.mean((y - eta) ** 2)
        if family == "poisson":
            loss = sm.families.Poisson().deviance(y, np.exp(eta)) / 120
        assert result["validation"]["loss"][at] == pytest.approx(loss, rel=1e-3)
        if penalty != "none":
            found = [result["path"]["coef"].get(name, [0] * 7)[at] for name in SLOPES]
            assert_allclose(found, penalised(x, y, box, alphas[at], share, family)[1:], atol=2e-3)
    expected = penalised(x, y, box, result["alpha"] or 0.0, share, family)
    assert_allclose(coefs(model), expected, atol=1e-5)


# The other parts of a model.


@pytest.mark.parametrize("family", ["linear", "poisson", "gamma"])
@pytest.mark.parametrize("options", [{"se": "classical"}, {"se": "hc1"}, {"bounds": ". = 0.1"}])
@pytest.mark.usefixtures("as_if_large")
def test_absorbed_effects_equal_dummies(rng, family, options):
    frame = sales(rng, family).assign(week=np.arange(300) % 7)
    model = fit(frame, family, "y ~ tv + radio + price + web | shop + week", weights="w", **options)
    if "bounds" in options:
        options = {"bounds": [f"{name} = 0.1" for name in SLOPES]}
    formula = "y ~ tv + radio + price + web + C(shop) + C(week)"
    oracle = fit(frame, family, formula, weights="w", **options)
    for found, expected in (model.coef, oracle.coef), (model.stderr, oracle.stderr):
        assert_allclose([found[n] for n in SLOPES], [expected[n] for n in SLOPES], rtol=1e-5)
    assert_allclose(model.predict(frame), oracle.predict(frame), rtol=1e-5)
    assert findings(model)["at-bound"] == findings(oracle)["at-bound"]


@pytest.mark.parametrize("family", ["linear", "poisson"])
@pytest.mark.parametrize("curve", ["spline(web)", "spline(web, 4)"])
@pytest.mark.usefixtures("as_if_large")
def test_a_curve_beside_bounded_terms(rng, family, curve):
    frame = sales(rng, family).eval("known = 0.3 * tv + 0.1 * radio")
    frame["y"] += np.round(3 + 3 * np.sin(2 * frame.web))
    bounds = "tv = 0.3, radio >= 0.1, price <= 0"
    model = fit(frame, family, f"y ~ tv + radio + price + {curve}", bounds=bounds, se="classical")
    oracle = fit(frame, family, f"y ~ price + {curve} + offset(known)", bounds=None, se="classical")
    assert_allclose(model.predict(frame), oracle.predict(frame), rtol=1e-3, atol=1e-3)
    assert model.stderr["price"] == pytest.approx(oracle.stderr["price"], rel=1e-3)
    for name in (".", curve):
        with pytest.raises(UsageError, match="make a curve only together"):
            fit(frame, family, f"y ~ tv + {curve}", bounds=f"{name} >= 0")


def test_held_out_rows_are_scored_by_the_bounded_fit(rng):
    frame = sales(rng)
    model = fit(frame, test_size=0.2, split="ordered")
    x = with_ones(frame[SLOPES])
    expected = by_scipy(x[:240], frame.y[:240], BOX)
    assert_allclose(coefs(model), expected)
    error = np.mean((frame.y - x @ expected)[240:] ** 2)
    assert model.to_dict()["metrics"]["test"]["mse"] == pytest.approx(error)


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso", "alpha": 0.05}])
def test_an_update_keeps_the_bounds(rng, tmp_path, options):
    frame = sales(rng)
    frame.loc[:59, "y"] += (0.8 * frame.radio - 0.8 * frame.tv + frame.price)[:60]
    first = fit(frame[:60], updatable=True, **options)
    first.save(tmp_path / "first.json")
    model = lw.load(tmp_path / "first.json").update(frame[60:200]).update(frame[200:])
    whole = fit(frame, **(options or {"se": "classical"}))
    assert first.coef["tv"] < model.coef["tv"] == 0.3
    assert findings(model)["at-bound"] == findings(whole)["at-bound"]
    assert_allclose([coefs(model), stderrs(model)], [coefs(whole), stderrs(whole)], atol=1e-9)
    if not options:
        assert_allclose(coefs(model), by_scipy(with_ones(frame[SLOPES]), frame.y, BOX))


# Separation and dependent columns.


def separated(rng, family):
    """Rows whose likelihood rises for ever as the coefficient of `rare` falls."""
    frame = sales(rng, family).assign(rare=(np.arange(300) < 12) * 1.0)
    return frame.assign(y=frame.y * (1 - frame.rare))


@pytest.mark.parametrize("family", ["logistic", "probit", "poisson"])
@pytest.mark.parametrize("least", [0, -12])
@pytest.mark.usefixtures("as_if_large")
def test_a_bound_in_the_way_leaves_no_separation(rng, family, least):
    frame = separated(rng, family)
    model = fit(frame, family, "y ~ tv + rare", bounds=f"rare >= {least}")
    assert model.coef["rare"] == least
    assert "separation" not in findings(model)
    assert model.to_dict()["rows"]["used"] == 300
    box = np.array([[-INF, -INF, least], [INF] * 3])
    assert_optimal(model, with_ones(frame[["tv", "rare"]]), frame.y, box)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
@pytest.mark.parametrize("bounds", ["rare <= 0", "tv <= 0.1", "intercept <= -2"])
def test_a_bound_out_of_the_way_leaves_separation(rng, family, bounds):
    frame = separated(rng, family)
    model = fit(frame, family, "y ~ tv + rare", bounds=bounds)
    assert "rare" in findings(model)["separation"]["columns"]
    rest = fit(frame[12:], family, "y ~ tv", bounds=None if "rare" in bounds else bounds)
    assert_allclose(coefs(model)[:2], coefs(rest), rtol=1e-5)


@pytest.mark.parametrize("bounds", ["x <= 2", "-1 <= x <= 2", "x <= 0", "intercept >= -3"])
def test_a_bound_settles_complete_separation(bounds):
    x = np.arange(1.0, 21)
    model = lw.fit({"x": x, "y": x > 10}, "y", family="logistic", bounds=bounds)
    (bound,) = parse_bounds(bounds)
    box = np.repeat([[-INF], [INF]], 2, axis=1)
    box[:, int(bound.name == "x")] = bound[1:]
    assert "separation" not in findings(model)
    assert_optimal(model, with_ones(x), 1.0 * (x > 10), box)


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_dependent_columns(rng, family):
    frame = sales(rng, family).eval("twin = 2 * web").eval("total = tv + radio")
    model = fit(frame, family, "y ~ tv + radio + price + web + twin")
    assert_allclose(model.predict(frame), fit(frame, family).predict(frame), rtol=1e-7)
    for bounds in ("tv <= 0.3", "total >= 0", ". >= 0"):
        with pytest.raises(DataError, match="depend on each other"):
            fit(frame, family, "y ~ tv + radio + total", bounds=bounds)
    model = fit(
        frame, family, "y ~ tv + radio + total", bounds=". >= 0", penalty="ridge", alpha=0.1
    )
    x = with_ones(frame[["tv", "radio", "total"]])
    box = np.array([[-INF, 0, 0, 0], [INF] * 4])
    assert_optimal(model, x, frame.y, box, l2=0.1 * x.var(axis=0))


# Reading.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tv>=0,price<=0", [("tv", 0, INF), ("price", -INF, 0)]),
        (" . > 0 , ", [(".", 0, INF)]),
        ("-1e-3 ≤ tv spend ≤ +.5", [("tv spend", -1e-3, 0.5)]),
        ("2 >= tv >= -1., 0 > price", [("tv", -1, 2), ("price", -INF, 0)]),
        ("tv = 1, 2 == web", [("tv", 1, 1), ("web", 2, 2)]),
        ("2024 >= 0", [("2024", 0, INF)]),
        ("0 <= 2024 <= 1", [("2024", 0, 1)]),
        ("cost-per-click+tax >= -1", [("cost-per-click+tax", -1, INF)]),
        (
            "city[Rome, NY] >= 0, age[<=30] <= 0",
            [("city[Rome, NY]", 0, INF), ("age[<=30]", -INF, 0)],
        ),
        ("I((a > 0) * log(abs(b))) >= 0", [("I((a > 0) * log(abs(b)))", 0, INF)]),
        ("`a, b >= (c` <= 1, `it``s` >= 0", [("a, b >= (c", -INF, 1), ("it`s", 0, INF)]),
        ("g[(0, 5]] >= 0, g[[5, 9)] >= 1", [("g[(0, 5]]", 0, INF), ("g[[5, 9)]", 1, INF)]),
    ],
)
def test_reading(text, expected):
    bounds = parse_bounds(text)
    assert list(bounds) == expected
    assert parse_bounds([str(bound) for bound in bounds]) == bounds


@given(st.text(" a1.,`[]()<>=-e\n", min_size=1, max_size=12), st.floats(-1e300, 1e300))
def test_any_bound_is_read_back_as_it_is_saved(name, end):
    for bound in Bound(name, end), Bound(name, upper=end), Bound(name, end, 2e300):
        assert parse_bounds(str(bound)) == (bound,)


@pytest.mark.parametrize("name", ["tv spend", "a, b", "cost (€)", "p<5", "x[1", "it`s", "7", "-a"])
def test_awkward_names_of_columns(rng, name):
    frame = sales(rng)[["tv", "web", "y"]].rename(columns={"tv": name})
    model = lw.fit(frame, "y", bounds=f"`{name.replace('`', '``')}` <= 0.25", updatable=True)
    assert model.coef[name] == model.update(frame[::-2]).coef[name] == 0.25


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        *((text, "cannot read") for text in ("", "tv", "tv >= web", "tv >= 0 web >= 0", ">= 0")),
        *((text, "cannot read") for text in ("tv >= 0,5", "tv => 0", "tv >= nan", "tv >= 0; a<0")),
        *((text, "cannot read") for text in ("tv, web >= 0", ",", "(tv >= 0", "0 < tv < 1 < 2")),
        ("tv >= 1e999", "too large"),
        ("tv >= 1, tv <= 0", "No coefficient of tv is at least 1 and at most 0"),
        ("raido >= 0", "Did you mean 'radio'"),
        ("tv + web <= 1", "no term of the model"),
        ("tv != 0", "no term of the model"),
        ("y >= 0", "no term of the model"),
        *((wrong, "takes text") for wrong in ([], (0, 1), 0)),
    ],
)
def test_mistakes_are_named(rng, bounds, message):
    with pytest.raises(UsageError, match=message):
        fit(sales(rng, rows=20), bounds=bounds)


@pytest.mark.parametrize(
    "piece", [" ", "1", "`", "``a", "(", "()", "[", "[]", "a ", "1 < ", "``", ","]
)
def test_long_text_is_refused_briefly(piece):
    with pytest.raises(UsageError) as refusal:
        parse_bounds("1" + piece * 100_000 + "x >")
    assert len(str(refusal.value)) < 400


def test_repeated_flags_add_up(rng, cli, write):
    path = write(sales(rng)[[*SLOPES, "y"]].to_csv(index=False))
    flags = "--bounds", "tv <= 0.3", "--bounds", "-0.1<=radio", "--bounds", "web = 0,"
    result = json.loads(cli("fit", path, *flags, "--bounds", ". >= -9", "--json").out)
    assert result["bounds"] == ["tv <= 0.3", "radio >= -0.1", "web = 0", ". >= -9"]


# What is said.


@pytest.fixture(params=["fitted", "loaded"])
def held(request, rng, tmp_path):
    frame = sales(rng)
    model = fit(frame, bounds="tv <= 0.3, radio >= 0")
    if request.param == "loaded":
        model.save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
    return model, frame


def test_a_held_term_is_never_tested(held):
    model, _ = held
    for term in model.to_dict()["terms"][1:3]:
        assert {term[key] for key in ("stderr", "p_value", "ci_low", "ci_high")} == {None}
    assert model.to_dict()["statistics"].get("f_statistic") is None
    assert "The bounds hold tv at 0.3 and radio at 0." in " ".join(model.summary().split())
    assert np.isnan(model.vcov[1:3]).all()
    for hypothesis in ("radio", "tv = 0", "tv = web"):
        with pytest.raises(UsageError, match="no standard error"):
            model.test(hypothesis)
    assert model.test("web = 0")["p_value"] == pytest.approx(model.table()["p_value"][-1])


def test_an_effect_that_a_bound_set_is_not_given_as_measured(held):
    model, frame = held
    explanation = " ".join(str(model.explain(frame)).split())
    assert "0.1 more tv: 0.03 more. A bound holds it, so this does not come from" in explanation
    assert "radio: Its bound holds it at no effect." in explanation
    assert explanation.count("give or take") == 2


@pytest.mark.parametrize("held", ["loaded"], indirect=True)
def test_the_report_and_the_table_give_a_held_term_no_error(held, tmp_path):
    model, frame = held
    model.report(tmp_path / "report.html", frame)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "0.03 more. A bound holds it" in page
    assert "The bounds hold tv at 0.3 and radio at 0." in page
    table = lw.tabulate(model, keep="tv,radio").split("Model")[0].split("tv")[1]
    assert not set("*(") & set(table)


@pytest.mark.parametrize("bounds", [BOUNDS, "tv = 0.3, radio = 0.1, intercept = 1"])
def test_no_row_has_leverage_through_a_held_term(rng, bounds):
    frame = sales(rng)
    model = fit(frame, bounds=bounds, diagnose=True)
    holds_intercept = "intercept" in bounds
    rest = frame.y - 0.3 * frame.tv - 0.1 * frame.radio - holds_intercept
    x = with_ones(frame[["price", "web"]])[:, int(holds_intercept) :]
    cooks = sm.OLS(rest, x).fit().get_influence().cooks_distance[0]
    found = [row["cooks_distance"] for row in model.to_dict()["diagnostics"]["influential"]]
    assert_allclose(found, np.sort(cooks)[::-1][:5])


def test_sql_has_the_held_values(held):
    model, frame = held
    x = with_ones(frame[SLOPES])
    box = np.array([[-INF, -INF, 0, -INF, -INF], [INF, 0.3, INF, INF, INF]])
    found = evaluated(model.to_sql("sqlite"), "sqlite", frame)
    assert_allclose(found, x @ by_scipy(x, frame.y, box), atol=1e-10)


# The scikit-learn estimators.


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("width", [8, 60])
def test_positive_estimators_equal_scikit_learn(rng, name, intercept, width):
    x, y = correlated(rng, 150, width)
    weights = rng.uniform(0.5, 2, 150)
    options = {"positive": True, "fit_intercept": intercept}
    exact = {} if name == "LinearRegression" else {"tol": 1e-12, "max_iter": 100_000}
    found = getattr(estimators, name)(**options).fit(x, y, weights)
    expected = getattr(linear_model, name)(**options, **exact).fit(x, y, weights)
    assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    assert found.intercept_ == pytest.approx(expected.intercept_, abs=1e-4)
    assert found.coef_.min() == 0


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_positive_cross_validation_equals_scikit_learn(rng, name):
    x, y = correlated(rng, 100, 8)
    found = getattr(estimators, name)(positive=True).fit(x, y)
    expected = getattr(linear_model, name)(positive=True, tol=1e-10, max_iter=10_000).fit(x, y)
    assert found.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(found.coef_, expected.coef_, atol=1e-5)


def three_slopes(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["up", "down", "idle"])
    return frame.assign(y=2 * frame.up - frame.down + rng.normal(0, 0.1, 300))


@pytest.mark.parametrize("exception", ["down <= 0", "down >= -5", "down <= -0.5"])
def test_a_named_bound_is_an_exception_to_those_on_every_slope(rng, exception):
    model = lw.fit(three_slopes(rng), "y", bounds=f". >= 0, {exception}, up <= 1.5")
    assert model.coef["down"] == pytest.approx(-1, abs=0.1) and model.coef["up"] == 1.5
    assert lw.fit(three_slopes(rng), "y", bounds=". >= 0, down <= 5").coef["down"] == 0


def test_a_zero_of_the_bounds_is_told_from_one_of_the_lasso(rng):
    model = lw.fit(three_slopes(rng), "y", bounds=". >= 0", penalty="lasso", alpha=0.3)
    assert model.coef["down"] == model.coef["idle"] == 0
    assert findings(model)["at-bound"]["columns"] == ["down"]
    assert ". >= 0" in str(lw.tabulate([model]))
