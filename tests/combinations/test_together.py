"""Options together either agree with the textbook, or are refused as the manual says.

For a longer search: COMBINATIONS=3000 pytest tests/combinations
"""

import os
import random
from dataclasses import replace

import by_hand
import numpy as np
import polars as pl
import pytest
from databases import in_each_database
from numpy.testing import assert_allclose
from oracles import ROOT, findings
from statsmodels.discrete.conditional_models import ConditionalLogit
from table import COLUMNS, KINDS, LEVERAGE, PAIRS, ROWS, SANDWICH, markdown
from textbook import BY_CLASS, Case, Textbook, table

import leastwise as lw
from leastwise.families.properties import Property
from leastwise.messages import for_python
from leastwise.tables.memory import frames
from leastwise.tables.text import text_table

CHOICES = {name: {"family": name.strip("`")} for name in KINDS} | {
    "`--firth`": {"family": "logistic", "firth": True},
    "Effects": {"effects": ("e",)},
    "Instruments": {"instruments": True},
    "`spline(x)`": {"curve": "spline(b)"},
    "Penalty": {"penalty": "ridge"},
    "`--bounds`": {"bounds": True},
    "`--cv`": {"split": "folds"},
    SANDWICH: {"errors": "hc1"},
    LEVERAGE: {"errors": "hc3"},
    "Descent": {"descent": True},
    "`--auto`": {"auto": True},
    "`--updatable`": {"updatable": True},
}
# What a refusal advises, where that is more than to leave the part out.
REMEDIES = {
    "Instruments": {"family": "linear", "firth": False},
    "`spline(x)`": {"curve": "spline(b, 3)"},
    LEVERAGE: {"errors": "hc1"},
}


def cells(allowed):
    """A test for each of these cells, but only one for two that mirror each other."""
    pairs = {frozenset(pair): pair for pair in PAIRS if PAIRS[pair] == allowed}.values()
    return pytest.mark.parametrize("pair", pairs, ids=" + ".join)


def test_the_manual_has_the_declared_table():
    assert f"\n\n{markdown()}\n\n" in (ROOT / "docs" / "commands.md").read_text()


@cells(allowed=False)
def test_a_refusal_gives_its_reason_and_advice_that_works(pair):
    case = Case(**CHOICES[pair[0]], **CHOICES[pair[1]])
    frame = table(case.family, 0)
    with pytest.raises(lw.UsageError) as refusal:
        lw.fit(frame, **case.options)
    message, parts = str(refusal.value), ROWS | COLUMNS
    if case.auto and message.startswith("auto=True"):  # refused before any formula is read
        assert parts["`--auto`"].lacks[Property.NAMED_TERMS].split(",")[0][3:] in message
        assert message.split("so leave out ")[1].split("=")[0] in case.options
        return
    declared = [
        name
        for name, other in (pair, pair[::-1])
        for need, reason in parts[other].lacks.items()
        if need in getattr(parts[name], "needs", ()) and f", since {for_python(reason)}." in message
    ]
    assert declared, message
    advice = [name for name in COLUMNS if message.endswith(for_python(COLUMNS[name].remedy))]
    name = advice[0] if len(advice) == 1 else declared[0]
    without = {key: getattr(Case, key) for key in CHOICES[declared[0]]}
    options = replace(case, **REMEDIES.get(name, without)).options
    if name == "Instruments":
        frame = table("linear", 0)
    if name == "Effects":
        options["formula"] = options.get("formula", "y ~ a") + " + C(e)"
        options = {key: options[key] for key in options.keys() - {"target", "features"}}
    if not options.get("auto"):  # which is slow, and has cells of its own
        assert lw.fit(frame[:120], **options).to_dict()["solver"]["converged"]


