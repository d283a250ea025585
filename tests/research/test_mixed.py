"""Mixed models against dense algebra and simulation, and their refusals."""

import numpy as np
import pandas as pd
import pytest
from databases import in_each_database
from numpy.testing import assert_allclose
from oracles import findings
from scipy.linalg import block_diag

import leastwise as lw


def classes(rng, rows=240, schools=12):
    school, room = rng.integers(0, schools, rows), rng.integers(0, 3, rows)
    item, x = rng.integers(0, 7, rows), rng.normal(2, 1, rows)
    y = x + rng.normal(size=schools)[school] * (2 + x) + rng.normal(size=schools)[school]
    y += rng.normal(size=(schools, 3))[school, room] + rng.normal(size=7)[item] * (x - 3)
    names = {"school": school, "room": room, "item": item}
    table = pd.DataFrame({name: [f"{name} {n}" for n in each] for name, each in names.items()})
    return table.assign(x=x, w=rng.uniform(0.5, 2, rows), y=y + rng.normal(size=rows))


class Dense:
    """The textbook's matrices at the variances that a model reports."""

    def __init__(self, model, table):
        result = model.to_dict()
        self.blocks, self.noise, self.table = result["random"], result["residual_sd"] ** 2, table
        self.x, self.z = self.columns(table)
        covariances = [
            np.kron(
                np.eye(b["levels"]),
                np.nan_to_num(np.array(b["corr"], float)) * np.outer(b["sd"], b["sd"]),
            )
            for b in self.blocks
        ]
        self.g = block_diag(*covariances)

    def columns(self, rows):
        x = np.column_stack([np.ones(len(rows)), rows.x])
        z = []
        for block in self.blocks:
            keys = [each[block["group"].split(":")].sum(axis=1) for each in (rows, self.table)]
            dummies = keys[0].to_numpy()[:, None] == np.unique(keys[1])
            own = x[:, [("intercept", "x").index(term) for term in block["terms"]]]
            z.append((dummies[:, :, None] * own[:, None, :]).reshape(len(rows), -1))
        return x, np.hstack(z)

    def solved(self, g):
        v = self.z @ g @ self.z.T + np.diag(self.noise / self.table.w)
        inverse = np.linalg.inv(v)
        vcov = np.linalg.inv(self.x.T @ inverse @ self.x)
        coef = vcov @ self.x.T @ inverse @ self.table.y
        left = self.table.y.to_numpy() - self.x @ coef
        deviance = np.linalg.slogdet(v)[1] - np.linalg.slogdet(vcov)[1] + left @ inverse @ left
        return coef, vcov, inverse, left, -(deviance + (len(v) - 2) * np.log(2 * np.pi)) / 2


@pytest.mark.parametrize(
    ("random", "tolerance"),
    [
        ("(x | school)", 1e-7),
        ("(x || school)", 1e-7),
        ("(x | school/room)", 1e-7),
        ("(x | school) + (x | item) + (1 | school:room)", 0.1),  # whose covariances are averaged
    ],
)
def test_estimates_predictions_and_their_errors_are_hendersons(rng, small_parts, random, tolerance):
    table = classes(rng)
    model = lw.fit(table, formula=f"y ~ x + {random}", weights="w")
    book = Dense(model, table)
    coef, vcov, inverse, left, likelihood = book.solved(book.g)
    assert_allclose(list(model.coef.values()), coef, rtol=1e-9)
    assert_allclose(model.vcov, vcov, rtol=1e-9)
    assert_allclose(model.to_dict()["statistics"]["log_likelihood"], likelihood, rtol=1e-11)
    assert all(book.solved(book.g * factor)[-1] < likelihood for factor in (0.99, 1.01))
    rows = table.head(30).assign(x=rng.normal(2, 1, 30))
    x, z = book.columns(rows)
    shrunk = z @ book.g @ book.z.T @ inverse
    assert_allclose(model.predict(rows), x @ coef + shrunk @ left, rtol=1e-8)
    rest = x - shrunk @ book.x
    variance = np.diag(z @ book.g @ z.T - shrunk @ book.z @ book.g @ z.T + rest @ vcov @ rest.T)
    low, high = model.interval(rows, 1e-4, "confidence")  # where t is all but normal
    errors = (high - low) / (1e-4 * np.sqrt(2 * np.pi))
    assert_allclose(errors, np.sqrt(variance), rtol=tolerance + 0.004)


