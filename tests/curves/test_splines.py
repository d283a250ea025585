"""Splines, against R's ns and mgcv as answers/make.R wrote them, and against known curves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import findings, table_for
from scipy import special, stats

import leastwise as lw
from leastwise.passes import knots

R = json.loads((Path(__file__).parent / "answers" / "answers.json").read_text())
CURVES = {
    "wave": lambda x: np.sin(6 * x),
    "line": lambda x: x - 0.5,
    "bump": lambda x: 2 * np.exp(-50 * (x - 0.4) ** 2),
    "root": lambda x: np.sqrt(x + 0.02),
}
FAMILIES = {  # how a target is drawn, and how a mean leads back to the curve
    "linear": (lambda u, f: f + 0.5 * special.ndtri(u), lambda mean: mean),
    "poisson": (lambda u, f: stats.poisson.ppf(u, np.exp(f + 1)), lambda mean: np.log(mean) - 1),
    "logistic": (lambda u, f: 1 * (u < special.expit(f)), special.logit),
}


def scattered(rows, turn):
    place = np.arange(1, rows + 1)
    return (place * np.sqrt(2) % 1) ** 1.5, np.sin(place + 1000 * turn) * 43758.5453 % 1


@pytest.mark.parametrize("size", R["natural"])
def test_natural_splines_predict_as_ns(size, monkeypatch):
    monkeypatch.setattr(knots, "_KEPT", 32)  # so that the knots take several rounds
    x, u = scattered(9000, 1)
    rows = {"x": x.round(4), "y": FAMILIES["linear"][0](u, np.sin(6 * x.round(4)))}
    model = lw.fit(rows, formula=f"y ~ spline(x, {size})")
    assert_allclose(model.predict({"x": R["at"]}), R["natural"][size], atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("curve", CURVES)
def test_as_near_the_truth_as_mgcv_with_bands_that_cover(family, curve):
    (draw, link), errors, covered = FAMILIES[family], [], []
    for turn in range(1, 9):
        x, u = scattered(400, turn)
        true = CURVES[curve](x)
        model = lw.fit({"x": x, "y": draw(u, true)}, formula="y ~ spline(x)", family=family)
        errors.append(link(model.predict({"x": x})) - true)
        low, high = map(link, model.interval({"x": x}, kind="confidence"))
        covered.append((low < true) & (true < high))
    assert np.sqrt(np.mean(np.square(errors))) < 1.1 * R["smooth"][family][curve]
    assert np.mean(covered) > 0.78  # of eight samples, each of whose rows miss together


def test_a_line_costs_one_degree_of_freedom_and_a_flat_curve_is_rarely_significant(rng):
    found = []
    for _ in range(60):
        x, z, noise = rng.normal(size=(3, 150))
        model = lw.fit({"x": x, "z": z, "y": x + noise}, formula="y ~ spline(x) + spline(z)")
        found.append(model.to_dict()["curves"])
    assert np.median([line["edf"] for line, _ in found]) < 1.1
    assert max(line["p_value"] for line, _ in found) < 1e-6
    assert np.mean([flat["p_value"] < 0.05 for _, flat in found]) < 0.15


@pytest.mark.parametrize("family", ["probit", "negative-binomial", "gamma", "tweedie"])
def test_other_families_find_their_straight_line(rng, family):
    frame = table_for(family, rng, 1500)
    curved, plain = (
        lw.fit(frame, formula=f"y ~ {term} + g", family=family, cluster="k")
        for term in ("spline(a)", "a")
    )
    assert curved.to_dict()["curves"][0]["edf"] < 3.5 and curved.to_dict()["solver"]["converged"]
    assert_allclose(curved.coef["g[q]"], plain.coef["g[q]"], atol=0.02)
    assert_allclose(curved.stderr["g[q]"], plain.stderr["g[q]"], rtol=0.05)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("term", ["spline(x)", "spline(x, 5)"])
def test_beside_effects_it_is_the_model_with_dummies(rng, family, term):
    x, u = scattered(600, 1)
    g = rng.integers(0, 8, 600)
    rows = {"x": x, "g": g, "y": FAMILIES[family][0](u, np.sin(6 * x) + g / 8)}
    models = [lw.fit(rows, formula=f"y ~ {term} {g}", family=family) for g in ("| g", "+ C(g)")]
    # Beside effects, logistic slopes lose their bias, which is about 1 part in the 75 rows a level.
    tolerance = 2e-2 if family == "logistic" else 2e-3
    assert_allclose(*(model.predict(rows) for model in models), rtol=2e-3, atol=tolerance)
    assert_allclose(*(model.to_dict()["curves"][0]["edf"] for model in models), atol=0.05)


def test_knots_are_those_of_the_training_rows_for_a_file_and_a_frame(
    write, small_parts, monkeypatch
):
    monkeypatch.setattr(knots, "_KEPT", 32)
    x, u = scattered(500, 1)
    frame = pd.DataFrame({"x": x.round(6), "z": u.round(6), "y": np.sin(6 * x + u).round(6)})
    formula, wild = "y ~ spline(x) + spline(z, 3)", frame[:125].assign(x=50.0, z=9.0)
    whole = write(pd.concat([frame, wild]).to_csv(index=False))
    held = lw.fit(whole, formula=formula, test_size=0.2, split="ordered")
    assert_allclose(held.predict(frame), lw.fit(frame, formula=formula).predict(frame), atol=1e-8)


@pytest.mark.parametrize("family", R["influence"])
def test_leverage_and_cooks_distance_are_mgcvs(family):
    x, u = scattered(120, 1)
    x, w = np.floor(12 * x), 1 + (family == "linear") * np.arange(1, 121) % 3
    rows = {"x": x, "w": w, "y": FAMILIES[family][0](u, np.sin(x / 2)) + 12 * (np.arange(120) == 0)}
    model = lw.fit(rows, formula="y ~ spline(x)", family=family, weights="w", diagnose=True)
    found, wanted = model.to_dict()["diagnostics"]["influential"], R["influence"][family]
    assert_allclose([row["leverage"] for row in found], wanted["leverage"], rtol=0.01)
    assert_allclose([row["cooks_distance"] for row in found], wanted["cook"], rtol=0.01)


@pytest.mark.parametrize("formula", ["y ~ spline(x)", "y ~ spline(x) | g"])
def test_a_lone_outlier_that_the_curve_runs_through_is_named(rng, write, formula):
    x, y = np.append(np.arange(1.0, 9), np.zeros(992)), rng.normal(size=1000) / 3
    y[4] += 5
    frame = pd.DataFrame({"x": x, "g": np.arange(1000) % 5, "y": y})
    model = lw.fit(write(frame.to_csv(index=False)), formula=formula, test_size=0, diagnose=True)
    assert "line 6 " in findings(model)["influential"]["message"]


def test_the_thin_ends_of_a_clean_curve_are_rarely_called_influential(rng):
    tables = ({"x": x, "y": np.sin(2 * x) + e / 2} for x, e in rng.normal(size=(40, 2, 100)))
    models = (lw.fit(rows, formula="y ~ spline(x)", diagnose=True) for rows in tables)
    assert sum("influential" in findings(model) for model in models) <= 3


def test_the_advice_for_a_curve_works(rng):
    x, noise = rng.normal(size=(2, 400))
    rows = {"x": x, "y": np.abs(x) + noise / 2}
    assert "spline(x)" in findings(lw.fit(rows, diagnose=True))["nonlinear"]["message"]
    assert not lw.fit(rows, formula="y ~ spline(x)", diagnose=True).findings
    with pytest.raises(lw.UsageError, match=r"spline\(x, 4\)"):
        lw.fit(rows, formula="y ~ spline(x)", family="quantile")


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize(("power", "unit"), [(3, 1e6), (3, 1e15), (3, 1e-9), (1.1, 1e9)])
def test_a_curve_is_found_in_any_units_of_the_target(rng, power, unit, auto):
    x, grid = rng.uniform(0, 1, 600), np.linspace(0.05, 0.95, 19)
    y = unit * rng.gamma(30, np.exp(0.5 * CURVES["wave"](x)) / 30)
    terms = {"target": "y", "auto": True} if auto else {"formula": "y ~ spline(x)"}
    model = lw.fit({"x": x, "y": y}, family="tweedie", power=power, **terms)
    found = np.log(model.predict({"x": grid}) / unit)
    assert np.std(found - 0.5 * CURVES["wave"](grid)) < 0.03
