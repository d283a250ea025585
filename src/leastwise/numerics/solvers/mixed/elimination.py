"""The products of V^-1 with the columns C = [F, y] and Z, by Woodbury's identity in two steps.

The first factor's Z_1'W Z_1 has one small block A_j for each level. With its root L_1,

    H_j = L_1 (L_1'A_j L_1 + I)^-1 L_1',    V_1^-1 = W - W Z_1 H Z_1'W.

For all the other factors together, with B = Z_1'W Z_2,

    S = Z_2'W Z_2 - B'H B,    H_2 = L_2 (L_2'S L_2 + I)^-1 L_2',
    V^-1 = V_1^-1 - V_1^-1 Z_2 H_2 Z_2'V_1^-1.

No root is ever inverted, so a variance may be zero. The levels are the last axis of an array by
level, so that each operation runs along them.
"""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.bins import Pattern
from leastwise.numerics.solvers.mixed.bins import Bins, Pair


class Factor(NamedTuple):
    """The sums of one factor that has q columns, by level. C has m columns."""

    own: Array  # Z'WZ: q x q x levels
    fixed: Array  # Z'WC: q x m x levels
    blocks: list[slice]  # the runs of columns whose effects may correlate


class Eliminated(NamedTuple):
    """The result at some roots. Each list has an entry for each factor."""

    log_determinant: float  # of W V
    gram: Array  # C'V^-1 C
    residuals: list[Array]  # Z'V^-1 C: q x m x levels
    effects: list[Array]  # L L' times those, the predicted effects of each column of C
    traces: list[Array]  # the sum over the levels of the q x q blocks of Z'V^-1 Z L
    first: Array  # H
    rest: Array | None  # H_2, in bins


def _product(left: Array, right: Array) -> Array:
    """The product of two matrices for each level."""
    return np.asarray(np.einsum("abl,bcl->acl", left, right))


def _inverses(matrices: Array) -> tuple[Array, float]:
    """The inverse of each level's positive definite matrix, and the sum of their log determinants.

    It sweeps each pivot in turn (Goodnight, 1979), and overwrites `matrices`.
    """
    log_determinant = 0.0
    for at in range(len(matrices)):
        pivot = matrices[at, at].copy()
        log_determinant += float(np.log(pivot).sum())
        column = matrices[at] / pivot
        matrices -= column[:, None] * matrices[at].copy()
        matrices[at] = column
        matrices[:, at] = column
        matrices[at, at] = -1 / pivot
    return -matrices, log_determinant


class Equations:
    """The sums of a mixed model. The factor with the most effects should come first."""

    def __init__(self, factors: list[Factor], pairs: list[Pair], gram: Array) -> None:
        """`gram` is C'WC."""
        self.factors = factors
        self.pairs = pairs
        self.gram = gram
        self._later = _LaterFactors(factors, pairs) if pairs else None

    def eliminated(self, roots: list[Array]) -> Eliminated:
        """The products at these roots."""
        own, fixed, _ = self.factors[0]
        root = roots[0]
        own_root = root.T @ own  # A L, since the product is over the second axis
        scaled = np.tensordot(root.T, own_root, 1) + np.eye(len(root))[:, :, None]
        inverse, log_determinant = _inverses(scaled)
        root_inverse = np.tensordot(root, inverse, 1)
        first = root @ root_inverse
        trace = np.einsum("abl,bcl->ac", own_root, inverse)
        effects = _product(first, fixed)
        gram = self.gram - sum(a @ b.T for a, b in zip(fixed, effects, strict=True))
        if self._later is None:
            residuals = fixed - _product(own, effects)
            return Eliminated(log_determinant, gram, [residuals], [effects], [trace], first, None)
        later = self._later.eliminated(roots[1:], first, effects)
        fixed = fixed - later.passed
        effects = _product(first, fixed)
        left = np.eye(len(root))[:, :, None] - _product(own, first)
        trace -= np.einsum("abl,bcl->ac", _product(left, later.shared), root_inverse)
        return Eliminated(
            log_determinant + later.log_determinant,
            gram - later.explained,
            [fixed - _product(own, effects), *later.residuals],
            [effects, *later.effects],
            [trace, *later.traces],
            first,
            later.inverse,
        )

    def errors(self, found: Eliminated) -> dict[tuple[int, int], Array]:
        """The covariances of the errors of the predicted effects, over s^2, were b known.

        The key (k, k) has a block for each level. The key (k, l) of a pair has one for each cell.
        Each array is blocks x columns of k x columns of l.
        """
        if self._later is None:
            return {(0, 0): found.first.transpose(2, 0, 1)}
        assert found.rest is not None
        return self._later.errors(found.first, found.rest)


class _Later(NamedTuple):
    """The second step of an elimination. The lists are as in `Eliminated`."""

    log_determinant: float
    explained: Array  # what it takes off C'V_1^-1 C
    passed: Array  # B times the effects: q x m x levels of the first factor
    shared: Array  # the blocks of B H_2 B': q x q x levels of the first factor
    residuals: list[Array]
    effects: list[Array]
    traces: list[Array]
    inverse: Array


