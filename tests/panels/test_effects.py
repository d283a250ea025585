"""Absorbed effects, against the same model with dummies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import coefs, digits, exact_ols, findings, stderrs
from scipy.optimize import linprog

import leastwise as lw
from leastwise.numerics.solvers.effects import elimination, schur
from leastwise.passes import level_sums
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells import lookup

PEERS = {"linear": sm.families.Gaussian, "poisson": sm.families.Poisson}


def panel(rng, shape="unbalanced", family="linear", rows=600):
    a = rng.integers(0, 30, rows)
    b = {
        "unbalanced": rng.geometric(0.3, rows).clip(max=7),
        "nested": a // 5,
        "disconnected": 4 * (a % 3) + rng.integers(0, 4, rows),
        "chain": a + rng.integers(0, 2, rows),
    }[shape]
    x, z = rng.normal(size=(2, rows)) + np.sin(a) + np.cos(b)
    eta = 0.4 * x - 0.3 * z + 0.3 * np.cos(a) + 0.2 * np.sin(b)
    y = {
        "linear": eta + rng.normal(size=rows),
        "poisson": rng.poisson(np.exp(eta + 1)),
        "logistic": 1 * (eta > 2 * rng.logistic(size=rows)),
    }[family]
    weights, labels = rng.uniform(0.5, 1.5, rows), [f"p{each}" for each in a]
    return pd.DataFrame({"x": 5 * x + 100, "z": z, "a": labels, "b": b, "w": weights, "y": y})


def dummies(frame, *effects):
    return np.hstack([pd.get_dummies(frame[name]).to_numpy(float) for name in effects])


def with_dummies(frame, terms, effects):
    """The terms, and an orthonormal basis of the dummies."""
    basis, sizes, _ = np.linalg.svd(dummies(frame, *effects), full_matrices=False)
    return np.column_stack([frame[terms], basis[:, sizes > 1e-9]])


@pytest.mark.parametrize("family", PEERS)
@pytest.mark.parametrize("shape", ["unbalanced", "nested", "disconnected", "chain"])
@pytest.mark.parametrize("large", [False, True])
def test_it_is_the_model_with_dummies(rng, request, monkeypatch, shape, family, large):
    if large:
        request.getfixturevalue("as_if_large"), request.getfixturevalue("small_parts")
        monkeypatch.setattr(level_sums, "_LOOSE_NUMBERS", 100)
        monkeypatch.setattr(elimination, "_DENSE_CORE", 3)
    frame = panel(rng, shape, family)
    model = lw.fit(frame, formula="y ~ x + z | a + b", family=family, weights="w", se="classical")
    frame = frame[~np.isnan(model.predict(frame))]
    x = with_dummies(frame, ["x", "z"], "ab")
    peer = sm.GLM(frame.y, x, PEERS[family](), var_weights=frame.w).fit(tol=1e-13)
    assert_allclose(coefs(model), peer.params[:2], rtol=1e-9)
    assert_allclose(stderrs(model), peer.bse[:2], rtol=1e-7)
    assert_allclose(model.predict(frame), peer.fittedvalues, rtol=1e-7, atol=1e-8)
    assert model.to_dict()["df_residual"] == len(frame) - x.shape[1]


def test_a_sandwich_counts_only_the_effects_that_cross_its_clusters(rng):
    frame = panel(rng, "disconnected").assign(state=lambda f: f.a.str[1:].astype(int) // 2)
    x = with_dummies(frame, ["x", "z"], "ab")
    peer = sm.OLS(frame.y, x).fit(cov_type="HC1")
    assert_allclose(stderrs(lw.fit(frame, formula="y ~ x + z | a + b", se="hc1")), peer.bse[:2])
    bare = {"groups": frame.state, "use_correction": False}
    peer = sm.OLS(frame.y, x).fit(cov_type="cluster", cov_kwds=bare)
    factor = 15 / 14 * 599 / (600 - 2 - frame.b.nunique())
    model = lw.fit(frame, "y", features="x,z", absorb="a,b", cluster="state", se="hc1")
    assert_allclose(stderrs(model), peer.bse[:2] * factor**0.5)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_term_is_absorbed_or_kept_whatever_its_units(rng, as_if_large, unit):
    frame = panel(rng, "chain")
    between = frame.a.str[1:].astype(int) * 0.37 + np.sqrt(frame.b)
    frame = frame.assign(fixed=between * unit, tiny=(frame.z + 1e6 * between) * unit)
    frame["sum"] = frame.x + np.cos(frame.b)
    model = lw.fit(frame, formula="y ~ fixed + x + tiny + sum | a + b")
    plain = lw.fit(frame, formula="y ~ x + z | a + b")
    assert [each["columns"] for each in model.findings] == [["fixed"], ["sum", "x"]]
    assert {each["code"] for each in model.findings} == {"absorbed"}
    assert_allclose(coefs(model), [np.nan, plain.coef["x"], plain.coef["z"] / unit, np.nan], 1e-7)


@pytest.mark.parametrize("spread", [1, 1e3, 1e6])
@pytest.mark.parametrize("overlap", [1, 1e-3, 1e-5])
def test_digits_never_overstates(rng, as_if_large, spread, overlap):
    frame = panel(rng, rows=150).assign(a=lambda f: f.a.str[1:].astype(int) // 4)
    frame["z"] = frame.x + overlap * frame.z + spread * frame.a
    model = lw.fit(frame, formula="y ~ x + z | a + b")
    columns = np.delete(dummies(frame, "a", "b"), 0, axis=1).T
    true = exact_ols([frame.x, frame.z, *columns], frame.y, intercept=False)[0][:2]
    claimed = model.to_dict()["solver"]["digits"]
    assert claimed <= digits(coefs(model), true, frame[["x", "z"]].std())
    assert claimed >= 11 or spread > 1 or overlap < 1


def test_a_solve_that_has_not_converged_says_so(rng, monkeypatch):
    monkeypatch.setattr(schur, "_MOST_ENTRIES", -1)
    monkeypatch.setattr(schur, "_MOST_STEPS", 2)
    model = lw.fit(panel(rng, "chain"), formula="y ~ x + z | a + b")
    solver = model.to_dict()["solver"]
    assert "not-converged" in findings(model) and np.isnan(stderrs(model)).all()
    assert not solver["converged"] and solver["digits"] is None


def test_singletons_go_one_after_another(rng):
    tail = pd.DataFrame({"a": ["p0", "q", "q", "r", "r"], "b": [50, 50, 51, 51, 52]})
    frame = panel(rng)
    both = pd.concat([frame, tail.assign(x=1.0, z=2.0, y=3.0)])
    model, plain = (lw.fit(f, formula="y ~ x + z | a + b", se="hc1") for f in (both, frame))
    assert model.to_dict()["absorbed"]["singletons"] == model.to_dict()["rows"]["dropped"] == 5
    assert "singletons" in findings(model) and "5 singletons" in model.summary()
    assert_allclose(stderrs(model), stderrs(plain))


def separated_by_program(frame, terms, effects, ends):
    x = np.column_stack([frame[terms], dummies(frame, *effects)])
    at_end, width = np.flatnonzero(ends), x.shape[1]
    found = linprog(
        np.append(np.zeros(width), -np.ones(len(at_end))),
        A_ub=np.hstack([-x[at_end] * ends[at_end, None], np.eye(len(at_end))]),
        b_ub=np.zeros(len(at_end)),
        A_eq=np.pad(x[ends == 0], [(0, 0), (0, len(at_end))]),
        b_eq=np.zeros(np.sum(ends == 0)),
        bounds=[(None, None)] * width + [(0, 1)] * len(at_end),
    )
    return np.isin(np.arange(len(x)), at_end[found.x[width:] > 0.5])


def without_singletons(frame, effects):
    while (alone := np.any([~frame[e].duplicated(keep=False) for e in effects], axis=0)).any():
        frame = frame[~alone]
    return frame


@pytest.mark.parametrize("seed", range(24))
def test_separated_rows_are_those_of_a_linear_program(seed):
    rng, family = np.random.default_rng(seed), ["poisson", "logistic"][seed % 4 == 0]
    rows, effects = 90 if family == "poisson" else 150, "abc"[: 2 + seed % 2]
    frame = pd.DataFrame({name: rng.integers(0, 14, rows) for name in effects})
    frame = frame.assign(x=rng.normal(size=rows), rare=1.0 * (rng.random(rows) < 0.03))
    frame["y"] = rng.poisson(0.4, rows).clip(0, 1 if family == "logistic" else None)
    ends = np.where(frame.y == 0, -1, 1 * (family == "logistic"))
    kept = frame[~separated_by_program(frame, ["x", "rare"], effects, ends)]
    model = lw.fit(frame, "y", absorb=list(effects), family=family)
    assert model.to_dict()["solver"]["converged"]
    predicted = model.predict(frame)
    fixed = np.isin(predicted, [0, 1])
    assert list(predicted[fixed]) == list(frame.y[fixed])
    assert fixed.sum() == model.to_dict()["absorbed"]["separated"]
    if seed < 8:
        new = frame.apply(rng.permutation)
        both = pd.concat([frame, new])
        assert_sql_gives(model.predict(both), model, both)
    scored = frame.index[~np.isnan(predicted) & ~fixed]
    assert list(scored) == list(without_singletons(kept, effects).index)
    assert model.to_dict()["rows"]["used"] == len(scored)


@pytest.mark.parametrize("name", ["01", "02", "07", "13"])
def test_published_tables_lose_their_labelled_rows_and_then_their_singletons(data, name):
    frame = pd.read_csv(data / "separation" / f"{name}.csv")
    effects = list(frame.filter(like="id"))
    model = lw.fit(frame, "y", drop="separated", absorb=effects, family="poisson")
    kept = without_singletons(frame[frame.separated == 0], effects)
    assert list(frame.index[model.predict(frame) > 0]) == list(kept.index)
    assert list(model.predict(frame) == 0) == list(frame.separated == 1)
    assert model.to_dict()["absorbed"]["separated"] == frame.separated.sum()


def test_a_saved_model_scores_alike_in_python_and_sql(rng, cli, tmp_path):
    frame = panel(rng, "disconnected", "poisson").assign(half=np.arange(600) % 2, n=2.0)
    frame["rare"] = 1.0 * ((frame.y == 0) & (frame.index < 60))
    formula = "y ~ x + rare + offset(log(n)) | a + b:half"
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    cli("fit", path, "--formula", formula, "--family", "poisson", "-o", tmp_path / "m.json")
    model, new = lw.load(tmp_path / "m.json"), frame[frame.rare == 0].head(5).copy()
    new.iloc[1:, new.columns.get_indexer(["a", "b", "rare"])] = [
        ["new", 0, 0], ["p0", 5, 0], ["p0", 0, 1], [None, 0, 0]
    ]  # fmt: skip
    new.to_csv(path, index=False)
    statuses = [
        line.split(",")[-1] for line in cli("predict", tmp_path / "m.json", path).out.split("\n")
    ]
    assert [each.split(":")[0] for each in statuses[1:6]] == [
        "ok", "unseen level", "effects not connected", "separated", "missing value"
    ]  # fmt: skip
    rows = pd.concat([frame, new])
    expected = lw.fit(frame, formula=formula, family="poisson").predict(rows)
    assert_allclose(model.predict(rows), expected, rtol=1e-9)
    assert_sql_gives(expected, model, rows)


def test_three_effects_refuse_a_row_that_no_training_row_could_tell(rng):
    frame = panel(rng).assign(year=rng.integers(0, 6, 600), born=rng.integers(0, 6, 600))
    model = lw.fit(frame.assign(age=frame.year - frame.born), formula="y ~ x | year + born + age")
    found = model.predict({"x": [1, 1], "year": [3, 3], "born": [1, 1], "age": [2, 0]})
    assert list(np.isnan(found)) == [False, True]


def test_bits_do_not_depend_on_threads(rng, small_parts, as_if_large, monkeypatch):
    monkeypatch.setattr(schur, "_SHARED_CELLS", 1)
    frame, options = panel(rng, family="poisson"), {"family": "poisson", "cluster": "a,b"}
    one, many = (lw.fit(frame, "y", absorb="a,b", threads=n, **options) for n in (1, 3))
    assert one.to_dict() == many.to_dict()


def test_levels_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(lookup, "_BASE", np.uint64(1))
    levels = lookup.Levels(from_strings([str(n) for n in range(100)]))
    assert list(levels.find(from_strings(["21", "12", "3", "300", "é"]))) == [21, 12, 3, -1, -1]


def test_dummies_name_the_column_that_does_not_vary_within_them(wages):
    model = lw.fit(wages.head(400), formula="lwage ~ educ + union + C(nr)")
    message = findings(model)["collinear"]["message"]
    assert "educ does not vary within nr" in message and "| nr" in message
    assert np.isnan(model.stderr["educ"]) and model.stderr["union"] > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "y ~ x | a + b", "se": "hc3"}, "hc1"),
        ({"family": "quantile"}, "as terms"),
        ({"absorb": "w"}, "nothing is left"),
        ({"absorb": "y"}, "is the target"),
        ({"formula": "y ~ x | log(b)"}, "no column 'log'"),
        ({"formula": "y ~ x | a * b"}, "an effect is a column"),
    ],
)
def test_refusals(rng, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(panel(rng), **{"formula": "y ~ x | a"} | options)


def test_an_event_study_is_one_line(rng):
    frame = panel(rng).assign(since=rng.integers(-3, 12, 600))
    model = lw.fit(frame, formula="y ~ x + C(since, -1) | a", cluster="a")
    [axes] = model.plot("coefficients", terms="since").axes
    dots = [tuple(line.get_xydata()[0]) for line in axes.lines if line.get_marker() == "o"]
    assert dots == [(at, model.coef.get(f"since[{at}]", 0)) for at in range(-3, 12)]


def test_an_event_study_whose_untreated_units_have_no_time_since_treatment(rng):
    unit, year = np.divmod(np.arange(40 * 14), 14)
    since = np.where(unit < 20, year - unit % 4 - 8, np.nan)
    table = pd.DataFrame({"unit": unit, "year": year, "since": since})
    table["y"] = (since >= 0) + rng.normal(size=len(table))
    formula = "y ~ C(since, -1) | unit + year"
    assert "makes it a level" in findings(lw.fit(table, formula=formula))["missing"]["message"]
    model = lw.fit(table, formula=formula, missing="mark")
    usual = lw.fit(table.fillna(-1), formula=formula)
    assert {name: model.coef[name] for name in usual.coef} == pytest.approx(usual.coef)
    assert "absorbed" not in findings(model)
    text = model.summary(all=True)
    for mark in ("*since[{}]", "\nsince[{}]"):
        assert (
            text.index(mark.format(-10)) < text.index(mark.format(-9)) < text.index(mark.format(-2))
        )
    ticks = model.plot("effect", data=table, column="since").axes[0].get_yticklabels()
    # The effects hold (missing), so it cannot be compared with the other levels.
    assert [each.get_text() for each in ticks] == [*map(str, range(-11, 6))]


@pytest.mark.parametrize(
    "order", ["firm,year,industry", "year,industry,firm", "firm,industry,year"]
)
def test_the_order_of_nested_effects_does_not_matter(order, rng):
    firm, year = np.divmod(np.arange(300), 3)
    rows = pd.DataFrame({"firm": firm, "year": year, "industry": firm // 2})
    rows = rows.assign(x=rng.normal(size=300), y=rng.normal(size=300))
    dummies = lw.fit(rows, formula="y ~ x + C(firm) + C(year)", se="classical")
    model = lw.fit(rows, "y", absorb=order, se="classical")
    assert model.stderr["x"] == pytest.approx(dummies.stderr["x"])
