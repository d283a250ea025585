"""The checks that keep every call of the core inside its buffers."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import leastwise as lw
from leastwise.numerics.core import levels, library, normal_equations, products, residuals, steps
from leastwise.numerics.core.bins import Pattern
from leastwise.numerics.core.sparse import SparseSquare
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.groups import Group, Members
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import summarise

pytestmark = pytest.mark.usefixtures("core")

X = Matrix.of(np.ones((4, 2)))
Y = np.ones(4)
BOX = steps.Shrinkage(np.ones(2), np.ones(2), np.ones((2, 2)))
SCALING = steps.Standardising(np.ones(2), np.ones(2), 1.0, np.ones(3))


def grouped(*codes, dtype=np.int64):
    return Matrix(4, (), None, np.arange(300), (Group(np.array(codes, dtype), 300),))


def damaged(**parts):
    matrix = sparse.csr_array(np.ones((4, 2)))
    for name, values in parts.items():
        setattr(matrix, name, np.array(values, getattr(matrix, name).dtype))
    return matrix


def gram(x, y=Y, weights=None, shift=None, **more):
    return summarise(
        x, y, weights, np.zeros(x.width + 1) if shift is None else shift, False, **more
    )


def within(codes=(0, 0, 0, 0), numbers=(0,), shares=(1, 3)):
    members = Members(np.array(codes)[:, None], np.array(numbers))
    return levels.within_levels(X.pieces, np.zeros(2), members, np.zeros(shares), np.zeros(2))


def epoch(order=(0, 1), x=(4, 2), batch=1):
    steps.Stepper("plain", 3).epoch("squared", (np.ones(x), Y, Y), np.array(order), batch, SCALING)


BAD_CALLS = {
    "a short target": lambda: gram(X, Y[:3]),
    "short weights": lambda: gram(X, weights=Y[:3]),
    "a short piece": lambda: gram(replace(X, pieces=(np.ones((3, 2)),))),
    "a piece with more columns": lambda: gram(replace(X, pieces=(np.ones((4, 3)),))),
    "short low parts": lambda: gram(
        replace(X, pieces=(Doubled(np.ones((4, 2)), np.ones((3, 2))),))
    ),
    "a row past the end": lambda: gram(X, rows=np.array([4])),
    "a row before the start": lambda: gram(X, rows=np.array([-1])),
    "small bounds": lambda: gram(X, bounds=np.zeros((2, 2))),
    "bounds that are read-only": lambda: gram(X, bounds=np.broadcast_to(0.0, (2, 3))),
    "a code past the levels": lambda: gram(grouped(0, 1, 2, 301)),
    "a negative code of one byte": lambda: gram(grouped(0, 1, 2, -1, dtype=np.int8)),
    "a code that would wrap round": lambda: gram(grouped(0, 1, 2, 2**32)),
    "too few codes": lambda: gram(grouped(0, 1)),
    "a sparse column past the end": lambda: gram(
        replace(X, pieces=(), csr=damaged(indices=[2] * 8))
    ),
    "sparse rows past the end": lambda: gram(
        replace(X, pieces=(), csr=damaged(indptr=[0, 2, 4, 6, 9]))
    ),
    "sparse rows that overlap": lambda: gram(
        replace(X, pieces=(), csr=damaged(indptr=[0, 8, 0, 8, 8]))
    ),
    "a short offset": lambda: gram(
        replace(X, offset=Y[:1]), point=residuals.Point("poisson", Y[:2], 0.0)
    ),
    "too few coefficients": lambda: residuals.predict(X, np.zeros(2), np.zeros(1)),
    "a short piece to predict": lambda: replace(X, rows=9).dot(np.zeros(2), np.zeros(2)),
    "a short piece to shift": lambda: list(replace(X, rows=9).tiles(np.zeros(2))),
    "a short residual target": lambda: residuals.sum_residuals(X, Y[:1], None, Y[:2], Doubled(0.0)),
    "factors of unlike height": lambda: products.exact_product(
        Doubled.zeros(3, 2), Doubled.zeros(2, 2)
    ),
    "a short vector": lambda: normal_equations.inner(Doubled.zeros(3, 2), np.ones(1)),
    "a Gram matrix that is not square": lambda: normal_equations.eliminate(
        Doubled.zeros(3, 2), np.ones((3, 3))
    ),
    "a level past the sums": lambda: levels.sum_by_level(np.array([0, 3]), 3, np.ones((2, 1))),
    "a code past a block's levels": lambda: within(codes=(0, 0, 0, 1)),
    "a level past the shares": lambda: within(numbers=(1,)),
    "narrow shares": lambda: within(shares=(1, 2)),
    "a short x for sparse tables": lambda: SparseSquare([damaged()], Y).product(np.ones((1, 1))),
    "a short w": lambda: steps.GramDescent(np.eye(2), Y[:2]).round(np.zeros(1), BOX, 0.1),
    "a w with gaps": lambda: steps.GramDescent(np.eye(2), Y[:2]).round(np.zeros(4)[::2], BOX, 0.1),
    "a short gradient": lambda: steps.Stepper("adam", 3).step(np.ones(2)),
    "an order past the rows": lambda: epoch(order=(0, 4)),
    "narrow rows": lambda: epoch(x=(4, 1)),
    "an empty batch": lambda: epoch(batch=0),
}


@pytest.mark.parametrize("call", BAD_CALLS)
def test_an_argument_that_does_not_fit_is_refused(call):
    with pytest.raises(ValueError, match="The core was given"):
        BAD_CALLS[call]()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("column", [-1, 10**6])
def test_a_damaged_sparse_matrix_is_an_error_of_the_data(column, transposed):
    matrix = damaged(indices=[0, 1] * 3 + [0, column])
    with pytest.raises(lw.DataError, match="sparse matrix is damaged"):
        lw.fit(matrix.T if transposed else matrix, np.arange(2.0 if transposed else 4.0))


def test_an_arrays_address_is_the_one_that_numpy_reports():
    whole = np.zeros((5, 7))
    for view in (
        whole,
        whole[2:, ::-3],
        np.broadcast_to(whole[1], (9, 7)),
        whole.view(np.recarray),
    ):
        assert library.address(view) == view.ctypes.data


def test_another_thread_runs_during_a_call():
    """The other thread sees the result half written, which it could not if the GIL were held."""
    x, coef = np.broadcast_to(np.ones(400), (1_000_000, 400)), np.ones(400)
    result = np.zeros(len(x))
    arguments = "predict", residuals.described(Matrix.of(x)), 0 * coef, coef, result
    worker = threading.Thread(target=library.call, args=arguments)
    worker.start()
    is_half_written = False
    while worker.is_alive() and not is_half_written:
        is_half_written = result[0] > result[-1]
    worker.join()
    assert is_half_written and (result == 400).all()


def test_a_sparse_matrix_of_no_entries_whose_columns_overlap_is_an_error_of_the_data():
    matrix = sparse.csc_array((np.zeros(0), np.zeros(0, int), [0, 10**8, 0]), shape=(5, 2))
    with pytest.raises(lw.DataError, match="sparse matrix is damaged"):
        lw.fit(matrix, np.arange(5.0))


def test_an_entry_outside_the_bins_is_refused():
    for counts, columns in (([2], [0, 4]), ([3], [0, 1]), ([-1, 3], [0, 1])):
        with pytest.raises(ValueError, match="The core was given"):
            Pattern(np.array(counts), np.array(columns), 4, 2)
