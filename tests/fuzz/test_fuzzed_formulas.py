"""Formulas, conditions and hypotheses."""

import contextlib
import json

import numpy as np
import pytest
from fuzzing import fuzzed, in_use
from hypothesis import given
from hypothesis import strategies as st
from kinds import table_of_kinds
from oracles import mixed_frame

import leastwise as lw

FRAME = mixed_frame(np.random.default_rng(0), 25)
WORDS = "a b city w y . 1 0 2 2.5 1e999 + + - * : / ^ ** ( ) ) , ~ ="
WORDS += " I( C( poly( log( exp( sqrt( ` ' 'Oslo' ² é"
TABLE = table_of_kinds(60)
NEWER = "a b z n g firm day cost y 1 3 0 2.5 1e999 'p' '2020-06-01' + + - * : / ^ ( ) ) ) , ~ | |"
NEWER += " & ! == != >= < = spline( factor( offset( month( year( hour( I( C( log("


@fuzzed
@given(
    st.sampled_from(["y ~ ", "y ~ a + ", "log(y) ~ I(", ""]),
    st.lists(st.sampled_from(WORDS.split()), max_size=9) | st.text(max_size=12),
)
def test_scrambled_formulas(start, words):
    with contextlib.suppress(lw.LeastwiseError):
        assert len(in_use(lw.fit(FRAME, formula=start + " ".join(words)), FRAME)) == 25


def words(text, most=8):
    return st.lists(st.sampled_from(text.split()), max_size=most).map(" ".join)


@fuzzed
@given(st.sampled_from(["y ~ ", "y ~ a | ", "y ~ 1 | g | ", "y ~ I(", "y ~ spline("]), words(NEWER))
def test_scrambled_effects_instruments_and_curves(start, rest):
    with contextlib.suppress(lw.LeastwiseError):
        assert len(in_use(lw.fit(TABLE, formula=start + rest), TABLE)) == 60


PIECES = "a b g firm day cost . 1 a:g g:firm a*z (a+z+g)^2 g/a spline(a) spline(a,3) spline(b):g "
PIECES += "spline(n) spline(day) spline(a):spline(z) factor(n) factor(a>0) offset(z) offset(g) "
PIECES += "month(day) year(day) weekday(day):a month(a) I(a>0) I(g=='p'|z<1) log(a) C(n,2) y"
SUMS = st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=3).map(" + ".join)


@fuzzed
@given(
    parts=st.lists(SUMS, min_size=4, max_size=4),
    shape=st.sampled_from(["{}", "{} + {} - 1", "{} | {}", "{} | {} ~ {}", "{} | {} | {} ~ {}"]),
    options=st.sampled_from([{}, {"missing": "mark"}, {"family": "poisson"}, {"cluster": "firm"}]),
)
def test_any_piece_in_any_place(parts, shape, options):
    with contextlib.suppress(lw.LeastwiseError):
        model = lw.fit(TABLE, formula="y ~ " + shape.format(*parts), **options)
        assert len(in_use(model, TABLE)) == 60
        json.dumps([model.explain(TABLE), model.evaluate(TABLE)], allow_nan=False)


@fuzzed
@given(st.sampled_from(["", "a > ", "g == ", "day < ", "!(a > 0) & "]), words(NEWER, 5))
def test_scrambled_conditions(start, rest):
    with contextlib.suppress(lw.LeastwiseError):
        rows = lw.fit(TABLE, formula="y ~ a", where=start + rest).to_dict()["rows"]
        assert rows["used"] + rows["dropped"] == 60


TESTED = lw.fit(TABLE, formula="y ~ a * g + log(n) + spline(z) + I(2 * a)")
TERM_WORDS = "a g z n g[q] g[p] a:g[q] log(n) spline(z) intercept `a` ` [ ]"
TERM_WORDS += " 0 1 2.5 1e308 1e999 = = + - * / ( ) , é"


@fuzzed
@given(st.lists(words(TERM_WORDS, 6) | st.text(max_size=8), min_size=1, max_size=2))
def test_scrambled_hypotheses(hypotheses):
    with contextlib.suppress(lw.LeastwiseError):
        assert 0 <= (found := TESTED.test(hypotheses))["p_value"] <= 1
        assert json.dumps(found, allow_nan=False) and str(found)


def joined(left, operators, right):
    return st.builds("({} {} {})".format, left, st.sampled_from(operators), right)


# Every one of these is positive and of modest size on FRAME, so no formula below may fail.
POSITIVE = st.recursive(
    st.sampled_from(["a", "b", "w", "`w`"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(["log1p", "sqrt", "I"]), inner)
        | joined(inner, "+*/", inner | st.sampled_from(["2", "0.5", "1e1"]))
        | joined(inner, "^", st.sampled_from(["2", "0.5", "-1"]))
    ),
    max_leaves=3,
)
FACTORS = (
    st.sampled_from(["a", "b", "w", "city", "C(city)", "C(city, 'Rome')", "exp(w)"])
    | st.builds("{}({})".format, st.sampled_from(["log", "sqrt", "I"]), POSITIVE)
    | st.builds("poly({}, {})".format, POSITIVE, st.integers(1, 3))
)
TERMS = st.recursive(FACTORS, lambda inner: joined(inner, "++*:", inner), max_leaves=4)


@fuzzed
@given(
    target=st.sampled_from(["y", "log(y)", "sqrt(y)", "I(y / 2 + 1)"]),
    terms=TERMS,
    ending=st.sampled_from(["", " - 1", " + 0", " + .", " - b"]),
)
def test_well_formed_formulas(target, terms, ending):
    """Each one fits, and its predictions give the error that the fit reported."""
    model = lw.fit(FRAME, formula=f"{target} ~ {terms}{ending}")
    transform = {"log(y)": np.log, "sqrt(y)": np.sqrt, "I(y / 2 + 1)": lambda y: y / 2}.get(target)
    predicted, actual = in_use(model, FRAME), FRAME.y.to_numpy()
    assert np.isfinite(predicted).all()
    predicted = predicted / model.to_dict().get("smearing", 1)
    if (predicted > 0).all():  # a root that comes out negative is predicted as zero
        errors = transform(predicted) - transform(actual) if transform else predicted - actual
        reported = model.to_dict()["metrics"]["train"]["rmse"]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(reported, rel=1e-4, abs=1e-3)