def test_intervals_cover_rows_of_known_and_new_groups():
    held = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        g, x = np.repeat(np.arange(50), 8), rng.normal(size=400)
        y = x + rng.normal(0, 3, 50)[g] + rng.normal(size=50)[g] * x + rng.normal(size=400)
        table = pd.DataFrame({"y": y, "x": x, "g": g})
        is_training = (g < 8) & (np.arange(400) % 8 < 5)
        rows = table[~is_training]
        with pytest.warns(lw.LeastwiseWarning, match="did not see the g in 336 of 360 rows"):
            low, high = lw.fit(table[is_training], formula="y ~ x + (x | g)").interval(rows, 0.9)
        inside = (low < rows.y) & (rows.y < high)
        held.append([inside[rows.g < 8].mean(), inside[rows.g >= 8].mean()])
    assert_allclose(np.mean(held, axis=0), 0.9, atol=0.03)


def test_a_new_group_gets_the_terms_alone_and_a_missing_one_nothing(rng):
    model = lw.fit(classes(rng), formula="y ~ x + (x | school)")
    rows = pd.DataFrame({"x": [1.5] * 3, "school": ["new", None, "school 3"]})
    predicted = model.predict(rows)
    assert predicted[0] == pytest.approx(model.coef["intercept"] + 1.5 * model.coef["x"])
    assert model.predict_table(rows)["prediction_status"] == ["ok", "missing value: school", "ok"]
    for found in in_each_database(model, rows):
        assert_allclose(found, predicted, rtol=1e-12)


@pytest.mark.parametrize(("ratio", "unit"), [(1e4, 1.0), (3.0, 1e-9), (3.0, 1e9)])
def test_a_balanced_design_gives_the_mean_squares_at_any_scale(rng, ratio, unit):
    cells = unit * (1e5 + ratio * rng.normal(size=(15, 1)) + rng.normal(size=(15, 4)))
    within, between = cells.var(axis=1, ddof=1).mean(), 4 * cells.mean(axis=1).var(ddof=1)
    model = lw.fit({"y": cells.ravel(), "g": np.repeat(np.arange(15), 4)}, formula="y ~ (1 | g)")
    result = model.to_dict()
    assert_allclose(result["random"][0]["sd"], np.sqrt((between - within) / 4), rtol=1e-5)
    assert_allclose(result["statistics"]["icc"], (between - within) / (between + 3 * within), 1e-6)
    assert_allclose(result["terms"][0]["df"], 14, rtol=0.01)


def test_a_slope_on_years_is_that_on_their_distance_from_the_middle(rng):
    table = classes(rng)
    near, far = (
        lw.fit(table.assign(x=table.x + n), formula="y ~ x + (x | school)") for n in (0, 1e6)
    )
    assert far.stderr["x"] == pytest.approx(near.stderr["x"], rel=1e-6)


def test_folds_and_a_hold_out_are_scored_with_their_groups_effects(rng):
    table = classes(rng)
    model = lw.fit(table, formula="y ~ x + (x | school)", test_size=0.25, split="ordered")
    errors = table.y[180:] - lw.fit(table[:180], formula="y ~ x + (x | school)").predict(
        table[180:]
    )
    assert model.to_dict()["metrics"]["test"]["mse"] == pytest.approx(np.mean(errors**2))
    metrics = lw.fit(table, formula="y ~ x + (x | school)", cv=4).to_dict()["metrics"]
    assert 1 < metrics["cv"]["mse"] / metrics["train"]["mse"] < 1.6


