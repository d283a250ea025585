import json
import re

import numpy as np
import pandas as pd
import pytest
from oracles import HOUSES, mixed_frame, table_for
from sklearn import metrics

import leastwise as lw
from leastwise.families import FAMILIES


def drifts(model, rows):
    return [each for each in model.evaluate(rows)["findings"] if each["code"] == "drift"]


def test_errors_are_in_the_target_s_own_units(rng, small_parts):
    old, new = mixed_frame(rng), mixed_frame(rng)
    model = lw.fit(old, formula="log(y) ~ a + city", weights="w")
    found, mean = model.evaluate(new), np.average(old.y, weights=old.w)
    for figures, rows, guess in [
        (found["metrics"], new, model.predict(new)),
        (found["baseline"], new, np.full(120, mean)),
        (found["training"], old, model.predict(old)),
    ]:
        for key, peer in (("mae", metrics.mean_absolute_error), ("r2", metrics.r2_score)):
            assert figures[key] == pytest.approx(peer(rows.y, guess, sample_weight=rows.w))


def test_a_fit_gives_its_test_errors_in_those_units_beside_a_baseline(rng):
    rows = mixed_frame(rng)
    model = lw.fit(rows, formula="log(y) ~ a", test_size=0.25, split="ordered")
    result, test = model.to_dict(), rows[90:]
    assert result["own_units"]["test"]["mse"] == pytest.approx(
        np.mean((test.y - model.predict(test)) ** 2)
    )
    assert result["baseline"]["test"]["mse"] == pytest.approx(
        np.mean((test.y - rows.y[:90].mean()) ** 2)
    )


@pytest.mark.parametrize(
    "formula", ["y ~ a + offset(b)", "y ~ a | city", "y ~ b | a ~ w", "y ~ 0 + a"]
)
def test_the_baseline_is_the_mean_of_the_target_itself(formula, rng):
    rows = mixed_frame(rng)
    baseline = lw.fit(rows, formula=formula).to_dict()["baseline"]
    assert baseline["mean"] == pytest.approx(rows.y.mean())
    assert baseline["train"]["mse"] == pytest.approx(rows.y.var(ddof=0))


def test_classes_at_a_threshold(rng, small_parts, cli, tmp_path):
    old, new = table_for("logistic", rng), table_for("logistic", rng)
    model = lw.fit(old, formula="y ~ a + g", family="logistic")
    found, chance = model.evaluate(new, threshold=0.3), model.predict(new)
    table = metrics.confusion_matrix(new.y, chance >= 0.3).tolist()
    assert [list(row.values()) for row in found["confusion"].values()] == table
    for key in ("precision", "recall", "accuracy"):
        assert found["metrics"][key] == pytest.approx(
            getattr(metrics, f"{key}_score")(new.y, chance >= 0.3)
        )
    assert found["metrics"]["auc"] == pytest.approx(metrics.roc_auc_score(new.y, chance))
    assert found["baseline"]["accuracy"] == pytest.approx(np.mean(new.y == old.y.mode()[0]))
    assert len(found["thresholds"]) > 4
    for each in found["thresholds"]:
        flagged = chance >= each["threshold"]
        peer = [
            flagged.mean(),
            *metrics.precision_recall_fscore_support(new.y, flagged, average="binary")[:2],
        ]
        assert [each["flagged"], each["precision"], each["recall"]] == pytest.approx(peer)
    bins = pd.DataFrame(found["calibration"])
    assert np.average(bins.predicted, weights=bins.rows) == pytest.approx(chance.mean())
    assert "always answering" in model.summary()
    model.save(saved := tmp_path / "model.json")
    new.to_csv(path := tmp_path / "new.csv", index=False)
    scored = cli("predict", saved, path, "--threshold", 0.3).out
    assert scored.count(",true,") == np.sum(chance >= 0.3)


@pytest.mark.parametrize("family", FAMILIES)
def test_like_rows_raise_no_drift_and_changed_ones_do(family, rng):
    model = lw.fit(old := table_for(family, rng, 1000), formula="y ~ a + g", family=family)
    own = model.evaluate(old)
    assert all(own["metrics"][k] == pytest.approx(v) for k, v in own["training"].items()) and repr(
        own
    )
    assert not any(drifts(model, table_for(family, rng, rows)) for rows in (15, 50, 50, 300, 3000))
    new = table_for(family, rng, 1000)
    assert drifts(model, new.assign(a=100 - new.a))[0]["columns"] == ["y"]
    assert ["a"] in [each["columns"] for each in drifts(model, new[new.a > 55])]
    assert ["g"] in [each["columns"] for each in drifts(model, new[new.g != "p"])]
    assert "never saw" in drifts(model, new.replace({"g": {"p": "s"}}))[0]["message"]


