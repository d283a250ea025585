"""The covariance of the coefficients as they are reported, and Wald tests under it."""

import sys
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace
from numpy.typing import ArrayLike

from leastwise.design.design import name_of
from leastwise.design.priors import is_smooth
from leastwise.errors import UsageError, listing, quoted
from leastwise.inference.coefficients import COVERAGE, in_raw_terms
from leastwise.inference.covariances.covariance import joint_f, wald
from leastwise.inference.questions.answers import Test
from leastwise.inference.questions.hypotheses import (
    CONSTANT,
    Curve,
    Sum,
    TermNames,
    restrictions,
    value_of,
)
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, or_one, row_lengths
from leastwise.numerics.blas import one_blas_thread
from leastwise.numerics.distributions import critical_value, f_tail

_CLEAR_OF_ZERO = 4.0  # standard errors, past which the delta method's interval is about right
_NEAR_A_POLE = (
    "What is divided by, or put under a log or a root, is itself uncertain: it lies within "
    f"{_CLEAR_OF_ZERO:g} standard errors of 0. The true interval may be far wider on one side, so "
    "do not rely on this one or its p. For a ratio, test a = 2*b in place of a / b = 2."
)
_CANCELLED = 1e-6  # a sum counts as zero below this share of the sizes of its parts


