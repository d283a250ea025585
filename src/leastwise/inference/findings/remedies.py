"""Advice for findings. Another scale or family is advised only if it helped in a trial."""

from dataclasses import dataclass
from functools import cached_property

from leastwise.design.expression import Variable
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.spec.combinations import AUTO, RANDOM, SMOOTHING, go_together
from leastwise.design.spec.model_spec import ModelSpec, SolverSpec
from leastwise.errors import LeastwiseError
from leastwise.families.poisson import Poisson
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.reductions.intercept import Intercept
from leastwise.fitting.selection.log_target import (
    duan_factor,
    has_a_log,
    log_does_as_well_on,
    prefers_log,
    rescaled,
)
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.passes.split import HELD_OUT

_MOST_TERMS = 300


@dataclass
class Remedies:
    """Sentences of advice, each empty where it would not help. A trial is made when first needed.

    Scales and families are tried for plain least squares alone, while the fit's rows are at hand.
    They are not tried on serial rows unless the last are held out, since a trial among the others
    says nothing of a forecast. No advice is given that the fit's other options would refuse.
    """

    fitted: Fitted | None = None
    spec: ModelSpec | None = None
    serial: bool = False

    @property
    def _is_restricted(self) -> bool:
        """Whether an option ties the model to a Gram matrix of its rows, or to one solver."""
        if (spec := self.spec) is None:
            return False
        return (
            spec.updatable or spec.steps or spec.split.leave_one_out or spec.solver.name != "auto"
        )

    @property
    def was_told_to_shuffle(self) -> bool:
        """Whether rows were held out or dealt into folds by --split random."""
        if self.spec is None or self.spec.roles.groups is not None:
            return False
        split = self.spec.split
        return split.deals_rows and split.scheme == "random" and not split.reason

    def errors(self, kind: str) -> str:
        """The advice on how to get this kind of standard errors."""
        advice = "use " + option("se", kind)
        if self.spec is not None and self.spec.updatable:  # an updatable model keeps no rows
            advice += " in place of " + option("updatable", True)
        return advice

    def curve(self, fit: Fit, typed: str) -> str:
        """The formula term that makes the number `typed` a curve: a spline, or else a quadratic."""
        stages = [RANDOM] if fit.design.random else []
        smooths = go_together(fit.family, SMOOTHING, *stages) and not self._is_restricted
        return f"spline({typed})" if smooths else f"poly({typed}, 2)"

    @property
    def search(self) -> str:
        """The advice to use --auto, which makes a trial of its own."""
        if (spec := self.spec) is None or self._is_restricted or not go_together(spec.family, AUTO):
            return ""
        named = spec.roles.formula or spec.roles.cluster or spec.roles.absorb
        if (
            named
            or spec.penalty.bounds
            or spec.penalty.present
            or spec.split.folds
            or spec.degrees != (1,)
        ):
            return ""
        return " To predict, " + option("auto", True) + " looks for curves and interactions."

    @cached_property
    def _plain(self) -> Fitted | None:
        """The fit, if it is plain least squares and small enough for a trial; otherwise None."""
        if (fitted := self.fitted) is None or fitted.solution.root is None:
            return None
        design = fitted.sample.design
        plan = fitted.sample.matrix.frame.plan
        penalty = fitted.penalty
        special = plan.groupings or plan.endogenous or design.offsets or not design.intercept
        shrunken = penalty.present or penalty.shrinks_all or penalty.smoothing is not None
        is_column = isinstance(design.target.expression, Variable)
        suits = fitted.estimate.family.quadratic and len(design.names) <= _MOST_TERMS
        return (
            fitted if is_column and suits and not (special or shrunken or penalty.bounds) else None
        )

    @cached_property
    def log(self) -> str:
        """The advice to take the target's log, if that model predicts better."""
        if (fitted := self._plain) is None or not has_a_log(fitted):
            return ""
        fitter = Fitter(fitted.family, fitted.penalty, SolverSpec(), Intercept)
        design = fitted.sample.design
        try:
            logged = fitter.fit(
                fitter.read(fitted.sample.matrix.frame, rescaled(design, "log")), None
            )
        except LeastwiseError:
            return ""
        factor = duan_factor(logged)
        frame = fitted.sample.matrix.frame
        if frame.split is not None and frame.split.held_out:
            held_out = frame.dataset.subset((HELD_OUT,))
            if not log_does_as_well_on(held_out, fitted, logged, factor):
                return ""
        elif self.serial:
            return ""
        if not prefers_log(fitted, logged, factor):
            return ""
        name = in_formula(design.target.name)
        return f" Try log({name}) as the target of a formula, which predicted better in a trial."

    @cached_property
    def poisson(self) -> str:
        """The advice to take --family poisson for a target from zero up, if its error is less."""
        if (fitted := self._plain) is None or self._is_restricted or self.serial:
            return ""
        design = fitted.sample.design
        if fitted.sample.matrix.extremes.of(design.target.name)[0] < 0:
            return ""
        fitter = Fitter(Poisson(), fitted.penalty, SolverSpec(), Intercept)
        try:
            counts = fitter.fit(fitter.read(fitted.sample.matrix.frame, design), None)
        except LeastwiseError:
            return ""
        sound = counts.solution.converged and counts.separation is None
        before, after = (
            each.totals.metrics(each.estimate.family)["rmse"] for each in (fitted, counts)
        )
        if not (sound and before and after and after < before):
            return ""
        return (
            " Try "
            + option("family", "poisson")
            + ", which predicts no value below 0 and fitted better in a trial."
        )