def test_a_bias_is_named_and_later_dates_are_no_drift(rng):
    rows = pd.DataFrame({"d": pd.date_range("2020-01-01", periods=900), "y": rng.normal(size=900)})
    model, later = lw.fit(rows[:840], formula="y ~ d + weekday(d)"), rows[840:]
    assert not drifts(model, later)
    assert "too low" in drifts(model, later.assign(y=later.y + 1))[-1]["message"]


def test_rows_that_cannot_be_used_are_counted(cli, tmp_path, write):
    cli("fit", HOUSES, "-y", "price", "-o", saved := tmp_path / "model.json")
    rows = pd.read_csv(HOUSES).astype(object)
    rows.loc[0, "price"], rows.loc[1, "area"], rows.loc[2, "district"] = None, "big", "Moon"
    found = json.loads(cli("evaluate", saved, write(rows.to_csv(index=False)), "--json").out)
    assert found["rows"] == 194 and sum(found["skipped"].values()) == 6
    assert {each["code"] for each in found["findings"]} == {"missing", "bad-rows", "unseen-levels"}
    assert "price" in cli("evaluate", saved, write("area,bedrooms,age,district\n1,1,1,Hills\n")).err
    assert cli("evaluate", saved, HOUSES, "--threshold", 0.3).status == 2


def test_a_report_of_new_rows_has_their_errors(rng, tmp_path):
    model, new = lw.fit(mixed_frame(rng), "y"), mixed_frame(rng).assign(y=lambda rows: rows.y + 50)
    model.report(page := tmp_path / "report.html", data=new)
    assert re.search("Typically off by (49|50)", page.read_text())
    assert "These rows differ" in page.read_text()


def test_rows_may_be_chosen_and_the_model_s_own_condition_is_recalled(rng, cli, write, tmp_path):
    rows = mixed_frame(rng)
    model = lw.fit(rows, formula="y ~ a * w", where="city != 'Oslo'")
    chosen = rows[rows.city != "Oslo"]
    found = model.evaluate(rows, where="city != 'Oslo'")
    assert found["metrics"] == pytest.approx(model.evaluate(chosen)["metrics"])
    assert found["findings"] == [] and found["skipped"] == {"excluded": len(rows) - len(chosen)}
    model.save(saved := tmp_path / "model.json")
    printed = cli("explain", saved, write(rows.to_csv()), "--where", "city != 'Oslo'", "--json").out
    importance = model.explain(chosen)["columns"][0]["importance"]
    assert json.loads(printed)["columns"][0]["importance"] == pytest.approx(importance)
    assert "fitted only to rows where city" in repr(model.evaluate(rows))


def test_a_scaled_ratio_is_named_as_it_is_predicted(rng, cli, write, tmp_path):
    model = lw.fit(rows := mixed_frame(rng), formula="I(y / w * 1000) ~ a")
    assert "Of y / w " in model.summary(all=True) and "What goes with y / w," in repr(
        model.explain(rows)
    )
    model.save(saved := tmp_path / "model.json")
    assert "predictions are of y / w," in cli("predict", saved, write(rows.to_csv())).err


@pytest.mark.parametrize("target", ["y", "log(y)"])
def test_a_quantile_is_judged_by_the_share_below_it(target, rng):
    old, new = table_for("gamma", rng), table_for("gamma", rng)
    model = lw.fit(old, formula=f"{target} ~ a", family="quantile", quantile=0.9)
    share = np.mean(new.y <= model.predict(new))
    assert f"is at or above the target for {share:.1%}" in repr(model.evaluate(new))
    assert "is at or above the target for 90" in model.summary()


def test_later_years_are_no_drift(rng):
    rows = pd.DataFrame({"year": np.arange(2000, 2020).repeat(20)})
    rows["y"] = rows.year + rng.normal(size=400)
    assert drifts(lw.fit(rows[:300], "y"), rows[300:]) == []


def test_the_baseline_of_balanced_classes_is_the_one_that_is_named(rng):
    model = lw.fit({"x": rng.normal(size=200), "y": ["no", "yes"] * 100}, family="logistic")
    found = model.evaluate({"x": rng.normal(size=100), "y": ["no"] * 90 + ["yes"] * 10})
    assert found["baseline"]["accuracy"] == 0.9 and "always answering no" in repr(found)


def test_a_tuple_gives_the_target_in_its_own_units_and_no_weights_are_ignored(rng):
    rows = mixed_frame(rng)
    model = lw.fit(rows, formula="log(y) ~ a")
    assert model.evaluate((rows[["a"]], rows.y.to_numpy())) == model.evaluate(rows)
    with pytest.raises(lw.UsageError, match="without weights"):
        model.evaluate((rows[["a"]], rows.y, rows.w))


def test_a_class_that_is_never_predicted_has_no_precision(rng):
    rows = pd.DataFrame({"x": rng.normal(size=200), "y": list("aaaaaaaabc") * 20})
    found = lw.fit(rows, family="multinomial").evaluate(rows)
    assert found["metrics"]["precision"] == pytest.approx(0.8 / 3)
