"""Fits that fail, keys, and the ways in which many fits are shown, written and used."""

import csv
import datetime
import io
import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


@pytest.fixture
def shops(rng):
    """Sixty shops, in each of which y has the shop's number as its slope."""
    frame = pd.DataFrame({"shop": np.repeat(np.arange(60), 20), "x": rng.uniform(1, 5, 1200)})
    return frame.assign(y=frame.shop * frame.x + rng.normal(0, 0.1, 1200))


def statuses(models):
    table = models.table()
    return {
        key: why for key, why in zip(table["shop"], table["status"], strict=True) if why != "ok"
    }


@pytest.mark.parametrize("se", ["auto", "classical"])
def test_a_group_that_a_plain_fit_refuses_is_a_row_with_that_reason(shops, write, se):
    shops = shops.assign(w=1.0).astype({"y": object}).drop(range(61, 80))
    shops.loc[3, "y"] = "many"
    shops.loc[[20, 21], "x"] = -999
    shops.loc[45, "w"] = -1
    shops.loc[80:99, "y"] = None
    shops.loc[100:112, "x"] = None
    path = write(shops.to_csv(index=False))
    with pytest.warns(lw.LeastwiseWarning, match="not-fitted"):
        models = lw.fit_each(path, "y", by="shop", weights="w", se=se)
    found = statuses(models)
    assert list(found) == [0, 1, 2, 3, 4, 5] and found[3] == "Too few rows: 1 for 2 terms."
    for shop in (0, 1, 2, 5):
        with pytest.raises(lw.DataError) as error:
            lw.fit(path, "y", features="x", weights="w", where=f"shop == {shop}")
        assert found[shop] == str(error.value)
    assert np.isnan(models.coef[:6]).all()
    assert_allclose(models.coef[6:, 1], np.arange(6, 60), atol=0.1)
    with pytest.raises(lw.FitError, match="line 5"):
        models[0]


def test_if_no_fit_can_be_made_the_reason_is_an_error(shops):
    with pytest.raises(lw.DataError, match="undefined"):
        lw.fit_each(shops, formula="y ~ log(x - 9)", by="shop")
    with pytest.raises(lw.DataError, match="largest group has 20 rows"):
        lw.fit_each(shops, "y", by="shop", window=21)
    with pytest.raises(lw.UsageError, match="more rows than terms"):
        lw.fit_each(shops, "y", window=3)


def test_a_group_too_short_for_a_window_has_one_row(shops):
    table = pd.DataFrame(lw.fit_each(shops[5:60], "y", by="shop", window=19).table())
    assert table.status.tolist() == ["Too few rows for a window.", *["ok"] * 8]
    assert table.end[1:].tolist() == [19, 19, 20, 20] * 2


def test_the_family_is_that_of_all_the_rows(shops, rng):
    shops["sold"] = np.where(shops.shop == 1, 0, rng.integers(0, 2, 1200))
    models = lw.fit_each(shops[:80], "sold", features="x", by="shop")
    assert "two classes" in statuses(models)[1] and "odds_ratio" in models.table()
    shops.loc[0, "sold"] = 7
    assert (
        lw.fit_each(shops[:80], "sold", features="x", by="shop")[2].to_dict()["family"] == "linear"
    )


def test_other_reference_levels_are_a_caution(shops, rng):
    shops["c"] = np.where(shops.shop == 4, rng.choice(["q", "r"], 1200), np.tile(list("pqrp"), 300))
    with pytest.warns(lw.LeastwiseWarning, match="against p and q"):
        models = lw.fit_each(shops, "y", by="shop", se="classical")
    assert list(models[4].coef) == ["intercept", "x", "c[r]"]


def test_a_row_of_totals_is_in_no_window_or_target(shops, write):
    rows = shops[["x", "y"]][100:200].assign(z=lambda frame: frame.x**2).round(3)
    path = write(pd.concat([rows, rows.sum().to_frame().T]).to_csv(index=False))
    assert "holds totals" in lw.fit_each(path, "y", window=9, se="classical").table()["status"][-1]
    with pytest.raises(lw.DataError, match="line 102: the row is the sum"):
        lw.fit_each(path, ["y", "z"])
    assert set(lw.fit_each(path, ["y", "z"], skip_bad_rows=True).table()["rows"]) == {100}


