"""Multinomial models with many classes, with separation, and in batches of bounded size."""

import io

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import coefs, findings, stderrs
from scipy import linalg, sparse
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import leastwise as lw
from leastwise.fitting.reductions.class_pairs import AllPairs, PairByPair
from leastwise.numerics.groups import Group
from leastwise.numerics.matrix import Matrix
from leastwise.passes import batches


def classified(rng, rows, classes, levels=2):
    x = rng.normal(size=(rows, 2))
    scores = x @ rng.normal(size=(2, classes)) / 2 + rng.gumbel(size=(rows, classes))
    frame = pd.DataFrame({"a": x[:, 0] + 5, "b": x[:, 1]})
    frame["g"] = [f"g{each:02}" for each in rng.integers(0, levels, rows)]
    frame["y"] = [f"c{each:02}" for each in scores.argmax(axis=1)]
    return frame


def matrix_of(frame):
    dummies = pd.get_dummies(frame.g, drop_first=True)
    return np.column_stack([np.ones(len(frame)), frame.a, frame.b, dummies]).astype(float)


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(batches, "_CLASS_CELLS", 2000)


@pytest.mark.parametrize(("classes", "levels"), [(20, 2), (7, 12), (3, 8)])
@pytest.mark.parametrize("se", ["classical", "hc0"])
def test_it_agrees_with_statsmodels(rng, short_batches, classes, levels, se):
    frame = classified(rng, 2500, classes, levels)
    model = lw.fit(frame, "y", family="multinomial", se=se)
    kind = "HC0" if se == "hc0" else "nonrobust"
    peer = sm.MNLogit(frame.y, matrix_of(frame)).fit(disp=0, cov_type=kind)
    assert_allclose(coefs(model), peer.params.to_numpy().T.ravel(), atol=1e-7)
    assert_allclose(stderrs(model), peer.bse.to_numpy().T.ravel(), rtol=1e-7)


def test_a_ridge_of_many_classes_agrees_with_scikit_learn(rng, short_batches):
    frame = classified(rng, 1500, 60)[["a", "b", "y"]]
    model = lw.fit(frame, family="multinomial", penalty="ridge", alpha=0.01, standardize=False)
    peer = LogisticRegression(C=1 / 15, solver="newton-cg", tol=1e-12)
    peer.fit(frame[["a", "b"]], frame.y)
    assert_allclose(model.predict(frame), peer.predict_proba(frame[["a", "b"]]), atol=1e-8)


@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_fold_that_lacks_a_class_still_reaches_its_minimum(rng, rare):
    frame = classified(rng, 90, 3)
    frame.loc[0, "y"] = rare
    model = lw.fit(frame, "y", family="multinomial", penalty="ridge", alpha=0.1, cv=3)
    assert not [each for each in findings(model).values() if "minimum" in each["message"]]


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("precise", [False, True])
def test_both_ways_give_the_gram_matrix_of_each_pair(rng, coded, precise):
    dense = rng.normal(size=(50, 2)) * (rng.random((50, 2)) < 0.7)
    groups = (Group(rng.integers(0, 4, 50), 3),) if coded else ()
    x = Matrix(50, (dense,), None, rng.permutation(5) if coded else np.arange(2), groups)
    shift = np.zeros(x.width)
    shift[x.dense_at[0]] = 0.5
    basis = rng.normal(size=(x.width + 1, 2))
    left, right = rng.random((2, 50, 4))
    z = np.column_stack([np.ones(50), x.dense() - shift]) @ basis
    ordered = np.einsum("ia,ib,ic,id->abcd", left, right, z, z)
    expected = (ordered + ordered.swapaxes(0, 1))[np.triu_indices(4, 1)]
    for way in (PairByPair(shift, basis, precise), AllPairs(shift, basis, precise, 6)):
        assert_allclose(way.grams(way.sums(x, left, right)), expected, rtol=1e-11)


def test_errors_keep_their_digits_where_columns_are_nearly_alike(rng):
    """The oracle is the inverse of the Hessian in 50 digits. Float64 sums would keep about 4."""
    frame = classified(rng, 120, 4)[["a", "b", "y"]]
    frame["b"] = frame.a + 1e-6 * frame.b
    model = lw.fit(frame, family="multinomial", se="classical")
    with mpmath.workdps(50):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        z = exact(np.column_stack([np.ones(120), frame.a, frame.b]))
        odds = np.vectorize(mpmath.exp)(z @ exact(coefs(model).reshape(3, 3).T))
        chances = odds / (1 + odds.sum(axis=1, keepdims=True))
        rows = zip(chances, z, strict=True)
        hessian = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in rows)
        inverse = mpmath.matrix(hessian.tolist()) ** -1
        expected = [float(mpmath.sqrt(inverse[at, at])) for at in range(9)]
    assert_allclose(stderrs(model), expected, rtol=1e-9)


def test_effects_and_their_errors_follow_the_delta_method(rng, short_batches):
    frame = classified(rng, 1500, 8)
    model = lw.fit(frame, "y", family="multinomial", se="classical")
    z = matrix_of(frame)

    def chances(coef, rows):
        return softmax(np.column_stack([np.zeros(len(rows)), rows @ coef.reshape(7, -1).T]), axis=1)

    def effects(coef):
        own = chances(coef, z)
        slopes = np.append(0.0, coef[1::4])
        slope = own * (slopes - (own @ slopes)[:, None])
        first = z * [1, 1, 1, 0]
        change = chances(coef, first + np.eye(4)[3]) - chances(coef, first)
        return np.append(slope.mean(axis=0), change.mean(axis=0))

    coef = coefs(model)
    gradient = np.array([effects(coef + h) - effects(coef - h) for h in 1e-6 * np.eye(28)]) / 2e-6
    found = {each["name"]: each["effects"] for each in model.explain(frame)["columns"]}
    ours = found["a"] + found["g"]
    assert_allclose([each["effect"] for each in ours], effects(coef), atol=1e-12)
    errors = np.sqrt(np.diag(gradient.T @ model.vcov @ gradient))
    assert_allclose([each["stderr"] for each in ours], errors, rtol=1e-6)


