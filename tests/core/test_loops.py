"""Each loop of the core against exact arithmetic or plain NumPy, on awkward shapes and strides."""

from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coefs, exact_ols
from scipy import sparse
from sklearn.linear_model import ElasticNet

import leastwise as lw
from leastwise.numerics import moments as moments_module
from leastwise.numerics.core import levels, normal_equations, products, residuals, steps
from leastwise.numerics.core.matrices import column_bounds, no_bounds
from leastwise.numerics.core.sparse import SparseSquare
from leastwise.numerics.doubled import Doubled, two_sum
from leastwise.numerics.groups import Group, Members
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import summarise

pytestmark = pytest.mark.usefixtures("core")

# Around the edges of a vector, a block of products and a tile.
SHAPES = [(1, 1), (2, 5), (7, 3), (9, 0), (31, 4), (127, 7), (128, 2), (129, 6), (300, 27)]
exactly = np.vectorize(Fraction, otypes=[object])


def unaligned(x):
    memory = np.zeros(x.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(x.shape)
    memory[:] = x
    return memory


LAYOUTS = {
    "by rows": lambda x: (x,),
    "by columns": lambda x: (np.asfortranarray(x),),
    "reversed": lambda x: (x[::-1, ::-1].copy()[::-1, ::-1],),
    "rows reversed": lambda x: (x[::-1].copy()[::-1],),
    "with gaps": lambda x: (np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],),
    "unaligned": lambda x: (unaligned(x),),
    "swapped bytes": lambda x: (x.astype(">f8"),),
    "float32": lambda x: (x.astype(np.float32),),
    "one row, repeated": lambda x: (np.broadcast_to(x[:1], x.shape),),
    "true as any byte": lambda x: ((x * 9).astype(np.int8).clip(0).view(bool),),
    "mixed types": lambda x: (x[:, :1] > 0, x[:, 1:2].astype(np.int16), x[:, 2:]),
    "double-double": lambda x: (Doubled(*two_sum(x, x / 2**54 / 3)),),
}


def fractions_of(values):
    if isinstance(values, Doubled):
        return exactly(values.hi) + exactly(values.lo)
    return exactly(np.asarray(values, np.float64))


def matrix_of(rng, rows, width, layout="by rows", columns="none"):
    """A matrix, with any sparse columns at random places, and the same matrix in fractions."""
    pieces = LAYOUTS[layout](rng.normal(2, 3, (rows, width))) if width else ()
    blocks = [fractions_of(piece) for piece in pieces]
    groups, csr = (), None
    if columns == "groups":
        groups = tuple(
            Group(
                rng.integers(count + 1, size=rows), count, rng.normal(size=rows) if scaled else None
            )
            for count, scaled in ((3, False), (1, False), (2, True))
        )
        for codes, count, values in groups:
            flags = codes[:, None] == np.arange(count)
            blocks.append(fractions_of(flags * (1.0 if values is None else values[:, None])))
    elif columns == "csr":
        csr = sparse.csr_array(rng.normal(size=(rows, 5)) * (rng.random((rows, 5)) < 0.4))
        blocks.append(fractions_of(csr.toarray()))
    stored = np.hstack([np.zeros((rows, 0), object), *blocks])
    order = (np.arange if columns == "none" else rng.permutation)(stored.shape[1])
    return Matrix(rows, pieces, csr, order, groups), stored[:, np.argsort(order)]


def shift_for(x, rng):
    shift = np.append(rng.normal(2, 1, x.width), 0.5)
    shift[x.sparse_at] = 0.0
    return shift


@pytest.fixture(params=["small", "large"])
def any_job(request, monkeypatch):
    """Both ways to take exact products, although every job here is small."""
    if request.param == "large":
        for module in (products, moments_module):
            monkeypatch.setattr(module, "is_small_job", lambda rows, products: False)