def test_keys_are_typed_sorted_and_found_in_any_spelling(shops):
    frame = shops[:80].assign(
        day=np.repeat(pd.to_datetime(["2024-03-01", "2023-01-05"]), 40),
        code=np.repeat(["010", "002"], 40),
        size=np.repeat([10, 9, 2.5, 10], 20),
        open=np.repeat([True, False], 40),
        name=np.repeat(["b", None, "a", "a"], 20),
    )

    def fits(by):
        return lw.fit_each(frame, "y", features="x", by=by)

    assert fits("day").keys() == [datetime.date(2023, 1, 5), datetime.date(2024, 3, 1)]
    spellings = "2023-01-05", pd.Timestamp("2023-01-05"), np.datetime64("2023-01-05")
    assert all(key in fits("day") for key in spellings)
    assert fits("code").keys() == ["002", "010"] and fits("open").keys() == [False, True]
    assert fits("size").keys() == [2.5, 9, 10] and np.int64(9) in fits("size")
    assert fits("open,shop").keys() == [(False, 2), (False, 3), (True, 0), (True, 1)]
    assert fits(["open", "shop"])[True, 1].coef["x"] == pytest.approx(1, abs=0.1)
    assert fits(frame.shop.to_numpy() // 2).keys() == [0, 1]
    assert set(fits("name").table()["by_name"]) == {"a", "b"}
    assert "20 in no fit ('name' is missing in 20)" in fits("name").summary()
    with pytest.raises(KeyError, match="such as 0"):
        fits("shop")[9]


def test_the_table_has_its_columns_in_order(shops):
    models = lw.fit_each(shops[:40].assign(z=shops.y**2), ["y", "z"], by="shop", window=20)
    plain = list(lw.fit(shops, "y").table())
    assert list(models.table()) == ["shop", "end", "target", *plain, "rows", "r2", "status"]
    assert models.keys() == [(0, 20, "y"), (0, 20, "z"), (1, 20, "y"), (1, 20, "z")]
    with pytest.raises(lw.UsageError, match="Windows cannot be used to predict"):
        models.predict(shops)


@pytest.mark.parametrize(
    "ending, read", [("csv", pd.read_csv), ("xlsx", pd.read_excel), ("parquet", pd.read_parquet)]
)
def test_the_command_writes_the_table(shops, cli, write, tmp_path, ending, read):
    shops = shops[19:].assign(day=np.repeat(pd.date_range("2024-01-01", periods=60), 20)[19:])
    path, out = write(shops.to_csv(index=False)), tmp_path / f"out.{ending}"
    done = cli("fit", path, "-y", "y", "-x", "x", "--by", "shop,day", "--table", out)
    assert "Fits: 59, and 1 not made" in done.out and max(map(len, done.out.splitlines())) <= 80
    expected = pd.DataFrame(lw.fit_each(path, "y", features="x", by="shop,day").table())
    found = read(out)
    assert list(found) == list(expected) and found.status.tolist() == expected.status.tolist()
    assert pd.to_datetime(found.day).tolist() == pd.to_datetime(expected.day).tolist()
    assert_allclose(
        found[["coef", "p_value", "rows"]], expected[["coef", "p_value", "rows"]], 1e-12
    )
    cli("fit", path, "-y", "y", "-x", "x", "--table", out)
    assert_allclose(read(out).coef, lw.fit(path, "y", features="x").table()["coef"])


def test_the_summary_says_how_each_coefficient_varies(shops):
    models = lw.fit_each(shops, "y", by="shop", se="classical")
    [line] = (each.split() for each in models.summary().splitlines() if each.startswith("x "))
    assert_allclose(list(map(float, line[1:7])), [60, 0, 14.75, 29.5, 44.25, 59], atol=0.11)
    assert line[8] == "59" and "diagnose=True" in models.summary()
    assert pickle.loads(pickle.dumps(models))[7].coef == models[7].coef


def test_users_text_stays_text(shops, cli, write, tmp_path):
    names = np.repeat(["=1+1", "<script>$x^$", "\x1b[2J_a"], 20)
    path = write(shops[:60].assign(shop=names).to_csv(index=False))
    page, table = tmp_path / "page.html", tmp_path / "table.out.csv"
    for more in ([], ["--window", 15]):
        done = cli(
            "fit", path, "-y", "y", "--by", "shop", "--report", page, "--table", table, *more
        )
        assert "\x1b" not in done.out and "<script>" not in page.read_text()
        assert page.read_text().count("<figure>") == 2
        assert "'=1+1" in {row[0] for row in csv.reader(io.StringIO(table.read_text()))}
    ElementTree.fromstring(lw.fit_each(path, "y", by="shop")._repr_html_().replace("<br>", ""))


def test_saved_groups_predict_each_row_with_its_own_model(shops, cli, write, tmp_path):
    model = tmp_path / "shops.json"
    cli("fit", write(shops[19:].to_csv(index=False)), "-y", "y", "--by", "shop", "-o", model)
    new = write("x,SHOP\n2,50\n3,7\n2,99\n2,\n2,0\n,7\n400,7\n", "new.csv")
    done = cli("predict", model, new, "--interval", 0.9)
    found = pd.read_csv(io.StringIO(done.out))
    assert_allclose(found.prediction[:2], [100, 21], atol=0.1)
    assert found.prediction_status.tolist()[2:] == [
        "unseen group: shop", "missing value: shop", "not fitted: shop", "missing value: x",
        "extrapolated: x",
    ]  # fmt: skip
    assert found.prediction_lower[1] == pytest.approx(
        lw.load(model)[7].interval({"x": 3}, 0.9)[0][0]
    )
    assert "for each shop" in cli("show", model).out
    assert json.loads(cli("show", model, "--json").out)["coef"][0] is None
    assert "holds 60 models" in cli("explain", model, new).err
    model.write_text(model.read_text().replace('["7"]', '["70"]'))
    assert "damaged" in cli("show", model).err


def test_saved_targets_predict_a_column_each(shops, cli, write, tmp_path):
    path = write(shops[20:40].assign(z=lambda f: 5 - f.y).drop(columns="shop").to_csv(index=False))
    cli("fit", path, "-y", "y,z", "-o", tmp_path / "both.json")
    found = pd.read_csv(
        io.StringIO(cli("predict", tmp_path / "both.json", write("x\n2\n", "n.csv")).out)
    )
    assert list(found) == [
        "x",
        "prediction_y",
        "prediction_status_y",
        "prediction_z",
        "prediction_status_z",
    ]
    assert_allclose(found[["prediction_y", "prediction_z"]], [[2, 3]], atol=0.1)
    with pytest.raises(lw.UsageError, match="fit_each"):
        lw.fit(path, "y,z")


def test_groups_with_other_classes_share_the_columns_of_all(rng):
    labels = np.append(rng.choice(list("abcd"), 100), rng.choice(list("bcd"), 100))
    frame = pd.DataFrame({"g": np.repeat([0, 1], 100), "x": rng.normal(size=200), "y": labels})
    models = lw.fit_each(frame, "y", by="g", family="multinomial")
    chances = models.predict(frame)
    assert (chances[100:, 0] == 0).all()
    assert_allclose(chances[100:, 1:], models[1].predict(frame[100:]))


def test_very_many_windows_take_the_errors_that_a_sample_chooses(rng, monkeypatch):
    monkeypatch.setattr("leastwise.pipeline.many.fit._MANY_WINDOWS", 100)
    monkeypatch.setattr("leastwise.pipeline.many.fit._SAMPLED_WINDOWS", 20)
    x = rng.lognormal(size=320)
    even = lw.fit_each(x, x + rng.normal(size=320), window=200)
    assert "Every window of y has classical errors" in even.summary()
    assert even[250].stderr["x0"] == pytest.approx(even.stderr[50, 1])
    assert "robust" in lw.fit_each(x, x * rng.normal(size=320), window=200).summary()


@pytest.mark.parametrize("se", ["auto", "classical"])
def test_a_group_without_the_named_reference_level_is_not_fitted(shops, se):
    shops["c"] = np.where(shops.shop == 4, np.tile(list("qr"), 600), np.tile(list("pqrp"), 300))
    models = lw.fit_each(shops, formula="y ~ x + C(c, 'p')", by="shop", se=se)
    assert list(statuses(models)) == [4] and "no level 'p'" in statuses(models)[4]


@pytest.mark.parametrize("se", ["auto", "classical"])
def test_a_value_that_is_usual_in_the_table_is_no_code_in_a_group(shops, rng, se):
    shops["x"] = np.where(shops.shop == 0, rng.integers(1, 15, 1200), rng.integers(1, 120, 1200))
    shops.loc[:2, "x"] = 99
    with pytest.raises(lw.DataError, match="99"):
        lw.fit(shops[:20], "y", features="x")
    assert not statuses(lw.fit_each(shops, "y", by="shop", se=se))


def test_keys_that_are_one_number_in_two_spellings_stay_apart(shops, write):
    shops = shops[:60].assign(shop=np.repeat(["3.1", "3.10", "3.2"], 20))
    models = lw.fit_each(write(shops.to_csv(index=False)), "y", by="shop")
    assert sorted(map(str, models.keys())) == ["3.1", "3.10", "3.2"]
    assert_allclose(sorted(models.coef[:, 1]), [0, 1, 2], atol=0.1)


def test_groups_and_times_may_be_in_a_frames_index(shops):
    frame = shops[:40].assign(day=np.tile(pd.date_range("2024-01-01", periods=20), 2))
    options = {"by": "shop", "window": 19, "time": "day", "features": "x"}
    indexed = lw.fit_each(frame.set_index(["shop", "day"]), "y", **options)
    assert indexed.keys()[0] == (0, datetime.date(2024, 1, 19))
    assert_allclose(indexed.coef[0], np.polyfit(frame.x[:19], frame.y[:19], 1)[::-1])
    models = lw.fit_each(frame.set_index("shop"), "y", by="shop", features="x")
    assert_allclose(models.predict(frame.set_index("shop")), frame.y, atol=0.4)
