"""The checks of a two-stage fit, each under the model's own kind of standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.fitting.estimate import Bread
from leastwise.fitting.method import Fitted
from leastwise.fitting.methods.two_stage import TwoStageFit
from leastwise.fitting.stages import Regression, Stages
from leastwise.inference.coefficients import COVERAGE
from leastwise.inference.covariances.covariance import Covariance, wald
from leastwise.inference.results.record import (
    ConfidenceSet,
    Figures,
    FirstStage,
    Instruments,
    Shape,
)
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.distributions import chi_square_tail, f_tail


@dataclass(frozen=True)
class _Tested:
    """Some coefficients of a regression, with a root of their covariance."""

    coef: Array
    root: Array
    df: int | None

    @property
    def chi_square(self) -> float:
        statistic, rank = wald(self.root, self.coef) if len(self.coef) else (math.nan, 0)
        return statistic if rank == len(self.coef) else math.nan

    def f_test(self) -> Figures:
        count = len(self.coef)
        statistic = self.chi_square / max(count, 1)
        p_value = finite(f_tail(statistic, count, self.df))
        return {"statistic": finite(statistic), "df": count, "p_value": p_value}


@dataclass(frozen=True)
class _Checker:
    stages: Stages
    bread: Bread
    covariance: Covariance

    def last(self, count: int, fit: Regression, scale: float | None = None) -> _Tested:
        """Those of a regression's last regressors that it kept. A sandwich takes a pass."""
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
        return self.last(len(self.stages.instruments), self.stages.first_stage(target))


def check_instruments(fitted: Fitted, covariance: Covariance) -> Instruments | None:
    """None for a model without instruments."""
    if not isinstance(fitted, TwoStageFit) or fitted.estimate.bread is None:
        return None
    stages, second = fitted.stages, fitted.second
    checker = _Checker(stages, fitted.estimate.bread, covariance)
    assert stages.rows.reader.design is not None
    names, count = stages.rows.reader.design.names, len(stages.endogenous)
    predicted, [y] = second.regressors[:, stages.endogenous], stages.columns([-1]).T
    both = stages.regress(y, stages.columns(stages.exogenous + stages.endogenous), predicted)
    return Instruments(
        names=[names[at] for at in stages.instruments],
        first_stage=[_first_stage(checker, second, at, names[at]) for at in stages.endogenous],
        wu_hausman=checker.last(count, both).f_test(),
        sargan=_sargan(checker, second) if len(stages.instruments) > count else None,
        anderson_rubin=_anderson_rubin(checker, second) if count == 1 else None,
    )


def _first_stage(checker: _Checker, second: Regression, term: int, name: str) -> FirstStage:
    stages = checker.stages
    [own], exogenous = stages.columns([term]).T, stages.columns(stages.exogenous)
    test = checker.instruments_on(own).f_test()
    alone = stages.regress(own, exogenous).residual if stages.exogenous else own
    partial = 1 - stages.squares(stages.first_stage(own).residual) / stages.squares(alone)
    conditional = test["statistic"]
    if others := [at for at in stages.endogenous if at != term]:
        fit = stages.regress(own, exogenous, second.regressors[:, others])
        rest = own - stages.columns(others) @ fit.solution.coef.hi[-len(others) :]
        spare = len(stages.instruments) - len(others)
        conditional = finite(checker.instruments_on(rest).chi_square / spare)
    return FirstStage(name, test["statistic"], test["p_value"], finite(partial), conditional)


def _sargan(checker: _Checker, second: Regression) -> Figures:
    """The score test that spare instruments do not explain the residuals: n R², or Hansen's J."""
    stages, residual = checker.stages, second.residual
    fit = stages.regress(residual, second.regressors, stages.columns(stages.instruments))
    scale = math.sqrt(stages.squares(residual) / checker.bread.rows)
    spare = checker.last(len(stages.instruments), fit._replace(residual=residual), scale)
    statistic, df = spare.chi_square, len(spare.coef)
    p_value = finite(chi_square_tail(statistic, df))
    return {"statistic": finite(statistic), "df": df, "p_value": p_value}


def _anderson_rubin(checker: _Checker, second: Regression) -> ConfidenceSet | None:
    """The slopes b for which the instruments do not explain y - b x, however weak they are.

    Their coefficients are linear in b and their covariance is quadratic, so three fits give all.
    """
    checker = replace(checker, covariance=checker.covariance.bilinear())
    stages, [term] = checker.stages, checker.stages.endogenous
    if not (squares := stages.squares(second.residual)):
        return None
    [x] = stages.columns([term]).T
    unit = math.sqrt(squares / stages.squares(x))
    fits = [checker.instruments_on(each) for each in (second.residual, unit * x)]
    if not np.isfinite([each.chi_square for each in fits]).all():
        return None
    fits.append(checker.instruments_on(second.residual + unit * x))
    of_residual, of_x, of_sum = (each.root @ each.root.T for each in fits)
    between, count = of_sum - of_residual - of_x, len(stages.instruments)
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
    """Over the whole line, as the tangents of angles. Several pieces count as one."""
    angles = np.linspace(-1, 1, 801) * (math.pi / 2 - 1e-9)
    inside = np.array([accepts(angle) for angle in angles])
    if not len(changes := np.flatnonzero(inside[1:] != inside[:-1])):
        return "all" if inside[0] else "none", []
    ends = []
    for at in changes[:2] if inside[0] else changes[[0, -1]]:
        low, high = angles[at : at + 2]
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (middle, high) if accepts(middle) == inside[at] else (low, middle)
        ends.append(low)
    return "outside" if inside[0] else "between", ends