def check_gram(x, true_x, rng, weighted, chosen=None):
    y = rng.normal(size=x.rows)
    weights = rng.uniform(0.01, 9, x.rows) if weighted else None
    shift = shift_for(x, rng)
    z = np.column_stack([true_x, exactly(y)]) - exactly(shift)
    z = np.column_stack([z, np.ones(x.rows, object)])
    weighted_z = z if weights is None else z * exactly(weights)[:, None]
    rows = slice(None) if chosen is None else chosen
    true = z[rows].T @ weighted_z[rows]
    lengths = np.sqrt(np.diag(true).astype(float))
    for precise in (False, True):
        bounds = no_bounds(x.dense_width + 1)
        moments = summarise(x, y, weights, shift, precise, rows=chosen, bounds=bounds)
        errors = np.abs((fractions_of(moments.products()) - true).astype(float))
        assert np.all(errors <= moments.noise * np.outer(lengths, lengths))
        values = np.column_stack([*x.rounded_pieces(), y])[rows]
        assert_array_equal(bounds, [values.min(axis=0), values.max(axis=0)])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 3), (131, 5)])
def test_the_gram_matrix_is_within_its_stated_noise_in_any_layout(shape, layout, rng, any_job):
    check_gram(*matrix_of(rng, *shape, layout), rng, weighted=shape[0] == 3)


@pytest.mark.parametrize("columns", ["none", "groups", "csr"])
@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_the_gram_matrix_is_within_its_stated_noise_in_any_shape(shape, columns, rng, any_job):
    check_gram(*matrix_of(rng, *shape, columns=columns), rng, weighted=shape[0] % 2 == 1)


@pytest.mark.parametrize("columns", ["groups", "csr"])
def test_the_gram_matrix_of_chosen_rows(columns, rng):
    chosen = np.flatnonzero(rng.random(200) < 0.7)
    check_gram(*matrix_of(rng, 200, 4, "double-double", columns), rng, True, chosen)


@pytest.mark.parametrize("distinct", [1, 3, 128])
def test_sums_are_within_their_stated_noise_when_their_errors_line_up(distinct, rng, any_job):
    values = rng.normal(2, 3, (distinct, 4))[np.arange(128) % distinct]
    check_gram(Matrix.of(values), exactly(values), rng, weighted=False)


@pytest.mark.parametrize("width", [41, products.BLAS_COLUMNS + 3])
def test_a_wide_gram_matrix_of_integers_is_exact(width, rng, any_job):
    z = rng.integers(-999, 999, (2500, width + 2)).astype(float)
    z[:, -1] = 1
    for precise in (False, True):
        moments = summarise(Matrix.of(z[:, :-2]), z[:, -2], None, np.zeros(width + 1), precise)
        assert_array_equal(moments.products().hi, z.T @ z)


def test_cross_tables_merge_with_entries(rng):
    """Few rows of large categories are held as entries, and many as tables."""
    codes = rng.integers(100, size=(2, 3000))
    x = Matrix(3000, (), None, np.arange(198), tuple(Group(each, 99) for each in codes))
    few, many = (
        summarise(x, np.zeros(3000), None, np.zeros(199), False, rows=rows)
        for rows in np.split(np.arange(3000), [20])
    )
    assert type(few.sparse) is not type(many.sparse)
    for merged in (few.merge(many), many.merge(few)):
        assert_array_equal(merged.products().hi[:-2, :-2], x.dense().T @ x.dense())


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 9, 2), (40, 2, 9), (133, 7, 7), (5, 0, 2)])
def test_exact_products_of_double_double_matrices(shape, rng, any_job):
    rows, *widths = shape
    a, b = (rng.normal(size=(rows, each)) * 10.0 ** rng.uniform(-50, 50, each) for each in widths)
    a, b = (
        Doubled(*two_sum(each, each / 2**54 / 3 * (rng.random(each.shape[1]) < 0.7)))
        for each in (a, b)
    )
    errors = fractions_of(products.exact_product(a, b)) - fractions_of(a).T @ fractions_of(b)
    lengths = np.outer(np.linalg.norm(a.hi, axis=0), np.linalg.norm(b.hi, axis=0))
    assert np.all(np.abs(errors.astype(float)) <= 3e-30 * lengths)


@pytest.mark.parametrize("columns", ["none", "groups", "csr"])
@pytest.mark.parametrize(
    ("shape", "layout"),
    list(zip([(133, 30), *SHAPES[:-1], (5, 5), (130, 2), (9, 4)], LAYOUTS, strict=True)),
)
def test_predictors_and_sums_of_scores(shape, layout, columns, rng):
    x, true_x = matrix_of(rng, *shape, layout, columns)
    shift, coef, values = (
        rng.normal(size=x.width),
        rng.normal(size=(x.width, 3)),
        rng.normal(size=x.rows),
    )
    z = true_x.astype(float) - shift
    assert_allclose(x.dot(coef[:, 0], shift), z @ coef[:, 0], atol=1e-13)
    assert_allclose(x.dot(coef, shift), z @ coef, atol=1e-13)
    assert_allclose(x.sums_with(values, shift), [values.sum(), *values @ z], atol=1e-12)


