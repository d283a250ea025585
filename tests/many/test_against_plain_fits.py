"""Each group, window and target equals its own plain fit, and exact arithmetic."""

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, table_of_kinds
from numpy.testing import assert_allclose
from oracles import coefs, exact_ols

import leastwise as lw
from leastwise.passes import piles

FIGURES = ["coef", "std_coef", "stderr", "statistic", "ci_low", "ci_high"]
OPTIONS = [
    {},
    {"weights": "w"},
    {"formula": "y ~ a + b + c", "weights": "w"},
    {"formula": "y ~ 0 + a + c"},
    {"formula": "log(w + 2) ~ poly(a, 2) + b:c"},
    {"where": "a > -1.5"},
    {"se": "auto"},
    {"se": "hc3", "weights": "w"},
]


def messy(rng, rows, groups=60):
    """Rows with gaps, zero weights, a rare level, and a column far from zero."""
    a, b = rng.normal(size=rows), 1e4 + rng.normal(size=rows)
    c = rng.choice(["p", "q", "r"], rows, p=[0.5, 0.45, 0.05])
    frame = pd.DataFrame(
        {"g": rng.integers(0, groups, rows), "t": rng.permutation(rows), "a": a, "b": b, "c": c}
    )
    frame["w"] = rng.uniform(0.2, 3, rows) * (rng.random(rows) > 0.03)
    frame["y"] = 1 + a - 2 * b + (c == "q") + rng.normal(size=rows)
    for name in "acy":
        frame.loc[rng.random(rows) < 0.03, name] = None
    return frame


def completed(options):
    named = {} if "formula" in options else {"target": "y", "features": "a,b,c"}
    return {"se": "classical", **named, **options}


def assert_same(table, model):
    """One fit's rows of the table are those of its plain fit."""
    plain = pd.DataFrame(model.table())
    result = model.to_dict()
    assert list(table["name"]) == list(plain["name"])
    assert set(table["status"]) == {"ok"} and set(table["rows"]) == {result["rows"]["used"]}
    assert_allclose(table[FIGURES], plain[FIGURES], rtol=1e-10)
    assert_allclose(table["p_value"], plain["p_value"], rtol=1e-7)
    assert_allclose(table["r2"], result["metrics"]["train"]["r2"], atol=1e-12)


@pytest.mark.parametrize("seed, options", list(enumerate(OPTIONS)))
def test_groups(seed, options):
    frame, options = messy(np.random.default_rng(seed), 2400), completed(options)
    models = lw.fit_each(frame, by="g", **options)
    assert models.keys() == list(range(60))
    for group, table in pd.DataFrame(models.table()).groupby("g"):
        where = " & ".join(filter(None, [f"g == {group}", options.get("where")]))
        plain = lw.fit(frame, **options | {"where": where})
        assert_same(table, plain)
        row = dict(zip(models.terms, models.stderr[group], strict=True))
        assert {name: row[name] for name in plain.coef} == pytest.approx(
            plain.stderr, 1e-10, 0, True
        )
        if group < 5:
            assert models[group].findings == plain.findings
            assert_allclose(models[group].predict(frame), plain.predict(frame), rtol=1e-10)


@pytest.mark.parametrize("window", [30, "all"])
@pytest.mark.parametrize("seed, options", list(enumerate(OPTIONS)))
def test_windows_in_the_order_of_time_within_groups(seed, options, window):
    frame, options = messy(np.random.default_rng(seed), 170, groups=2), completed(options)
    models = lw.fit_each(frame, by="g", window=window, time="t", **options)
    if where := options.pop("where", None):
        frame = frame.query(where)
    tables = pd.DataFrame(models.table()).groupby(["g", "end"])
    assert window == "all" or len(tables) == len(frame) - 2 * 29
    for (group, end), table in list(tables)[::4]:
        rows = frame[(frame.g == group) & (frame.t <= end)].sort_values("t")
        rows = rows if window == "all" else rows[-window:]
        if len(rows) > 12:
            assert_same(table, lw.fit(rows, time="t", **options))


def test_the_first_window_ends_at_row_n_or_once_rows_outnumber_terms(rng):
    x, y = rng.normal(size=(80, 2)), rng.normal(size=80)
    assert lw.fit_each(x, y, window=10).keys() == list(range(10, 81))
    assert lw.fit_each(x, y, window="all").keys() == list(range(4, 81))
    x[1, 0] = np.nan
    assert lw.fit_each(x, y, window="all").keys()[0] == 5


