"""The conditional likelihood of a logistic model: that of the rows, given each level's total.

The effect of a level cancels from it, so the slopes have no bias from short groups (Chamberlain,
1980, "Analysis of covariance with qualitative data"). With S the total of a level and m its value,

    log L = sum over levels of [log P(y) - log P(S = m)]
    score = sum over rows of x (y - E[y | S = m])
    information = sum over levels of Cov(sum of x y | S = m)

`level_totals` gives those conditional moments. The levels of any other effects are dummy columns.
A Newton step takes three passes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.fitting.effects.level_totals import Grid
from leastwise.fitting.effects.weighting import Weighting, levels_of
from leastwise.fitting.effects.within import State
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import newton
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import LevelSums, sum_by

_MOST_MOVES = 60
_MOST_SUMS = 1 << 23  # of slots times columns in one pass; any further angles take another


@dataclass(frozen=True)
class Strata:
    """The effect that is conditioned on, and the columns that are estimated beside it."""

    family: Family
    sizes: list[int]  # of all the effects
    effect: int
    others: tuple[int, ...]  # the effects whose levels are dummy columns
    weighting: Weighting
    basis: Array  # terms x slopes: a step in the slopes is basis @ w, which is well conditioned

    @property
    def count(self) -> int:
        return self.sizes[self.effect]

    @property
    def span(self) -> slice:
        """The numbers of the conditioned levels among those of all effects."""
        start = sum(self.sizes[: self.effect])
        return slice(start, start + self.count)

    @property
    def dummies(self) -> Array:
        """The numbers of the levels that are dummy columns."""
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return np.flatnonzero(np.isin(owners, self.others))

    def levels(self, batch: Batch) -> Array:
        """Each row's conditioned level."""
        return levels_of(batch, self.effect, self.sizes)

    def columns(self, state: State, batch: Batch) -> Array:
        """The terms in the `basis`, then the dummies."""
        terms = state.columns(batch.x) @ self.basis
        dummies = (
            levels_of(batch, at, self.sizes)[:, None] == np.arange(self.sizes[at])
            for at in sorted(self.others)
        )
        return np.hstack([terms, *dummies])


def tamed(steps: Array) -> Array:
    """Shorter Newton steps for logistic effects. From d out in a tail, the plain step is exp(d)."""
    sizes = np.abs(steps)
    return np.asarray(np.sign(steps) * np.minimum(sizes, 1 + np.log(np.maximum(sizes, 1.0))))


def eta_at(state: State, batch: Batch) -> Array:
    """Each row's linear predictor, with any offset."""
    _, eta = state.within(batch.x)
    return eta if batch.x.offset is None else eta + batch.x.offset


@dataclass(frozen=True)
class Given:
    """The distribution of the rows at some slopes, given each level's total."""

    strata: Strata
    state: State
    grid: Grid
    shares: Array  # as `Grid.chances` gives them
    deviance: float  # twice the conditional log-likelihood, below that of a perfect fit
    weight: float  # of all the trials

    def chances(self, batch: Batch) -> Array:
        """E[y | S = m] for one trial of each row."""
        chance = self.strata.family.link.mean(eta_at(self.state, batch))
        total = np.zeros(len(chance))
        for angle in self.grid.angles(self.strata.levels(batch)):
            share = self.shares[angle.slots][angle.places]
            total[angle.rows] += (share * angle.tilted(chance)).real
        return np.clip(total, 0.0, 1.0)


class Move(NamedTuple):
    """A Newton step, and the information at its start, with the dummies eliminated."""

    coef: Array  # the change of the slopes
    dummies: Array  # and of the dummies' values
    root: Array  # root @ root.T is the inverse of the slopes' information
    explained: Array  # dummies x slopes: the fit of each column of the basis on the dummies


