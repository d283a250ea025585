"""The reasons for a prediction: each column's share of the linear predictor.

A term less its mean over the training rows belongs to its column. A product T of k factors is
shared by Shapley's value (Shapley, 1953), so a column at its mean gets next to none of it, wherever
its zero lies. Let T_U be the product with all but the factors in U at their means, less its own
mean. Factor j gets the sum over the sets U, of u factors each, of

    T_U (u - 1)! (k - u)! / k!  if j is in U,  and else  -T_U u! (k - u - 1)! / k!.

That needs the mean of every part of the product. Where only those of single factors are known,
factor j gets T_j + (T - T_1 - ... - T_k) / k, which is the same for two factors.

Every share averages zero over the training rows. The *base* is the rest: the mean linear predictor,
with whatever the limits of --auto take off a row.

The pieces below are the one description from which both `predict` and the report's page compute.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from leastwise.design.design import (
    Category,
    Design,
    Factor,
    Number,
    Term,
    columns_of_factor,
    part_of,
    width_of,
)
from leastwise.design.encode import encode, new_level_lift, random_part
from leastwise.design.expression import evaluate
from leastwise.design.splines import Spline
from leastwise.errors import UsageError
from leastwise.fitting.estimate import LinearPredictor
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.tables.table import Block

BASE = "base"
Owners = dict[str, float]  # the fraction of something that goes to each of the table's columns


class Piece(NamedTuple):
    """The amount (x - mean) @ coef for a term's columns x. `coef` has a column for each sum."""

    term: Term
    coef: Array
    mean: Array
    owners: Owners


def why_no_reasons(fit: Fit) -> str:
    """The reason why a model cannot give reasons, with the remedy; empty if it can."""
    has_offsets = fit.design.offsets or fit.design.groupings
    if fit.centres is None or (has_offsets and fit.centres.offsets is UNSET):
        return (
            "Reasons are told against the average training row, which this model does not hold in "
            "full. Fit it again, to all its rows at once."
        )
    return ""


def reason_keys(fit: Fit) -> dict[str, str]:
    """The key of each input's reason, which is its name unless that is taken by the base."""
    names = [each.name for each in fit.design.inputs]
    spare = BASE
    while spare == BASE or spare in names:
        spare += "_"
    return {name: spare if name == BASE else name for name in names}


def sums_of(fit: Fit) -> tuple[str, ...]:
    """The class of each linear predictor that has reasons of its own; empty if one serves all."""
    has_several = fit.family.by_class and not fit.family.has_order
    return tuple(fit.result.classes or ())[1:] if has_several else ()