class _LaterFactors:
    """The sums of all the factors but the first, laid out in bins."""

    def __init__(self, factors: list[Factor], pairs: list[Pair]) -> None:
        from scipy import sparse

        self._pairs = pairs
        self._bins = bins = Bins([each.own.shape[:0:-1] for each in factors], pairs)
        self._own = np.zeros((bins.height, bins.size))
        self._fixed = np.zeros((bins.height, factors[0].fixed.shape[1]))
        for factor, places in zip(factors[1:], bins.places, strict=True):
            self._own[bins.at(places, places)] = factor.own.transpose(2, 0, 1)
            self._fixed[places] = factor.fixed.transpose(2, 0, 1)
        rows = []
        columns = []
        values = []
        for pair in pairs:
            right = self._columns(pair, 1)
            if pair.factors[0]:
                left = self._columns(pair, 0)
                self._own[bins.at(left, right)] = pair.sums
                self._own[bins.at(right, left)] = pair.sums.transpose(0, 2, 1)
            else:
                rows.append(pair.levels[0].repeat(right.shape[1]))
                columns.append(right.ravel())
                values.append(pair.sums.transpose(1, 0, 2).reshape(pair.sums.shape[1], -1))
        # The entries of B, in the order of the first factor's levels.
        self._order = np.argsort(np.concatenate(rows), kind="stable")
        self._rows = np.concatenate(rows)[self._order]
        self._values = np.ascontiguousarray(np.hstack(values)[:, self._order])
        width, _, self._levels = factors[0].own.shape
        at = np.concatenate(columns)[self._order]
        counts = np.bincount(self._rows, minlength=self._levels)
        self._pattern = Pattern(counts, at, bins.height, bins.size)
        # B again, as one CSR matrix for each of the first factor's columns.
        starts = np.append(0, np.cumsum(counts))
        shape = self._levels, bins.height
        self._tables = [
            sparse.csr_array((self._values[a], at, starts), shape) for a in range(width)
        ]

    def _columns(self, pair: Pair, side: int) -> Array:
        return np.asarray(self._bins.places[pair.factors[side] - 1][pair.levels[side]])

    def eliminated(self, roots: list[Array], first: Array, first_effects: Array) -> _Later:
        """The second step, where the first gave H and the effects H Z_1'WC."""
        bins = self._bins
        schur = self._own.copy()
        self._pattern.subtract(self._by_first(first, self._values), self._values, schur)
        turned = [root.T for root in roots]
        schur_root = bins.transposed(bins.by_roots(turned, schur))
        inverse, log_determinant = bins.inverse_with_identity(bins.by_roots(turned, schur_root))
        traces = [np.einsum("las,lbs->ab", schur_root[at], inverse[at]) for at in bins.places]
        inverse = bins.by_roots(roots, bins.transposed(bins.by_roots(roots, inverse)))
        fixed = self._fixed - sum(
            table.T @ each.T for table, each in zip(self._tables, first_effects, strict=True)
        )
        effects = bins.times(inverse, fixed)
        residuals = fixed - bins.times(schur, effects)
        return _Later(
            log_determinant,
            explained=fixed.T @ effects,
            passed=np.array([(table @ effects).T for table in self._tables]),
            shared=self._shared(self._pattern.multiply(self._values, inverse)),
            residuals=[residuals[at].transpose(1, 2, 0) for at in bins.places],
            effects=[effects[at].transpose(1, 2, 0) for at in bins.places],
            traces=traces,
            inverse=inverse,
        )

    def _by_first(self, first: Array, values: Array) -> Array:
        """The product of H and a matrix that has the pattern of B."""
        return np.asarray(np.einsum("abe,be->ae", first[:, :, self._rows], values))

    def _shared(self, product: Array) -> Array:
        """The blocks of B H_2 B', from the entries of B H_2."""
        return np.array(
            [[np.bincount(self._rows, a * b, self._levels) for b in self._values] for a in product]
        )

    def errors(self, first: Array, inverse: Array) -> dict[tuple[int, int], Array]:
        """The `Equations.errors`: H + H B H_2 B'H in the first factor, -H B H_2 across, and H_2."""
        bins = self._bins
        product = self._pattern.multiply(self._values, inverse)
        own = first + _product(_product(first, self._shared(product)), first)
        errors = {(0, 0): own.transpose(2, 0, 1)}
        errors |= {(k, k): inverse[bins.at(at, at)] for k, at in enumerate(bins.places, 1)}
        across = np.empty(product.shape)
        across[:, self._order] = -self._by_first(first, product)
        for pair in self._pairs:
            cells, depth, width = pair.sums.shape
            if pair.factors[0]:
                at = bins.at(self._columns(pair, 0), self._columns(pair, 1))
                errors[pair.factors] = inverse[at]
            else:
                part, across = np.hsplit(across, [cells * width])
                errors[pair.factors] = part.reshape(depth, cells, width).transpose(1, 0, 2)
        return errors
