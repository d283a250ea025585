"""The checks of a two-stage fit, each under the model's own kind of standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.fitting.estimate import Bread
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.reductions.two_stages import Regression, Stages
from leastwise.inference.coefficients import COVERAGE, interval_ends
from leastwise.inference.covariances.covariance import Covariance, wald
from leastwise.inference.results.record import (
    ConfidenceSet,
    Figures,
    FirstStage,
    Instruments,
    Shape,
    TermRow,
)
from leastwise.numerics.arrays import Array, finite, row_lengths
from leastwise.numerics.distributions import chi_square_tail, f_tail, two_sided_p


@dataclass(frozen=True)
class _Tested:
    """Some coefficients of a regression, with a root of their covariance."""

    coef: Array
    root: Array
    df: int | None

    @property
    def chi_square(self) -> float:
        """Wald's statistic for all coefficients being 0; NaN if their covariance is singular."""
        statistic, rank = wald(self.root, self.coef) if len(self.coef) else (math.nan, 0)
        return statistic if rank == len(self.coef) else math.nan

    def rows(self, names: list[str]) -> list[TermRow]:
        """The coefficients with their tests, under these names."""
        stderr = row_lengths(self.root)
        statistic = self.coef / stderr
        p_values = two_sided_p(statistic, self.df)
        ends = interval_ends(self.coef, stderr, self.df)
        figures = np.array([self.coef, self.coef * np.nan, stderr, statistic, p_values, *ends])
        return [
            TermRow(name, *map(finite, each)) for name, each in zip(names, figures.T, strict=False)
        ]

    def f_test(self) -> Figures:
        count = len(self.coef)
        statistic = self.chi_square / max(count, 1)
        p_value = finite(f_tail(statistic, count, self.df))
        return {"statistic": finite(statistic), "df": count, "p_value": p_value}


@dataclass(frozen=True)
class _Checker:
    """The auxiliary regressions of a two-stage fit, under one kind of standard errors."""

    stages: Stages
    bread: Bread
    covariance: Covariance

    def last(self, count: int, fit: Regression, scale: float | None = None) -> _Tested:
        """The coefficients of a regression's last `count` regressors, with their covariance.

        Regressors that it left out are skipped. A sandwich takes a pass.
        """
        estimate = self.stages.estimate(fit, self.bread)
        bread = estimate.bread
        assert bread is not None
        kept = np.flatnonzero(fit.solution.kept[-count:]) - count
        if bread.df_residual <= 0 or not estimate.scale:
            return _Tested(fit.solution.coef.hi[kept], np.zeros((len(kept), 1)), None)
        estimate = replace(estimate, scale=scale or estimate.scale)
        vcov = self.covariance.compute(estimate, bread, self.stages.rows)
        return _Tested(fit.solution.coef.hi[kept], vcov.root[kept], vcov.errors.df)

    def instruments_on(self, target: Array) -> _Tested:
        """The instruments' coefficients in the first-stage regression of this target."""
        return self.last(len(self.stages.instruments), self.stages.first_stage(target))


def check_instruments(fitted: Fitted, covariance: Covariance) -> Instruments | None:
    """The tests of a two-stage fit's instruments, or None for a model without instruments."""
    if fitted.instruments is None or fitted.estimate.bread is None:
        return None
    stages, second = fitted.instruments
    checker = _Checker(stages, fitted.estimate.bread, covariance)
    assert stages.rows.reader.design is not None
    names = stages.rows.reader.design.names
    count = len(stages.endogenous)
    predicted = second.regressors[:, stages.endogenous]
    [y] = stages.columns([-1]).T
    both = stages.regress(y, stages.columns(stages.exogenous + stages.endogenous), predicted)
    return Instruments(
        names=[names[at] for at in stages.instruments],
        first_stage=[_first_stage(checker, second, at, names) for at in stages.endogenous],
        wu_hausman=checker.last(count, both).f_test(),
        sargan=_sargan(checker, second) if len(stages.instruments) > count else None,
        anderson_rubin=_anderson_rubin(checker, second) if count == 1 else None,
    )