def test_very_many_columns_go_in_panels(rng):
    values = rng.normal(size=(5, 1300))
    values[2, 700] = values[:, 1200] = np.nan
    pieces = values[:, :3], values[:, 3:1100], values[:, 1100:]
    assert_array_equal(column_bounds(*pieces), [np.fmin.reduce(values), np.fmax.reduce(values)])
    values[np.isnan(values)] = 0
    x, shift, coef = Matrix(5, pieces, None, np.arange(1300)), values[0], values[1:3].T
    assert_allclose(x.dot(coef[:, 0], shift), (values - shift) @ coef[:, 0], atol=1e-11)
    assert_allclose(x.dot(coef, shift), (values - shift) @ coef, atol=1e-11)


@pytest.mark.parametrize("columns", ["none", "groups", "csr"])
@pytest.mark.parametrize("shape", SHAPES)
def test_residuals_keep_their_digits_however_much_cancels(shape, columns, rng):
    x, true_x = matrix_of(rng, *shape, "double-double" if shape[0] % 2 else "by rows", columns)
    coef, weights = rng.normal(size=x.width), rng.uniform(1, 2, x.rows)
    intercept = Doubled(np.float64(1e3), np.float64(1e-14))
    fitted = true_x @ exactly(coef) + Fraction(1e3) + Fraction(1e-14)
    y = fitted.astype(float) + 1e-9 * rng.normal(size=x.rows)
    r = exactly(y) - fitted
    z = np.column_stack([true_x, np.ones(x.rows, object), r])
    found = residuals.sum_residuals(x, y, weights, coef, intercept)
    errors = (fractions_of(found) - (r * exactly(weights)) @ z).astype(float)
    assert np.all(np.abs(errors) <= 1e-15 * (np.abs(r) @ np.abs(z)).astype(float))


def true_terms(loss, eta, y):
    """The deviance, the score and the curvature, from their definitions in 400 digits."""
    with mpmath.workdps(400):
        eta, y = mpmath.mpf(eta), mpmath.mpf(y)

        def lost(seen, expected):
            return seen * mpmath.log(seen / expected) if seen else 0

        if loss == "poisson":
            mean = mpmath.exp(eta)
            return [float(each) for each in (2 * (lost(y, mean) - y + mean), y - mean, mean)]
        p = 1 / (1 + mpmath.exp(-eta))
        return [float(each) for each in (2 * (lost(y, p) + lost(1 - y, 1 - p)), y - p, p * (1 - p))]


@pytest.mark.parametrize(
    ("loss", "targets"), [("logistic", [0, 1]), ("poisson", [0]), ("poisson", [1, 7, 1e-310, 3e15])]
)
def test_a_familys_terms_are_good_to_the_last_digits(loss, targets, rng):
    eta = np.append(rng.normal(size=200) * 10 ** rng.uniform(-12, 1.3, 200), [0, 99, -99])
    y = rng.choice(targets, len(eta)).astype(float)
    true = np.array([true_terms(loss, *each) for each in zip(eta, y, strict=True)]).T
    found = residuals.derivatives(loss, eta, y)
    if max(targets) <= 1:
        assert_allclose(found, true, rtol=1e-15)
    else:  # the rounding of log y moves the deviance as that of eta would
        usual = y > 1e-300
        slack = 1e-15 * (np.abs(true[1]) + np.abs(eta) * y) * (5 + np.abs(np.log(y)) + np.abs(eta))
        assert np.all(np.abs(found[0] - true[0])[usual] <= (slack + 1e-15 * true[0])[usual])
        assert_allclose(found[2], true[2], rtol=1e-15)