class Coefficients:
    """A fit's coefficients in the order of its terms, with what is known of their errors."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.names = TermNames(fit)
        terms = fit.result.terms
        self.values = np.array([term.coef for term in terms], float)
        self.left_out = np.isnan(self.values)
        errors = fit.result.standard_errors
        self.df = errors.df if errors else None

    def df_of(self, roots: Array) -> float | None:
        """The degrees of freedom of t or F, for contrasts with these rows of the `root`."""
        own = self.fit.predictor.satterthwaite
        return own.of_all(roots) if own and np.isfinite(roots).all() and roots.any() else self.df

    @cached_property
    def loose(self) -> Array:
        """A mask of the terms that have a coefficient but no standard error.

        The terms of a smooth curve are not among them: they have errors, though none are reported.
        """
        loose = np.array([term.stderr is None for term in self.fit.result.terms], bool)
        smooth = [at for at, term in enumerate(self.fit.design.column_terms) if is_smooth(term)]
        loose[self.names.of_columns(smooth)] = False
        return np.asarray(loose & ~self.left_out)

    @cached_property
    def root(self) -> Array | None:
        """A root of the covariance, with a row for each term: the covariance is root @ root.T."""
        design = self.fit.design
        saved = self.fit.predictor
        if saved.vcov_root is None:
            return None
        each = np.split(saved.vcov_root, len(saved.vcov_root) // (len(saved.shift) + 1))
        raw = [in_raw_terms(design, saved.shift, equation) for equation in each]
        return self.fit.listing.of(np.array(raw))

    @cached_property
    def runaways(self) -> Array:
        """The directions, one a row, in which separation lets coefficients grow without bound."""
        design = self.fit.design
        width = len(self.fit.design.names)
        found = np.zeros((0, len(self.values)))
        for relation in () if self.fit.family.by_class else design.unbounded:
            weights, shift = relation.spread_over(width)
            raw = in_raw_terms(design, shift, np.append(relation.constant, weights)[:, None])
            found = np.vstack([found, raw[0 if design.intercept else 1 :, 0]])
        return found

    @cached_property
    def repeated(self) -> Array:
        """A mask of the terms that were left out for collinearity, and not for separation."""
        unbounded = [at for each in self.fit.design.unbounded for at in each.positions]
        repeated = self.left_out.copy()
        repeated[self.names.of_columns(unbounded)] = False
        return np.asarray(repeated)

    @one_blas_thread()
    def covariance(self) -> Array:
        """The covariance matrix of the coefficients, with NaN for a term that has no error."""
        if self.root is None:
            return np.full((len(self.values),) * 2, np.nan)
        root = np.where((self.left_out | self.loose)[:, None], np.nan, self.root)
        return np.asarray(root @ root.T)

    @one_blas_thread()
    def test(self, hypotheses: Sequence[str]) -> Test:
        """The test that all of these hypotheses hold at once."""
        if not hypotheses or not all(isinstance(each, str) for each in hypotheses):
            raise UsageError("Give one hypothesis or more as text, such as 'a = b', or a column.")
        self.fit.check_errors("Tests")
        sums: list[Sum] = []
        curves: list[Curve] = []
        for text in hypotheses:
            parsed = restrictions(self.names, text, self.values, curves)
            if self.names.group(text.strip()):  # a whole column: test the terms that were kept
                parsed = [each for each in parsed if not self.repeated[min(each)]] or parsed
            sums += parsed
        test = replace(self._joint(sums), hypotheses=list(hypotheses))
        if not curves:
            return self._from_profile(test, sums)
        is_rough = any(each.pole and self._is_near_zero(each.pole) for each in curves)
        return replace(test, method="delta", caution=_NEAR_A_POLE if is_rough else UNSET)

    def _is_near_zero(self, each: Sum) -> bool:
        """Whether a sum lies within a few of its standard errors of zero."""
        assert self.root is not None
        places = [at for at in each if at != CONSTANT]
        weights = np.array([each[at] for at in places])
        stderr = np.linalg.norm(weights @ self.root[places])
        return bool(abs(value_of(each, self.values)) < _CLEAR_OF_ZERO * stderr)

    def _from_profile(self, test: Test, sums: list[Sum]) -> Test:
        """The test, made by profile likelihood if it sets one coefficient of a Firth fit to 0.

        The statistic and the interval are then those of the table of coefficients.
        """
        if not self.fit.family.has_profile_tests or len(test.terms) > 1:
            return test
        place = self.names.places[test.terms[0]]
        term = self.fit.result.terms[place]
        if any(each.get(CONSTANT) for each in sums):
            return test
        if term.statistic is None or term.p_value is None:
            return test
        test = replace(test, method="profile", statistic=term.statistic**2, p_value=term.p_value)
        if len(sums) > 1 or term.ci_low is None or term.ci_high is None:
            return test
        low, high = sorted(sums[0][place] * end for end in (term.ci_low, term.ci_high))
        _check_range([low, high])
        return replace(test, ci_low=low, ci_high=high)

    def p_value(self, places: list[int]) -> float | None:
        """The p-value of all these terms being zero; None where that cannot be tested."""
        if len(places) == 1 and (reported := self.fit.result.terms[places[0]].p_value) is not None:
            return reported  # under Firth's penalty, this is better than a Wald test
        sums = [{place: 1.0} for place in places if not self.repeated[place]]
        try:
            return self._joint(sums).p_value if sums and self.root is not None else None
        except UsageError:
            return None

    def _joint(self, sums: list[Sum]) -> Test:
        """The Wald test that all these sums are zero."""
        places = sorted({at for each in sums for at, w in each.items() if w and at != CONSTANT})
        if not places:
            raise UsageError("The hypothesis leaves no term to test.")
        weights = np.zeros((len(sums), len(places) + 1))
        column = {p: at for at, p in enumerate(places)}
        for row, each in zip(weights, sums, strict=True):
            row[[column.get(place, -1) for place in each if each[place]]] = [
                w for w in each.values() if w
            ]
        return self.joint(weights, places)

    def joint(self, weights: Array, places: list[int]) -> Test:
        """The Wald test of some restrictions, each a row of weights for these terms and a constant.

        For k restrictions R b + c = 0 on coefficients b of covariance V, let g = R b + c. The
        statistic is g' (R V R')^- g: chi-square on k degrees of freedom or, divided by k, an F
        statistic.
        """
        assert self.root is not None
        # A restriction means the same at any scale, so it is scaled to about 1 to avoid overflow.
        exponents = np.frexp(np.abs(weights[:, :-1]).max(axis=1))[1]
        weights = np.ldexp(weights, -exponents[:, None])
        _check_range(weights)
        self._check(weights[:, :-1], places)
        count = _independent(weights)
        gaps = weights @ np.append(self.values[places], 1.0)
        root = weights[:, :-1] @ self.root[places]
        _check_range(gaps / or_one(np.abs(root).max(axis=1)))
        square, rank = self._of_curve(weights, places) or _whole(root, gaps, count)
        _check_range(square)
        statistic, df = joint_f(square / rank, rank, self.fit.result.standard_errors)
        if self.fit.predictor.satterthwaite:
            df = self.df_of(root)
        p_value = f_tail(statistic, rank, df)
        terms = [self.fit.result.terms[place].name for place in places]
        if self.df is None:
            test = Test([], terms, "wald", "chi-square", square, rank, None, p_value)
        else:
            test = Test([], terms, "wald", "F", statistic, rank, df, p_value)
        if len(weights) > 1:
            return test
        estimate, stderr = np.ldexp([gaps[0], row_lengths(root)[0]], exponents[0]).tolist()
        if stderr < sys.float_info.min:
            raise UsageError("A number in the hypothesis is too small to compute with.")
        margin = stderr * critical_value(COVERAGE, self.df_of(root))
        ends = {"ci_low": estimate - margin, "ci_high": estimate + margin}
        _check_range(list(ends.values()))
        return replace(test, estimate=estimate, stderr=stderr, **ends)

    def _check(self, weights: Array, places: list[int]) -> None:
        """A check that every term tested has a standard error.

        A separated term may lack one, if its unbounded direction cancels in every sum.
        """
        runaways = self.runaways[:, places]
        finite = np.abs(weights @ runaways.T) <= _CANCELLED * (np.abs(weights) @ np.abs(runaways.T))
        loose = self.loose[places] & ~(runaways.any(axis=0) & finite.all())
        for mask, one, many in (
            (self.left_out[places], "was left out", "were left out"),
            (loose, "has no standard error", "have no standard errors"),
        ):
            if names := [quoted(self.fit.result.terms[at].name) for at in np.array(places)[mask]]:
                lack = one if len(names) == 1 else many
                raise UsageError(f"No test is possible: {listing(names)} {lack}. See the findings.")

    def _of_curve(self, weights: Array, places: list[int]) -> tuple[float, int] | None:
        """The Wald statistic and degrees of freedom, if one whole smooth curve is tested.

        A curve has fewer effective degrees of freedom than terms, and so has a test of its own.
        """
        if weights[:, -1].any() or len(weights) != len(places):
            return None
        curves = {each.name: each for each in self.fit.result.curves or ()}
        for term, span in self.fit.design.spans if curves else ():
            if is_smooth(term) and places == self.names.of_columns([*range(span.start, span.stop)]):
                curve = curves[name_of(term)]
                if curve.statistic is not None and curve.df:
                    return curve.statistic * curve.df, curve.df
        return None


def _check_range(values: ArrayLike) -> None:
    if not np.isfinite(np.asarray(values)).all():
        raise UsageError("A number in the hypothesis is too large to compute with.")


def _independent(weights: Array) -> int:
    """The number of linearly independent restrictions. Contradictory ones are an error."""
    if (
        len(weights)
        == weights.shape[1] - 1
        == np.count_nonzero(weights.any(axis=0))
        == np.count_nonzero(weights)
    ):
        return len(weights)  # each restriction is on one term, and no two on the same
    scaled = weights / or_one(np.abs(weights).max(axis=0))
    count = int(np.linalg.matrix_rank(scaled[:, :-1]))
    if np.linalg.matrix_rank(scaled) > count:
        raise UsageError("The hypotheses contradict each other.")
    return count


def _whole(root: Array, gaps: Array, count: int) -> tuple[float, int]:
    """The Wald statistic and its degrees of freedom. A covariance of too low a rank is an error."""
    square, rank = wald(root, gaps)
    if rank < count:
        raise UsageError(
            f"The model's errors can test only {rank} of these {count} restrictions at once, as "
            "when there are too few clusters. Test fewer together."
        )
    return square, count
