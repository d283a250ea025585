import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, mixed_frame

import leastwise as lw
from leastwise.design.encode import encode
from leastwise.design.spec.making import make_spec
from leastwise.design.spec.options import Options
from leastwise.passes.execution.running import running
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import open_frame, with_levels
from leastwise.tables.opening import open_table
from leastwise.tables.table import ReadOptions

ATOMS = [
    "a",
    "b",
    "g",
    "h",
    "C(n)",
    "log(b)",
    "sqrt(w)",
    "exp(w)",
    "log1p(w)",
    "I(a * b)",
    "poly(w, 2)",
]


def matrix(frame, formula):
    spec, table = make_spec(Options(formula=formula)), open_table(frame, ReadOptions())
    with running() as runner:
        rows = with_levels(open_frame(table, spec, runner), spec)
    design = learn_design(rows, spec, degree=1)
    [block] = table.parts()[0].blocks(rows.plan.request)
    return dict(zip(design.names, encode(design, block).dense().T, strict=True))


def key(name):
    """A column's name, whichever package spelt it."""
    name = name.replace("[T.", "[").replace("C(n)", "n").replace("poly(w, 2, raw=True)", "w")
    name = re.sub(r"w\[([01])\]", lambda match: ["w", "w^2"][int(match[1])], name)
    return frozenset(name.removeprefix("np.").replace(":np.", ":").split(":"))


@pytest.mark.parametrize("seed", range(60))
def test_matrices_agree_with_formulaic(seed):
    rng = np.random.default_rng(seed)
    frame = mixed_frame(rng, 40).assign(
        g=rng.choice(list("pqr"), 40), h=rng.choice(list("uv"), 40), n=rng.integers(1, 4, 40)
    )
    terms = [
        rng.choice([":", "*"]).join(rng.choice(ATOMS, rng.integers(1, 4), replace=False))
        for _ in range(rng.integers(1, 4))
    ]
    formula = " + ".join(terms) + rng.choice(["", "", " - 1"])
    theirs = formulaic.model_matrix(
        formula.replace("poly(w, 2)", "poly(w, 2, raw=True)")
        .replace("log1p", "np.log1p")
        .replace("sqrt", "np.sqrt"),
        frame,
    )
    expected = {key(name): theirs[name] for name in theirs.columns if name != "Intercept"}
    found = {key(name): values for name, values in matrix(frame, f"y ~ {formula}").items()}
    assert found.keys() == expected.keys(), formula
    for name, values in found.items():
        assert_allclose(values, expected[name], rtol=1e-13)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ b:a + a", ["intercept", "b:a", "a"]),
        ("y ~ . - w - city", ["intercept", "a", "b"]),
        ("y ~ 0 + city", ["city[Oslo]", "city[Paris]", "city[Rome]"]),
        ("y ~ C(city, 'Rome')", ["intercept", "city[Oslo]", "city[Paris]"]),
        ("y ~ C(city, ref='Paris')", ["intercept", "city[Oslo]", "city[Rome]"]),
        ("y ~ C(city, Treatment('Paris'))", ["intercept", "city[Oslo]", "city[Rome]"]),
        ("y ~ a*b - a:b", ["intercept", "a", "b"]),
        ("y ~ (a + b):w - 1", ["a:w", "b:w"]),
        ("y ~ poly(log(b), 2)", ["intercept", "log(b)", "log(b)^2"]),
        ("y ~ 1", ["intercept"]),
    ],
)
def test_terms(formula, names, rng):
    model = lw.fit(frame := mixed_frame(rng), formula=formula)
    assert list(model.coef) == names
    mse = np.mean((model.predict(frame) - frame.y) ** 2)
    assert model.to_dict()["metrics"]["train"]["mse"] == pytest.approx(mse)
    assert "Linear regression of y" in model.summary()


def test_odd_names_and_arithmetic(rng):
    a, b = rng.uniform(1, 2, (2, 20))
    frame = pd.DataFrame({"Sepal.Length": a, "lot (m²)": b, "房价": 3 * a - 2 * (-(a**2) / b + 1)})
    model = lw.fit(frame, formula="房价 ~ Sepal.Length + I(-Sepal.Length^2 / `lot (m²)` + 1) - 1")
    assert_allclose(coefs(model), [3, -2])


@pytest.mark.parametrize(
    ("target", "undo"),
    [
        ("log(y)", np.exp),
        ("log1p(y)", np.expm1),
        ("sqrt(y)", np.square),
        ("I(y / 1000)", lambda eta: eta * 1000),
        ("log(100 - y)", lambda eta: 100 - np.exp(eta)),
        ("I(1 / y)", np.reciprocal),
    ],
)
def test_predictions_are_in_the_targets_own_units(target, undo, rng):
    frame = mixed_frame(rng)
    model = lw.fit(frame, formula=f"{target} ~ a")
    eta = model.coef["intercept"] + model.coef["a"] * frame.a.to_numpy()
    if target.startswith("log"):
        logged = eval(target, {"log": np.log, "log1p": np.log1p, "y": frame.y})
        eta += np.log(np.mean(np.exp(logged - eta)))  # Duan's factor
    expected = undo(eta)
    assert_allclose(model.predict(frame), expected, rtol=1e-12)
    lower, upper = model.interval(frame)
    assert (lower < expected).all() and (expected < upper).all()


def test_a_log_of_zero_names_the_line(write):
    path = write("x,y\n1,2\n2,3\n0,4\n3,5\n")
    with pytest.raises(lw.DataError, match=r"line 4: log\(x\) is undefined where 'x' is 0"):
        lw.fit(path, formula="y ~ log(x)")
    model = lw.fit(path, formula="y ~ log(x)", skip_bad_rows=True)
    assert np.isnan(model.predict(path)).tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ a^2", r"inside I\(...\)"),
        ("y ~ eval(a)", "'eval' cannot be used"),
        ("y ~ __import__('os').getcwd()", "cannot be used"),
        ("a + b", "write the target"),
        ("y ~ a +", "at its end"),
        ("y ~ log(city)", "holds text"),
        ("y ~ y", "is the target"),
        ("y ~ C(city, 'Rom')", "Did you mean 'Rome'"),
        ("y ~ poly(a, 999)", "limit of 30"),
        ("y ~ " + "(" * 5000 + "a", "limit of 100"),
        ("y ~ I(" + "a + " * 5000 + "a)", "limit of 100"),
    ],
    ids=lambda value: value[:25],
)
def test_mistakes(formula, words, rng):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(mixed_frame(rng), formula=formula)


def test_a_formula_given_as_the_target_is_pointed_to_its_own_argument():
    table = {"x": [1.0, 2.0, 4.0], "y": [2.0, 3.0, 7.0]}
    with pytest.raises(lw.UsageError, match=r"Give a formula with formula=\.$"):
        lw.fit(table, "y ~ x")