def test_shares_and_the_ends_of_the_range():
    shares = np.array([0.25, 1e-310, 1 - 1e-16, 0.5])
    true = np.array([true_terms("logistic", 1.5, each) for each in shares]).T
    assert_allclose(residuals.derivatives("logistic", np.full(4, 1.5), shares), true, rtol=1e-14)
    eta = np.array([-800, -740, 709.7, 710, np.inf, np.nan])
    with np.errstate(over="ignore"):
        assert_allclose(
            residuals.derivatives("poisson", eta, np.zeros(6))[0], 2 * np.exp(eta), 1e-15, 1e-323
        )
    deviance, score, curvature = residuals.derivatives("logistic", eta, np.ones(6))
    assert deviance[0] == 1600 and np.isfinite(score / curvature)[:-1].all()
    assert np.isnan([deviance[-1], score[-1], curvature[-1]]).all()


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("columns", ["none", "groups"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_fused_newton_step(shape, columns, loss, rng):
    x, true_x = matrix_of(rng, *shape, columns=columns)
    x = replace(x, offset=rng.normal(size=x.rows))
    y, weights = 1.0 * rng.integers(2, size=x.rows), rng.uniform(1, 2, x.rows)
    shift, point = shift_for(x, rng)[:-1], residuals.Point(loss, rng.normal(0, 0.1, x.width), 0.3)
    z = true_x.astype(float) - shift
    eta = z @ point.coef + 0.3 + x.offset
    mean = np.exp(eta) if loss == "poisson" else 1 / (1 + np.exp(-eta))
    curvature = mean if loss == "poisson" else mean * (1 - mean)
    lost = mean - y - y * eta if loss == "poisson" else -np.log(np.where(y, mean, 1 - mean))
    working = np.column_stack([z, (y - mean) / curvature, np.ones(x.rows)])
    moments = summarise(x, y, weights, np.append(shift, 0.0), False, point=point)
    assert_allclose(moments.products().hi, working.T * (weights * curvature) @ working, atol=1e-10)
    sums = residuals.sum_scores(x, shift, y, weights, point)
    assert_allclose(
        [*sums.by_column, sums.total],
        (weights * (y - mean)) @ np.delete(working, -2, 1),
        atol=1e-11,
    )
    assert_allclose([moments.deviance, sums.deviance], 2 * weights @ lost, rtol=1e-12)


@pytest.mark.parametrize("effects", [1, 2, 3, 5])
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_by_level_and_what_effects_leave(shape, effects, rng):
    rows, width = shape
    x, shift, coef = rng.normal(size=shape), *rng.normal(size=(2, width))
    members = Members(rng.integers(6, size=(rows, effects)), rng.permutation(9)[:6])
    shares, weights = rng.normal(size=(9, width + 1)), rng.random(rows)
    dummies = (members.codes[:, :, None] == np.arange(6)).sum(axis=1)
    explained = dummies @ shares[members.levels]
    true = np.column_stack([x - shift - explained[:, :-1], explained[:, -1]])
    z, eta = levels.within_levels((x,), shift, members, shares, coef)
    assert_allclose(z, true, atol=1e-14)
    assert_allclose(eta, true @ np.append(coef, 1), atol=1e-13)
    assert_allclose(
        levels.sum_by_level(members.codes, 6, z, weights), dummies.T * weights @ z, atol=1e-12
    )


@pytest.mark.parametrize("columns", [1, 2, 4, 11, 12, 30])
def test_a_product_with_the_square_of_sparse_tables(columns, rng):
    tables = [rng.normal(size=(17, width)) * (rng.random((17, width)) < 0.4) for width in (5, 1, 8)]
    inverse, x, b = rng.random(17), rng.normal(size=(14, columns)), np.hstack(tables)
    square = SparseSquare(list(map(sparse.csr_array, tables)), inverse)
    halves = square.product(x, slice(9)) + square.product(x, slice(9, None))
    assert_allclose(halves, b.T * inverse @ b @ x, atol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 5, 8, 19])
def test_double_double_loops_over_a_gram_matrix(size, rng):
    z = rng.normal(size=(40, size))
    gram = products.exact_product(Doubled(z), Doubled(z))
    vectors = Doubled(*two_sum(*rng.normal(size=(2, 3, size))))
    true_gram, true_vectors = fractions_of(gram), fractions_of(vectors)
    errors = fractions_of(normal_equations.inner(gram, vectors[0])) - true_gram @ true_vectors[0]
    assert np.abs(errors.astype(float)).max() < 1e-28
    forms = [float(v @ true_gram @ v) for v in true_vectors]
    assert_array_equal(normal_equations.quadratic_forms(gram, vectors), forms)


@pytest.mark.parametrize("width", [1, 4, 9])
def test_a_whole_fit_equals_the_exact_one(width, rng):
    x = rng.normal(1e6, 1, (70, width)) @ (np.eye(width) + 30)
    y = rng.normal(size=70)
    assert_allclose(coefs(lw.fit(x, y)), exact_ols(x.T, y)[0], rtol=1e-14)


@pytest.mark.parametrize("size", [1, 3, 17, 45])
def test_coordinate_descent_finds_a_peers_minimum(size, rng):
    x = rng.normal(size=(30, size)) + rng.normal(size=(30, 1))
    x = (x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0), axis=0)
    y = x @ rng.normal(size=size) + rng.normal(size=30)
    true = ElasticNet(0.2 / 30, l1_ratio=0.5, tol=1e-15, max_iter=10**6).fit(x, y).coef_
    box = np.repeat([[-np.inf], [np.inf]], size, axis=1)
    shrinkage = steps.Shrinkage(np.full(size, 0.1), np.full(size, 0.1), box)
    on_gram, w = steps.GramDescent(x.T @ x, x.T @ y), np.zeros(size)
    assert min(on_gram.round(w, shrinkage, 1e-13) for _ in range(20)) < 1e-13
    assert_allclose(w, true, atol=1e-11)
    on_rows = steps.SparseDescent(
        sparse.csc_array(x + 2), np.ones(30), np.full(size, 2.0), np.ones(size)
    )
    w, residual = np.zeros(size), y.copy()
    for _ in range(3000):
        on_rows.sweep(w, residual, shrinkage)
    assert_allclose(w, true, atol=1e-10)