@cells(allowed=True)
def test_an_allowed_pair_gives_the_textbooks_answer(pair):
    case = Case(**CHOICES[pair[0]], **CHOICES[pair[1]], weights=pair[0] == "`quantile`")
    frame = table(case.family, 0)
    if case.corrected:  # in groups short enough for the oracle
        frame = frame[:150].assign(e=np.arange(150) // 5)
    model = lw.fit(frame[:200] if case.updatable else frame, **case.options)
    if case.auto:
        eta = by_hand.INVERSES[by_hand.GLMS[case.family][0]](model.predict(frame))
        assert np.std(eta - frame.truth) < 0.55 * np.std(frame.truth)  # straight lines miss by 0.7
    elif case.corrected:
        book = Textbook(replace(case, effects=()), frame)
        exact = ConditionalLogit(book.y, book.x[:, 1:], groups=frame.e).fit(method="newton")
        assert model.coef["a"] == pytest.approx(exact.params[0], rel=1e-6)
    else:
        assert_as_in_the_textbook(
            case, model.update(frame[200:]) if case.updatable else model, frame
        )


def assert_as_in_the_textbook(case, model, frame):
    rows = (frame[frame.o < 0.12] if case.rows == "where" else frame).dropna()
    training = rows[: int(len(rows) * 0.8)] if case.split == "hold-out" else rows
    result = model.to_dict()
    book = Textbook(case, training, result["statistics"].get("theta"))
    assert result["rows"]["used"] == book.n
    rows, fitted = book.known(rows), model.predict(book.rows)
    term = "low: a" if case.family == "multinomial" else "a"
    if case.corrected:
        assert book.w @ (book.y - fitted) == pytest.approx(0, abs=1e-7)
        if case.curve != "spline(b)":
            assert 0.8 < model.coef[term] / book.solve()[0] < 1
        return
    if case.family == "multinomial" and case.penalty == "lasso":
        pulls = (book.y - fitted).T * book.w @ book.x
        assert_allclose(pulls[:, 0], 0, atol=1e-5)
        assert abs(pulls[:, 1]).max() == pytest.approx(book.penalty.l1[1], rel=1e-5)
        return
    if case.curve == "spline(b, 3)" and case.penalty != "none":  # whose basis is not the book's
        if case.family not in BY_CLASS and not case.bounds:
            eta = by_hand.INVERSES[by_hand.GLMS[case.family][0]](fitted)
            score = by_hand.working(case.family, eta, book.y, book.w, book.theta)[0]
            resisted = book.penalty.l1[1] + book.penalty.l2[1] * model.coef[term]
            assert_allclose(score @ book.x[:, :2], [0, resisted], atol=1e-3)
        return
    if case.curve == "spline(b)":
        plain = replace(case, penalty="none")
        if plain.corrected:
            return
        first = model if plain == case else lw.fit(frame, **plain.options)
        unpenalised = Textbook(plain, training, first.to_dict()["statistics"].get("theta"))
        book.smoothness = unpenalised.smoothness_of(first.predict(book.rows))
    slope, variance, predict = book.solve()
    if case.family == "quantile" and not case.weights:  # the minimum may then not be unique
        least, reached = (abs(book.y - each).sum() for each in (predict(book.rows), fitted))
        assert reached == pytest.approx(least, rel=1e-11)
        return
    close = 1e-3 if case.descent else 1e-4 if book.smoothness or case.penalty == "lasso" else 1e-6
    assert_allclose(model.predict(rows), predict(rows), rtol=close, atol=close)
    assert model.coef[term] == pytest.approx(slope, rel=close, abs=1e-12)
    repaired = "negative" in findings(model).get("few-clusters", {}).get("message", "")
    if variance is not None and not repaired:
        rounded = 3e-3 if book.smoothness else close  # for the residual degrees of freedom
        assert model.stderr[term] ** 2 == pytest.approx(variance, rel=rounded)
    if case.split == "folds":
        found = result["metrics"]["cv"]["log_loss" if case.family in BY_CLASS else "mse"]
        assert found == pytest.approx(book.cv_error(training), rel=close)


def drawn(seed):
    """Most draws would be refused, so nine in ten are drawn again until they should work."""
    pick = random.Random(seed).choice
    case = Case.draw(pick)
    while seed % 10 and not case.allowed:
        case = Case.draw(pick)
    return case


def as_source(frame, kind, folder):
    path = folder / f"table.{kind}"
    if kind in ("frame", "stream"):
        return frame if kind == "frame" else pl.from_pandas(frame).lazy()
    if kind == "folder":
        path.mkdir()
        frame[:200].to_parquet(path / "1.parquet", index=False)
        frame[200:].to_parquet(path / "2.parquet", index=False)
    elif kind == "dta":
        frame.to_stata(path, write_index=False)
    elif kind == "parquet":
        frame.to_parquet(path, row_group_size=100)
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("seed", range(int(os.environ.get("COMBINATIONS", "16"))))
def test_a_random_combination(seed, tmp_path, request, monkeypatch):
    case = drawn(seed)
    print(case)
    monkeypatch.setattr(text_table, "RANGE_BYTES", 30_000)  # a few parts, for fits of many passes
    monkeypatch.setattr(frames, "PART_ROWS", (170, 170))
    frame = table(case.family, seed)
    if case.rows == "gaps":
        frame.loc[::23, "b"] = np.nan
    options = case.options | ({"scheduler": request.getfixturevalue("client")} if case.dask else {})
    source = as_source(frame, case.source, tmp_path)
    if not case.allowed:
        with pytest.raises(lw.UsageError, match="does not take"):
            lw.fit(source, **options)
        return
    lw.fit(source, **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert_as_in_the_textbook(case, model, frame)
    rows = frame.dropna()
    predicted = model.predict(rows)
    of_class = {"probability_of": str(min(rows.y))} if case.family in BY_CLASS else {}
    for found in in_each_database(model, rows, **of_class):
        assert_allclose(found.astype(float), predicted[:, 0] if of_class else predicted, atol=1e-9)