def test_what_the_rows_hardly_tell_is_a_finding(rng):
    table = classes(rng)
    assert not {"zero-variance", "few-levels"} & set(
        findings(lw.fit(table, formula="y ~ x + (1 | school)"))
    )
    assert "few-levels" in findings(lw.fit(table, formula="y ~ x + (1 | room)"))
    level = table.y - table.groupby("item").y.transform("mean")
    assert "zero-variance" in findings(lw.fit(table.assign(y=level), formula="y ~ (1 | item)"))
    table["private"] = 1 * (table.school < "school 4")
    codes = findings(lw.fit(table, formula="y ~ x + private + (private | school)"))
    assert {"unsettled-variance", "zero-variance"} & set(codes)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x + (1 | row)", {}, "cannot be told from the noise"),
        ("y ~ x + (1 | one)", {}, "two levels or more"),
        ("y ~ school + (1 | school)", {}, "either as a term or as a group"),
        ("y ~ (1 | school/one)", {}, "the same groups"),
        ("y ~ (one | school)", {}, "constant or repeats"),
        ("mean ~ x + (1 | school)", {}, "no noise"),
        ("y ~ (1 | school) + (x | school)", {}, r"0 \+ x"),
        ("y ~ x * (1 | school)", {}, "stand by themselves"),
        ("y ~ (1 | school + item)", {}, "write crossed groups"),
        ("y ~ (spline(x) | school)", {}, "not splines"),
        ("passed ~ x + (1 | school)", {}, "GLMMs"),
        ("row ~ x + (1 | school)", {"family": "poisson"}, "GLMMs"),
        ("y ~ x + (1 | school) | item", {}, r"with C\("),
        ("y ~ x + (1 | school)", {"cluster": "school"}, "share errors"),
        ("y ~ x + (1 | school)", {"penalty": "ridge"}, "Leave out penalty"),
        ("y ~ x + (1 | school)", {"updatable": True}, "Leave out updatable"),
        ("y ~ x", {"ml": True}, "is for a formula with random effects"),
    ],
)
def test_refusals(rng, formula, options, cause):
    table = classes(rng)
    table = table.assign(row=table.index, one=1, passed=table.y > 2)
    table["mean"] = table.groupby("school").y.transform("mean")
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.fit(table, formula=formula, **options)


def test_too_many_crossed_effects_are_refused_and_as_many_nested_ones_are_not(rng):
    rows = np.arange(36_000)
    table = {"y": rng.normal(size=36_000), "a": rows // 6, "b": rows // 3, "c": (rows + 1) // 6}
    assert lw.fit(table, formula="y ~ (1 | a/b)").to_dict()["solver"]["converged"]
    with pytest.raises(lw.DataError, match="5,000 random effects that are crossed"):
        lw.fit(table, formula="y ~ (1 | a) + (1 | c)")


@pytest.mark.parametrize("log", ["log", "log2"])
def test_a_logged_target_is_predicted_by_its_mean_in_a_new_group(rng, log):
    group, x = np.repeat(np.arange(3000), 4), rng.uniform(0, 2, 12_000)
    effects = rng.normal(size=(2, 3000))[:, group]
    y = np.exp(x + 0.8 * effects[0] + 0.5 * effects[1] * x + 0.6 * rng.normal(size=12_000))
    table = pd.DataFrame({"g": [f"g{n}" for n in group], "x": x, "y": y})
    model = lw.fit(table, formula=f"{log}(y) ~ x + (x | g)")
    new = pd.DataFrame({"g": "new", "x": [0.0, 1.0, 2.0]})
    variance = 0.8**2 + (0.5 * new.x) ** 2 + 0.6**2
    found = model.predict_table(new, interval=0.9)
    assert_allclose(found["prediction"], np.exp(new.x + variance / 2), rtol=0.1)
    assert_allclose(found["prediction_upper"], np.exp(new.x + 1.645 * variance**0.5), rtol=0.1)
    few = lw.fit(table[:200], formula=f"{log}(y) ~ x + (x | g)")
    rows = new.assign(g=["g1", "new", "new"])
    for scored in in_each_database(few, rows):
        assert_allclose(scored, few.predict(rows), rtol=1e-12)
    case = model.what_if({"x": 1.0})
    assert case["prediction"] == pytest.approx(found["prediction"][1])


def test_a_group_in_two_spellings_is_found(rng):
    table = classes(rng)
    table.loc[0, "school"] = table.school[0].upper()
    assert "similar-levels" in findings(lw.fit(table, formula="y ~ x + (1 | school)"))
