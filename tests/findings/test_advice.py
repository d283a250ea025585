"""Each finding is raised where it is true, and following its advice makes it go away."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from oracles import findings, mixed_frame
from scipy.special import expit

import leastwise as lw


@pytest.fixture
def run(cli, write):
    def fit(frame, *options):
        done = cli("fit", write(frame.to_csv(index=False)), *options, "--json")
        assert done.status == 0, done.err
        result = json.loads(done.out)
        return result, {finding["code"]: finding for finding in result["findings"]}

    return fit


def advised(message, flag):
    """The flag as the message writes it, with its value."""
    return shlex.split(re.search(rf"{flag}(?: '[^']*'| [\w.]*\w)", message)[0])


def sentinel(frame, rng):
    frame.loc[[3, 50], "a"], frame.loc[[7, 8], "y"], frame.loc[9, "a"] = -999, 9999, -99
    return frame.assign(city=frame.city.mask(frame.index % 30 == 0, "NA"))


def dots(frame, rng):
    return frame.assign(a=frame.a.astype(str).where(frame.index % 3 == 0, "."))


def gaps(frame, rng):
    return frame.assign(a=frame.a.mask(frame.index % 5 == 0))


def level_called_na(frame, rng):
    return frame.replace({"city": {"Rome": "NA"}})


def curved(frame, rng):
    return frame.assign(y=frame.y + (frame.a - 10) ** 2)


def grouped_thousands(frame, rng):
    return pd.DataFrame(
        {"n": [f"{n:,}".replace(",", ".") for n in range(700, 1900, 10)], "y": range(120)}
    )


def few(frame, rng):
    return frame[:9]


def separated(frame, rng):
    return frame.assign(y=frame.a > 10)


@pytest.mark.parametrize(
    ("spoil", "options", "code", "flag"),
    [
        (sentinel, ["--allow", "missing-code"], "missing-code", "--na-values"),
        (dots, [], "reading", "--na-values"),
        (level_called_na, ["--missing", "drop"], "missing", "--na-values"),
        (grouped_thousands, [], "reading", "--thousands"),
        (few, [], "few-rows", "--penalty"),
        (separated, ["--family", "logistic"], "separation", "--penalty"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_option_that_a_finding_names_ends_it(spoil, options, code, flag, run, rng):
    frame = spoil(mixed_frame(rng), rng)
    _, before = run(frame, *options)
    result, after = run(frame, *options, *advised(before[code]["message"], flag))
    assert code not in after
    if spoil is sentinel:  # its NA was a gap, and has not become the reference level
        assert "city[Oslo]" not in [term["name"] for term in result["terms"]]


def test_marking_keeps_the_rows_that_it_promises(run, rng):
    frame = gaps(mixed_frame(rng), rng)
    message = run(frame)[1]["missing"]["message"]
    assert "keeps 24" in message
    assert run(frame, *advised(message, "--missing"))[0]["rows"]["used"] == 120


def test_blank_levels_are_not_sent_to_an_option_that_cannot_keep_them(run, rng):
    frame = mixed_frame(rng).replace({"city": {"Rome": ""}})
    assert "--na-values" not in run(frame, "--missing", "drop")[1]["missing"]["message"]


def test_advice_for_a_formula_is_a_formula(run, rng):
    frame = curved(mixed_frame(rng), rng).rename(columns={"a": "lot size"})
    message = run(frame, "--formula", "y ~ .", "--diagnose")[1]["nonlinear"]["message"]
    new, old = re.search(r"write (.*) in place of (.*)\.", message).groups()
    assert "nonlinear" not in run(frame, "--formula", f"y ~ . - {old} + {new}", "--diagnose")[1]


def test_a_rare_reference_is_told_which_level_to_take(run, rng):
    frame = mixed_frame(rng)
    assert "rare-level" not in run(frame)[1]
    frame.loc[:1, "city"] = "Bern"
    found = run(frame)[1]["rare-level"]
    term = re.search(r"C\(.*\)", found["message"])[0]
    assert found["columns"] == ["city"]
    assert "rare-level" not in run(frame, "--formula", f"y ~ a + {term}")[1]


def test_a_count_with_zeros_is_never_told_to_lose_them(run, rng, cli, write):
    x = rng.normal(size=500)
    frame = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(x))})
    message = run(frame, "--diagnose")[1]["non-normal"]["message"]
    assert not run(frame, "--diagnose", *advised(message, "--family"))[1]
    error = cli("fit", write(frame.to_csv(index=False)), "--formula", "log(y) ~ x").err
    assert "log1p" in error and "--skip-bad-rows" not in error


def test_clusters_of_one_row_do_not_silence_autocorrelation(rng):
    frame = pd.DataFrame({"year": range(200), "x": rng.normal(size=200)})
    frame["y"] = frame.x + np.cumsum(rng.normal(size=200))
    assert "autocorrelated" in findings(lw.fit(frame, cluster="year", diagnose=True))


def test_a_code_shows_beside_filled_gaps_and_warns_of_real_values(rng):
    frame = mixed_frame(rng).assign(b=np.arange(120.0))
    frame.loc[:40, "a"], frame.loc[41:50, "a"] = 99, np.nan
    found = findings(lw.fit(frame, missing="impute", allow="missing-code"))["missing-code"]
    assert found["columns"] == ["a"] and re.search("where b (and y )?really", found["message"])


def test_few_events(rng):
    x = rng.normal(size=(2000, 8))
    assert (
        "9 rows of the rarer"
        in findings(lw.fit(x, np.arange(2000) < 9, family="logistic"))["few-rows"]["message"]
    )
    assert not lw.fit(x, np.arange(2000) < 90, family="logistic").findings


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso"}, {"family": "poisson"}], ids=str)
def test_a_difference_of_predictors_is_a_leak(options, rng):
    frame = mixed_frame(rng).assign(y=lambda f: (f.a - f.w).round(2) * 1.0).query("y > 0")
    found = findings(lw.fit(frame, **options))["leak"]
    assert found["columns"] == ["a", "w"] and "y = a - w" in found["message"]
    assert "leak" not in findings(lw.fit(frame.assign(y=2 * frame.a + frame.w), **options))


def test_an_ordered_split_of_rows_that_run_backwards(rng):
    frame = mixed_frame(rng).assign(day=pd.date_range("2024-01-01", periods=120))
    options = {"target": "y", "drop": "day", "split": "ordered", "test_size": 0.2}
    assert findings(lw.fit(frame[::-1], **options))["reading"]["columns"] == ["day"]
    assert not lw.fit(frame, **options).findings


def test_levels_of_one_class_in_a_wide_model_are_partial_separation(rng):
    g, x = np.repeat(np.arange(5100), 10), rng.normal(size=51_000)
    y = rng.random(51_000) < expit(x / 2)
    y[:10] = np.arange(10) < 5  # the reference level has both
    model = lw.fit({"x": x, "g": g, "y": y}, categorical="g", family="logistic")
    found = findings(model)["separation"]
    one_class = (y.reshape(-1, 10).sum(axis=1) % 10 == 0).sum()
    assert found["columns"] == ["g"] and f"of {10 * one_class} rows" in found["message"]