@dataclass(frozen=True)
class Conditional(newton.Objective[Given, Move]):
    """Half the conditional deviance, plus the penalty of any smoothing."""

    strata: Strata
    rows: Dataset
    smoothing: Array | None

    def at(self, state: State) -> Given:
        """The point with these slopes. A level's effect moves if its total has become unlikely."""
        strata = self.strata
        for _ in range(_MOST_MOVES):
            task = partial(_sum_totals, strata, state)
            trials, successes, mean, variance, deviance = self.rows.sum(task, "Conditioning")
            if np.all((mean - successes) ** 2 <= variance + 0.1):
                break
            shares = state.shares.copy()
            shares[strata.span, -1] += tamed((successes - mean) / variance)
            state = replace(state, shares=shares)
        else:  # a step that has gone wild, and will be halved
            deviance = deviance + math.inf
        grid = Grid.of(trials, successes, mean, variance)
        of_logs = partial(_sum_logs, strata, state, grid)
        logs = self.rows.reduce(of_logs, LevelSums.merge, "Conditioning").whole()
        chances, shares = grid.chances(logs[:, 0] + 1j * logs[:, 1], successes)
        weights = strata.weighting.level_weights
        total = weights @ (deviance + 2 * np.log(chances)) if np.all(chances > 0) else math.inf
        return Given(strata, state, grid, shares, float(total), float(weights @ trials))

    def value(self, point: Given) -> float:
        penalty = 0.0 if self.smoothing is None else self.smoothing @ point.state.coef**2
        return (point.deviance + penalty) / 2

    def step(self, point: Given) -> newton.Step[Move]:
        basis = self.strata.basis
        score, information = self._derivatives(point)
        terms = slice(basis.shape[1])
        rest = slice(basis.shape[1], None)
        if self.smoothing is not None:
            score[terms] -= basis.T @ (self.smoothing * point.state.coef)
            information[terms, terms] += basis.T @ (self.smoothing[:, None] * basis)
        inverse = np.linalg.pinv(information[rest, rest], 1e-10, hermitian=True)
        explained = inverse @ information[rest, terms]
        values, vectors = np.linalg.eigh(
            information[terms, terms] - information[terms, rest] @ explained
        )
        root = vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        slopes = root @ (root.T @ (score[terms] - explained.T @ score[rest]))
        dummies = inverse @ score[rest] - explained @ slopes
        gain = abs(score @ np.append(slopes, dummies))
        distance = math.sqrt(gain / point.weight)
        move = Move(basis @ slopes, dummies, basis @ root, explained)
        return newton.Step(move, distance, close=distance < 1e-6)

    def moved(self, point: Given, move: Move, share: float) -> Given:
        shares = point.state.shares.copy()
        if len(move.dummies):
            shares[self.strata.dummies, -1] += share * move.dummies
        coef = point.state.coef + share * move.coef
        return self.at(replace(point.state, coef=coef, shares=shares))

    def _derivatives(self, point: Given) -> tuple[Array, Array]:
        """The score and the information, over the terms and then the dummies."""
        grid = point.grid
        level_weights = self.strata.weighting.level_weights
        width = self.strata.basis.shape[1] + len(self.strata.dummies)
        misses = np.zeros((self.strata.count, width))  # each level's score, negated
        information = np.zeros((width, width))
        for wanted in _runs_of_angles(grid, width):
            task = partial(_sum_moments, point, wanted)
            sums, products = self.rows.reduce(task, _merge_moments, "Conditioning")
            information += products
            by_angle = np.ascontiguousarray(sums.whole()).view(complex)
            start = 0
            for k in wanted:
                levels = np.flatnonzero(grid.counts > k)
                of_levels = by_angle[start : start + len(levels)]
                weighted = of_levels * point.shares[grid.starts[levels] + k, None]
                misses[levels] += weighted.real
                information += ((weighted * level_weights[levels, None]).T @ of_levels).real
                start += len(levels)
        weighted = misses * level_weights[:, None]
        return -weighted.sum(axis=0), information - weighted.T @ misses


def _runs_of_angles(grid: Grid, width: int) -> Iterator[range]:
    start = held = 0
    for k in range(int(grid.counts.max())):
        sums = width * int(np.sum(grid.counts > k))
        if held and held + sums > _MOST_SUMS:
            yield range(start, k)
            start, held = k, 0
        held += sums
    yield range(start, int(grid.counts.max()))


def _sum_totals(strata: Strata, state: State, batch: Batch) -> Array:
    """For each level: its trials and successes, the mean and variance of S, and its deviance."""
    eta = eta_at(state, batch)
    trials, successes = strata.weighting.trials(batch)
    family = strata.family
    deviance = family.deviance(eta, successes / trials)
    each = (
        trials * values for values in (family.link.mean(eta), family.information(eta), deviance)
    )
    levels = strata.levels(batch)
    return np.array([np.bincount(levels, v, strata.count) for v in (trials, successes, *each)])


def _sum_logs(strata: Strata, state: State, grid: Grid, batch: Batch) -> LevelSums:
    """The real and the imaginary part of log f in each slot."""
    chance = strata.family.link.mean(eta_at(state, batch))
    trials = strata.weighting.trials(batch)[0]
    pieces: list[tuple[Array | slice, Array]] = []
    for angle in grid.angles(strata.levels(batch)):
        parts = (trials[angle.rows] * part for part in angle.log_factors(chance))
        pieces.append((angle.slots, np.column_stack([np.bincount(angle.places, p) for p in parts])))
    return LevelSums(grid.size, pieces)


def _sum_moments(point: Given, wanted: range, batch: Batch) -> tuple[LevelSums, Array]:
    """For these angles: each level's sum of x (q - y), and their part of sum x x' q (1 - q).

    The sums are listed angle by angle, with each complex number as two real ones.
    """
    strata = point.strata
    grid = point.grid
    x = strata.columns(point.state, batch)
    chance = strata.family.link.mean(eta_at(point.state, batch))
    trials, successes = strata.weighting.trials(batch)
    levels = strata.levels(batch)
    present = np.unique(levels)
    variance = np.zeros(len(chance))
    pieces: list[tuple[Array | slice, Array]] = [(np.zeros(0, int), np.zeros((0, 2 * x.shape[1])))]
    start = 0
    angles = grid.angles(levels, wanted)
    for k in wanted:
        has = grid.counts > k
        if (angle := next(angles, None)) is not None:
            tilted = angle.tilted(chance)
            share = point.shares[angle.slots][angle.places]
            variance[angle.rows] += (share * tilted * (1 - tilted)).real
            misses = x[angle.rows] * (trials[angle.rows] * tilted - successes[angle.rows])[:, None]
            sums = sum_by(angle.places, len(angle.slots), misses.view(float))
            pieces.append((start + (np.cumsum(has) - 1)[present[has[present]]], sums))
        start += int(has.sum())
    variance *= trials * strata.weighting.level_weights[levels]
    return LevelSums(start, pieces), (x * variance[:, None]).T @ x


def _merge_moments(
    left: tuple[LevelSums, Array], right: tuple[LevelSums, Array]
) -> tuple[LevelSums, Array]:
    return left[0].merge(right[0]), left[1] + right[1]