@dataclass(frozen=True)
class Reasons:
    """The way in which one model's linear predictor is shared among its columns."""

    fit: Fit

    def __post_init__(self) -> None:
        if why := why_no_reasons(self.fit):
            raise UsageError(why)

    @cached_property
    def predictor(self) -> LinearPredictor:
        """The sums that are shared, a column each. That of an ordinal model has no cut point."""
        whole = self.fit.estimate.predictor
        coef = whole.coef.reshape(len(whole.shift), np.size(whole.anchor))
        if self.fit.family.has_order:
            return LinearPredictor(whole.shift, coef[:, :1], whole.shift @ coef[:, :1])
        return LinearPredictor(whole.shift, coef, np.ravel(whole.anchor))

    @cached_property
    def _means(self) -> Array:
        assert self.fit.centres is not None
        return self.fit.centres.mean

    @cached_property
    def added(self) -> list[tuple[float, Owners]]:
        """The mean and the owners of each offset, and then of each grouping's effects."""
        design = self.fit.design
        assert self.fit.centres is not None
        columns: list[Iterable[str]] = list(map(columns_of_factor, design.offsets))
        columns += [each.columns for each in design.groupings]
        return list(zip(self.fit.centres.offsets or (), map(self._evenly, columns), strict=True))

    @cached_property
    def base(self) -> Array:
        """The mean of each sum over the training rows."""
        predictor = self.predictor
        of_terms = predictor.anchor + (self._means - predictor.shift) @ predictor.coef
        return np.asarray(of_terms + sum(mean for mean, _ in self.added))

    @cached_property
    def pieces(self) -> list[Piece]:
        """Each term, shared evenly, and then what makes the shares of products fair."""
        pieces = []
        moves: dict[tuple[Term, str], Array] = {}
        for term, span in self.fit.design.spans:
            coef = self.predictor.coef[span]
            if not coef.any():
                continue
            owners = [self._evenly(columns_of_factor(factor)) for factor in term]
            even = _blended(owners)
            pieces.append(Piece(term, coef, self._means[span], even))
            for part, own_coef, weights in self._parts(term, coef):
                for name in even:
                    weight = weights @ [each.get(name, 0.0) for each in owners]
                    moves[part, name] = moves.get((part, name), 0.0) + weight * own_coef
        for (part, name), coef in moves.items():
            mean = self._mean_of_part(part)
            assert mean is not None
            pieces.append(Piece(part, coef, mean, {name: 1.0}))
        return pieces

    def _evenly(self, columns: Iterable[str]) -> Owners:
        inputs = map(self.fit.design.columns.__getitem__, columns)
        names = dict.fromkeys(each.derived[1] if each.derived else each.name for each in inputs)
        return dict.fromkeys(names, 1 / len(names))

    def _parts(self, term: Term, coef: Array) -> Iterator[tuple[Term, Array, Array]]:
        """The factors and the coefficients of each lesser T_U, and its weight for each factor.

        There are none unless every factor's mean is known.
        """
        count = len(term)
        means = [self._mean_of(factor) for factor in term] if count > 1 else [None]
        if any(each is None for each in means):
            return
        sets = [each for size in range(1, count) for each in combinations(range(count), size)]
        parts = {each: tuple(term[at] for at in each) for each in sets}
        is_whole = all(self._mean_of_part(parts[each]) is not None for each in sets[count:])
        table = coef.reshape(*(width_of((factor,)) for factor in term), -1)
        for inside in sets if is_whole else sets[:count]:
            rest = table
            for other in reversed(range(count)):
                if other not in inside:
                    rest = np.tensordot(rest, means[other], (other, 0))  # type: ignore[arg-type]
            size = len(inside)
            gain = 1 / (size * math.comb(count, size)) if is_whole else 1 - 1 / count
            weights = np.full(count, -gain * size / (count - size))
            weights[list(inside)] = gain
            yield parts[inside], rest.reshape(-1, coef.shape[1]), weights

    @cached_property
    def _spans(self) -> dict[Term, slice]:
        return dict(self.fit.design.spans)

    def _mean_of_part(self, part: Term) -> Array | None:
        """The training mean of the columns of some factors' product, if it is known."""
        if len(part) == 1:
            return self._mean_of(part[0])
        return self._means[self._spans[part]] if part in self._spans else None

    @cached_property
    def _main_effects(self) -> dict[object, list[tuple[Factor, Array]]]:
        """The terms of one factor with their means, under what they are made from."""
        found: dict[object, list[tuple[Factor, Array]]] = {}
        for term, span in self.fit.design.spans:
            if len(term) == 1:
                found.setdefault(_made_from(term[0]), []).append((term[0], self._means[span]))
        return found

    def _mean_of(self, factor: Factor) -> Array | None:
        """The training mean of a factor's columns, if they lie in the span of a main effect's."""
        for main, mean in self._main_effects.get(_made_from(factor), ()):
            if main == factor:
                return mean
            if isinstance(factor, Category) and isinstance(main, Category):
                shares = dict(zip(main.levels, mean, strict=True))
                return np.array([shares.get(level, 1 - mean.sum()) for level in factor.levels])
            if isinstance(factor, Spline) and isinstance(main, Spline):
                if main.shape == factor.shape == "broken" and set(factor.knots) <= set(main.knots):
                    basis = np.column_stack([np.ones(len(main.knots)), main.heights])
                    mix = np.linalg.lstsq(basis, factor.columns(np.array(main.knots)))[0]
                    return np.asarray(np.append(1.0, mean) @ mix)
        if isinstance(factor, Number) and (moment := self._from_powers(factor)) is not None:
            return moment
        return self._from_levels(factor)

    def _from_powers(self, factor: Number) -> Array | None:
        """The mean of a power, by the binomial theorem from the powers about another centre."""
        mains = self._main_effects.get(_made_from(factor), ())
        powers = {(f.centre, f.power): mean for f, mean in mains if isinstance(f, Number)}
        degree = factor.power
        for centre in dict.fromkeys(centre for centre, _ in powers):
            if all((centre, power) in powers for power in range(1, degree + 1)):
                means = [np.ones(1), *(powers[centre, power] for power in range(1, degree + 1))]
                step = centre - factor.centre
                weights = [math.comb(degree, k) * step ** (degree - k) for k in range(degree + 1)]
                return np.asarray(np.array(weights) @ np.array(means))
        return None

    def _from_levels(self, factor: Factor) -> Array | None:
        """The mean of a factor, as the sum of its products with every level of a category."""
        for term, span in self.fit.design.spans:
            if len(term) == 2 and factor in term:
                at = 1 - term.index(factor)
                other = term[at]
                if isinstance(other, Category):
                    if other.levels == self.fit.design.columns[other.column].levels:
                        table = self._means[span].reshape(width_of(term[:1]), -1)
                        return np.asarray(table.sum(axis=at))
        return None

    @cached_property
    def _designs(self) -> list[Design]:
        return [part_of(self.fit.design, [piece.term]) for piece in self.pieces]

    def of(self, block: Block, x: Matrix) -> dict[str, Array]:
        """The base and each input's share, as rows by sums, for a ready block and its matrix."""
        design = self.fit.design
        keys = reason_keys(self.fit)
        shape = (block.size, len(self.base))
        found = {BASE: np.broadcast_to(self.base, shape).copy()}
        found |= {key: np.zeros(shape) for key in keys.values()}

        def share(amounts: Array, owners: Owners) -> None:
            for name, fraction in owners.items():
                found[keys[name]] += fraction * amounts

        for piece, own in zip(self.pieces, self._designs, strict=True):
            share(encode(own, block).dot(piece.coef, piece.mean), piece.owners)
        added = offsets_and_effects(design, block, x)
        for values, (mean, owners) in zip(added, self.added, strict=True):
            share((values - mean)[:, None], owners)
        if (whole := self.fit.estimate.predictor).limits is not None:
            cut = whole(x) - replace(whole, limits=None)(x)
            found[BASE][:, 0] += np.where(np.abs(cut) > 1e-12 * np.abs(self.base), cut, 0.0)
        return found


def offsets_and_effects(design: Design, block: Block, x: Matrix) -> list[Array]:
    """Each row's value of each offset, and then of each grouping's effects."""
    values = [evaluate(each.expression, block) for each in design.offsets]
    if design.effects is not None:
        assert design.effects.values is not None and x.members is not None
        values += list(design.effects.values[x.members.numbers().T])
    return values + [
        random_part(design, each, block) + new_level_lift(design, each, block)
        for each in design.random
    ]


def _blended(owners: list[Owners]) -> Owners:
    """The mean of several factors' owners."""
    names = dict.fromkeys(name for each in owners for name in each)
    return {name: sum(each.get(name, 0.0) for each in owners) / len(owners) for name in names}


def _made_from(factor: Factor) -> object:
    return factor.column if isinstance(factor, Category) else factor.expression