def test_scored_rows_are_the_same_in_short_runs(rng, cli, write, tmp_path, monkeypatch):
    frame = classified(rng, 400, 5)
    lw.fit(frame, "y", family="multinomial").save(saved := tmp_path / "model.json")
    frame = frame.astype({"a": object})
    frame.loc[[3, 250], "a"] = ["oops", None]
    frame.loc[399, "g"] = "new, unseen"
    command = "predict", saved, write(frame.to_csv(index=False)), "--interval", "0.9"
    whole = cli(*command)
    monkeypatch.setattr(batches, "_CLASS_CELLS", 5 * 64)
    in_runs = cli(*command)
    assert (in_runs.status, in_runs.err) == (0, whole.err)
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(e.out)) for e in (whole, in_runs)))


def test_the_plot_of_an_effect_has_no_more_classes_than_colours(rng):
    frame = classified(rng, 600, 14)
    model = lw.fit(frame, "y", family="multinomial")
    axes = model.plot("effect", data=frame, column="a").axes[0]
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    assert len({line.get_color() for line in axes.lines}) == len(axes.lines) == len(names) == 10
    end = model.predict(frame.assign(a=axes.lines[0].get_xdata()[-1])).mean(axis=0)
    assert_allclose([line.get_ydata()[-1] for line in axes.lines], end[[int(n[1:]) for n in names]])


def separated_table(seed):
    """A level that owns a class, a rare class, complete separation, or a class at one end."""
    rng = np.random.default_rng(seed)
    frame = classified(rng, int(rng.choice([30, 100])), int(rng.integers(3, 6)), 3)
    odd = rng.choice(["a", "z"])  # the reference, or the last
    match seed % 4:
        case 0:
            frame.loc[:1, ["g", "y"]] = [odd, odd]
        case 1:
            frame.loc[0, "y"] = odd
        case 2:
            frame["y"] = pd.qcut(frame.a, 4, labels=list("pqrs")).astype(str)
        case 3:
            frame.loc[frame.a > frame.a.quantile(0.85), "y"] = odd
    frame["w"] = rng.choice([1, 2, 100], len(frame)) if seed // 4 % 2 else 1
    return frame.assign(firm=rng.integers(0, 8, len(frame)))


def unbounded_by_linear_program(frame):
    """A mask of the coefficients that are not zero in some direction along which no row loses."""
    z = matrix_of(frame)
    y = pd.factorize(frame.y, sort=True)[0]
    equations = np.eye(y.max() + 1)[:, 1:]
    margins = np.vstack(
        [np.kron(equations[own] - equations, row) for own, row in zip(y, z, strict=True)]
    )
    count, width = margins.shape
    found = linprog(
        [0] * width + [-1] * count,
        A_ub=sparse.hstack([sparse.csr_array(-margins), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(-1e6, 1e6)] * width + [(0, 1)] * count,
    )
    null = linalg.null_space(margins[found.x[width:] < 0.5], rcond=1e-9)
    return np.abs(null).max(axis=1, initial=0) > 1e-7


@pytest.mark.parametrize("seed", range(24))
def test_exactly_the_unbounded_coefficients_lose_their_errors(seed):
    frame = separated_table(seed)
    options = {"se": "classical", "cv": None if seed % 3 else 3}
    model = lw.fit(frame, formula="y ~ a + b + g", family="multinomial", weights="w", **options)
    assert "separation" in findings(model)
    assert list(np.isnan(stderrs(model))) == list(unbounded_by_linear_program(frame))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{"se": "hc1"}, {"cluster": "firm"}], ids=str)
def test_a_separated_model_takes_any_errors_and_explains(seed, options):
    frame = separated_table(seed)
    model = lw.fit(frame, formula="y ~ a + b + g", family="multinomial", **options)
    assert "separation" in findings(model) and repr(model.explain(frame))


def test_a_level_that_owns_a_class_leaves_the_others_as_they_are_without_it(rng):
    others = classified(rng, 60, 3)
    island = others[:2].assign(g="island", y="ferry")
    model = lw.fit(pd.concat([others, island]), "y", family="multinomial", se="classical")
    peer = sm.MNLogit(others.y, matrix_of(others)).fit(disp=0)
    finite = ~np.isnan(stderrs(model))
    assert_allclose(coefs(model)[finite], peer.params.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose(stderrs(model)[finite], peer.bse.to_numpy().T.ravel(), rtol=1e-6)


@pytest.mark.parametrize(
    ("labels", "penalty", "advice"),
    [
        (np.arange(1200) / 7, "ridge", r"1,000 classes.*quantity: use family=.linear.\.$"),
        (np.arange(1200) / 7, "none", r"1,000 classes.*quantity: use family=.linear.\.$"),
        ([f"c{each}" for each in range(1200)], "none", r"Join its rare classes\.$"),
        (np.arange(1200) % 60, "none", "50 classes.*quantity.*ridge"),
    ],
    ids=range(4),
)
def test_too_many_classes_get_advice_that_can_be_followed(rng, labels, penalty, advice):
    frame = pd.DataFrame({"x": rng.normal(size=1200), "y": labels})
    with pytest.raises(lw.DataError, match=advice):
        lw.fit(frame, family="multinomial", penalty=penalty)