def _first_stage(checker: _Checker, second: Regression, term: int, names: list[str]) -> FirstStage:
    """The first-stage F, partial R² and conditional F of one endogenous term.

    The conditional F is that of Sanderson and Windmeijer (2016).
    """
    stages = checker.stages
    [endogenous] = stages.columns([term]).T
    exogenous = stages.columns(stages.exogenous)
    tested = checker.instruments_on(endogenous)
    test = tested.f_test()
    alone = stages.regress(endogenous, exogenous).residual if stages.exogenous else endogenous
    partial = 1 - stages.squares(stages.first_stage(endogenous).residual) / stages.squares(alone)
    conditional = test["statistic"]
    if others := [at for at in stages.endogenous if at != term]:
        fit = stages.regress(endogenous, exogenous, second.regressors[:, others])
        rest = endogenous - stages.columns(others) @ fit.solution.coef.hi[-len(others) :]
        spare = len(stages.instruments) - len(others)
        conditional = finite(checker.instruments_on(rest).chi_square / spare)
    figures = test["statistic"], test["p_value"], finite(partial), conditional
    return FirstStage(names[term], *figures, tested.rows([names[at] for at in stages.instruments]))


def _sargan(checker: _Checker, second: Regression) -> Figures:
    """The score test that spare instruments do not explain the residuals: n R², or Hansen's J."""
    stages = checker.stages
    residual = second.residual
    fit = stages.regress(residual, second.regressors, stages.columns(stages.instruments))
    scale = math.sqrt(stages.squares(residual) / checker.bread.rows)
    spare = checker.last(len(stages.instruments), fit._replace(residual=residual), scale)
    statistic = spare.chi_square
    df = len(spare.coef)
    p_value = finite(chi_square_tail(statistic, df))
    return {"statistic": finite(statistic), "df": df, "p_value": p_value}


def _anderson_rubin(checker: _Checker, second: Regression) -> ConfidenceSet | None:
    """The Anderson-Rubin confidence set, which holds however weak the instruments are.

    It has the slopes b for which the instruments do not explain y - b x. Their coefficients are
    linear in b and their covariance is quadratic in b, so three fits give the test at every b.
    """
    checker = replace(checker, covariance=checker.covariance.bilinear())
    stages = checker.stages
    [term] = checker.stages.endogenous
    if not (squares := stages.squares(second.residual)):
        return None
    [x] = stages.columns([term]).T
    unit = math.sqrt(squares / stages.squares(x))
    fits = [checker.instruments_on(each) for each in (second.residual, unit * x)]
    if not np.isfinite([each.chi_square for each in fits]).all():
        return None
    fits.append(checker.instruments_on(second.residual + unit * x))
    of_residual, of_x, of_sum = (each.root @ each.root.T for each in fits)
    between = of_sum - of_residual - of_x
    count = len(stages.instruments)
    assert second.solution.root is not None
    width = np.linalg.norm(second.solution.root[term]) * math.sqrt(squares / checker.bread.rows)

    def accepts(angle: float) -> bool:
        away = width * math.tan(angle) / unit
        coef = fits[0].coef - away * fits[1].coef
        statistic = coef @ np.linalg.solve(of_residual - away * between + away**2 * of_x, coef)
        return f_tail(statistic / count, count, fits[0].df) >= 1 - COVERAGE

    found = _accepted(accepts)
    ends = (second.solution.coef.hi[term] + width * math.tan(each) for each in found[1])
    return ConfidenceSet(found[0], *map(float, ends))


def _accepted(accepts: Callable[[float], bool]) -> tuple[Shape, list[float]]:
    """The shape and the ends of the set of angles in (-pi / 2, pi / 2) that a test accepts.

    The tangents of these angles cover the whole real line. A grid finds the ends, and bisection
    refines them. Several pieces are reported as one.
    """
    angles = np.linspace(-1, 1, 801) * (math.pi / 2 - 1e-9)
    inside = np.array([accepts(angle) for angle in angles])
    if not len(changes := np.flatnonzero(inside[1:] != inside[:-1])):
        return "all" if inside[0] else "none", []
    ends = []
    for at in changes[:2] if inside[0] else changes[[0, -1]]:
        low, high = angles[at : at + 2]
        for _ in range(50):
            middle = (low + high) / 2
            if accepts(middle) == inside[at]:
                low = middle
            else:
                high = middle
        ends.append(low)
    return "outside" if inside[0] else "between", ends