@pytest.mark.parametrize("window", [7, 40, 333])
def test_a_window_forgets_huge_values(rng, window):
    x = rng.normal(size=(1500, 2))
    y = x @ [2.0, -1.0] + rng.normal(size=1500)
    x[100:110] *= 1e14
    y[100:120] *= 1e15
    x[700:, 1] += 1e9
    models = lw.fit_each(x, y, window=window, se="classical")
    for end in [120 + window, 121 + window, 699, 700 + window, 1500]:
        rows = slice(end - window, end)
        coef, stderr = exact_ols(list(x[rows].T), y[rows])
        assert_allclose(models.coef[end - window], coef, rtol=1e-13)
        assert_allclose(models.stderr[end - window], stderr, rtol=1e-13)


@pytest.mark.parametrize("count", [3, 52])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"intercept": False}, {"se": "auto"}])
def test_targets(rng, count, options, small_parts):
    frame = messy(rng, 300)[["a", "b", "c", "w"]]
    noise = rng.normal(size=(300, count)) * 10.0 ** rng.integers(-7, 3, count)
    targets = pd.DataFrame(noise + frame[["b"]].to_numpy()).add_prefix("y")
    targets.loc[:9, "y1"] = np.nan
    frame = frame.join(targets)
    options = {"se": "classical", **options}
    models = lw.fit_each(frame, list(targets), **options)
    assert models.keys() == list(targets)
    for name, table in pd.DataFrame(models.table()).groupby("target"):
        assert_same(table, lw.fit(frame[["a", "b", "c", "w", name]], name, **options))


@pytest.mark.parametrize("condition", [1, 1e3, 1e7])
def test_an_array_of_targets_is_exact_and_outlives_its_rows(rng, condition):
    x = rng.normal(size=(400, 3))
    x[:, 2] = x[:, 1] + x[:, 2] / condition
    y = x @ rng.normal(size=(3, 60)) + rng.normal(size=(400, 60))
    models = lw.fit_each(x, y, se="classical")
    for target in (0, 31, 59):
        coef, stderr = exact_ols(list(x.T), y[:, target])
        assert_allclose(models.coef[target], coef, rtol=1e-10)
        assert_allclose(models.stderr[target], stderr, rtol=1e-10)
    expected = models.coef[:, 0] + x @ models.coef[:, 1:].T
    new = x.copy()
    x[:] = y[:] = 0
    assert_allclose(models.predict(new), expected, atol=1e-14 * condition * 100)


@pytest.mark.parametrize("kind", KINDS)
def test_groups_go_with_every_kind_of_model(kind, tmp_path):
    frame = table_of_kinds(900).assign(shop=np.tile(["u", "v"], 450))
    models = lw.fit_each(frame, by="shop", **KINDS[kind])
    models.save(tmp_path / "models.json")
    loaded = lw.load(tmp_path / "models.json")
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.table()), pd.DataFrame(models.table()))
    predicted = loaded.predict(frame)
    for shop in "uv":
        where = " & ".join(filter(None, [f"shop == '{shop}'", KINDS[kind].get("where")]))
        plain = lw.fit(frame, **KINDS[kind] | {"where": where})
        assert dict(models[shop].coef) == pytest.approx(plain.coef, 1e-8, nan_ok=True)
        assert dict(models[shop].stderr) == pytest.approx(plain.stderr, 1e-8, nan_ok=True)
        assert_allclose(
            predicted[frame.shop == shop], plain.predict(frame[frame.shop == shop]), 1e-7
        )
    assert "for each shop" in loaded.summary()


@pytest.mark.parametrize(
    "each",
    [
        {"by": "g"},
        {"by": "c"},
        {"window": 40, "time": "t", "by": "c"},
        {"window": 700},
        {"target": ["y", "w"]},
    ],
)
def test_every_source_and_a_cluster_give_the_same(
    rng, each, tmp_path, small_parts, monkeypatch, client
):
    import dask.dataframe
    import polars

    frame = messy(rng, 800, groups=55)
    options = {"target": "y", "features": "a,b", "se": "classical", **each}
    expected = pd.DataFrame(lw.fit_each(frame, **options).table())
    monkeypatch.setattr(piles, "PILE_BYTES", 3000)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=150)
    partitioned = dask.dataframe.from_pandas(frame, npartitions=3)
    for data, scheduler in [
        (tmp_path / "rows.csv", None),
        (polars.scan_parquet(tmp_path / "rows.parquet"), None),
        (tmp_path / "rows.parquet", client),
        (partitioned, client),
    ]:
        models = lw.fit_each(data, scheduler=scheduler, **options)
        pd.testing.assert_frame_equal(pd.DataFrame(models.table()), expected, rtol=1e-9)
        second = models[models.keys()[1]]  # made after the source was closed
        assert_allclose(list(second.coef.values()), models.coef[1], rtol=1e-9)


