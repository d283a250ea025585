"""Linear programs over the cone of directions w that keep all of rows @ w at zero or above."""

import numpy as np

from leastwise.errors import FitError
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.blas import scipy_module

CLEAR = 1e-4  # an entry past this is positive, for rows whose largest value is 1
_LONGEST = 1e6  # keeps the solver's own tolerance from passing for a margin


def all_positive(rows: Array) -> bool:
    """Whether some w makes every entry positive."""
    linprog = scipy_module("optimize").linprog

    count, width = rows.shape
    found = linprog(np.zeros(width), A_ub=-rows, b_ub=-np.ones(count), bounds=(None, None))
    return bool(found.status == 0)


def narrowed(rows: Array) -> tuple[Array, Array, Array]:
    """A basis of the cone's span; in its coordinates, a w inside, and the rows made positive.

    The sum of two directions is one too, so a single w serves every row that can be positive.
    Maximising the sum of min(entry, 1) finds it. The other rows are zero all over the cone.
    """
    from scipy import sparse

    linalg = scipy_module("linalg")
    linprog = scipy_module("optimize").linprog

    count, width = rows.shape
    found = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        A_ub=sparse.hstack([sparse.csr_array(-rows), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(-_LONGEST, _LONGEST)] * width + [(0, 1)] * count,
    )
    if found.status != 0:
        raise FitError(
            "The search for separated rows failed. Use " + option("penalty", "ridge") + "."
        )
    w = found.x[:width]
    positive = rows @ w > CLEAR
    basis = np.eye(width) if positive.all() else linalg.null_space(rows[~positive], rcond=1e-9)
    return basis, w @ basis, rows[positive] @ basis