@pytest.mark.parametrize(
    ("rule", "loss"), [("plain", "squared"), ("momentum", "logistic"), ("adam", "probit")]
)
@pytest.mark.parametrize(("terms", "batch"), [(0, 1), (3, 1), (9, 4)])
def test_an_epoch_takes_the_textbooks_steps(terms, batch, rule, loss, rng):
    from scipy.stats import norm

    x, y, weights = rng.normal(size=(22, terms)), 1.0 * rng.integers(2, size=22), rng.random(22)
    scaling = steps.Standardising(
        rng.normal(size=terms), rng.random(terms), 1.0, rng.random(terms + 1)
    )
    order = rng.permutation(22)
    stepper = steps.Stepper(rule, terms + 1)
    stepper.rate, stepper.decay, stepper.hold, stepper.momentum, stepper.guard = (
        0.05,
        0.1,
        3,
        0.9,
        1e-8,
    )
    stepper.epoch(loss, (x, y, weights), order, batch, scaling)
    z = np.column_stack([(x - scaling.centre) * scaling.unit, np.ones(22)])
    w, m, v = np.zeros((3, terms + 1))
    for t, rows in enumerate(np.split(order, range(batch, 22, batch)), 1):
        eta, sign = z[rows] @ w, 2 * y[rows] - 1
        slope = {
            "squared": eta - y[rows],
            "logistic": 1 / (1 + np.exp(-eta)) - y[rows],
            "probit": -sign * norm.pdf(eta) / norm.cdf(sign * eta),
        }[loss]
        g = (weights[rows] * slope @ z[rows] + len(rows) * scaling.ridge * w) / batch
        rate = 0.05 / (1 + 0.1 * max(t - 4, 0))
        m = 0.9 * m + (0.1 if rule == "adam" else 1) * g
        v = 0.999 * v + 0.001 * g * g
        adam = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        w = w - rate * {"plain": g, "momentum": m, "adam": adam}[rule]
    assert_allclose(stepper.coefficients, w, rtol=1e-11)


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_the_bits_do_not_depend_on_the_threads(family, rng, small_parts):
    frame = pd.DataFrame(rng.normal(3, 1, (700, 3)), columns=list("abc"))
    frame = frame.assign(g=rng.integers(15, size=700), h=rng.integers(9, size=700))
    frame["y"] = rng.poisson(np.exp(frame.a / 3))
    options = {"formula": "y ~ a + b + c + C(g) | h", "family": family}
    one, three = (lw.fit(frame, **options, threads=count) for count in (1, 3))
    assert one.coef == three.coef and one.stderr == three.stderr