@pytest.mark.parametrize(
    "formula",
    ["y ~ a + flag", "y ~ 0 + a + flag", "y ~ a + flag + c", "exact ~ a + flag", "y ~ a * c"],
)
def test_short_groups_constant_columns_and_perfect_fits(formula, rng):
    frame = messy(rng, 500, groups=100).assign(flag=0.1 * (rng.random(500) < 0.8))
    frame["exact"] = 0.3 + 1.7 * frame.a - frame.flag
    options = {"formula": formula, "by": "g", "se": "classical"}
    together = pd.DataFrame(lw.fit_each(frame, **options).table())
    one_by_one = pd.DataFrame(lw.fit_each(frame, diagnose=True, **options).table())
    assert (together.status == "ok").tolist() == (one_by_one.status == "ok").tolist()
    columns = ["g", "name", "coef", "stderr", "rows", "r2"]
    pd.testing.assert_frame_equal(together[columns], one_by_one[columns], rtol=1e-10, atol=1e-11)


def test_a_level_that_the_first_target_lacks_is_still_a_term_of_the_others(rng):
    frame = pd.DataFrame({"x": rng.normal(size=200), "c": ["r"] * 10 + list("pq") * 95})
    signal = (frame.x + 20 * (frame.c == "r")).to_numpy()
    targets = pd.DataFrame(signal[:, None] + rng.normal(size=(200, 60))).add_prefix("y")
    targets.loc[:9, "y0"] = np.nan
    frame = frame.join(targets)
    tables = pd.DataFrame(lw.fit_each(frame, list(targets), se="classical").table())
    for name in ("y0", "y1"):
        plain = lw.fit(frame[["x", "c", name]], name, se="classical")
        assert_same(tables[tables.target == name], plain)


@pytest.mark.parametrize("column", [1e15 + np.arange(40) % 3, np.tile([0.3, 0.1 + 0.2], 20)])
def test_a_column_that_barely_varies_is_judged_as_a_plain_fit_judges_it(column, rng):
    frame = pd.DataFrame(rng.normal(size=(2400, 3)), columns=list("xzy"))
    frame["g"] = np.arange(2400) // 40
    frame.loc[:39, "x"] = column
    models = lw.fit_each(frame, "y", by="g", se="classical")
    assert_allclose(models.coef[0], coefs(lw.fit(frame[:40], "y", features="x,z")), rtol=1e-10)


def test_a_formula_takes_several_targets_and_may_lag_them(rng, tmp_path):
    frame = pd.DataFrame(rng.lognormal(size=(80, 2)), columns=["a", "b"]).assign(t=np.arange(80))
    models = lw.fit_each(frame, formula="c(a, log(b)) ~ lag(a) + lag(b)", time="t", se="classical")
    assert models.keys() == ["a", "log(b)"]
    models.save(tmp_path / "models.json")
    predicted = lw.load(tmp_path / "models.json").predict(frame)
    for place, (name, table) in enumerate(pd.DataFrame(models.table()).groupby("target")):
        plain = lw.fit(frame, formula=f"{name} ~ lag(a) + lag(b)", time="t", se="classical")
        assert_same(table, plain)
        assert_allclose(predicted[:, place], plain.predict(frame), rtol=1e-10)
    with pytest.raises(lw.UsageError, match="fit_each"):
        lw.fit(frame, formula="c(a, b) ~ t")


def test_the_first_of_all_rows_so_far_is_found_for_each_group_and_any_target(rng):
    frame = pd.DataFrame(rng.normal(size=(80, 3)), columns=list("xyz"))
    frame = frame.assign(g=np.arange(80) // 40, c=list("pq") * 20 + list("pqrst") * 8)
    keys = lw.fit_each(frame, formula="y ~ x + c", by="g", window="all").keys()
    assert [min(end for g, end in keys if g == group) for group in (0, 1)] == [4, 7]
    frame.loc[:19, "y"] = np.nan
    for targets in (["y", "z"], ["z", "y"]):
        assert lw.fit_each(frame, targets, features="x", window="all").keys()[0][0] == 3
