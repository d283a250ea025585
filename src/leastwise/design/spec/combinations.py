"""What goes with what: the stages that a model can have, and the refusal of those that conflict.

Each stage declares the properties that it needs of the model's other pieces, and those that it
lacks itself. A family declares only what it lacks. Two pieces conflict if one needs what the other
lacks. The refusals, and the table in the manual, both come from these declarations.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from leastwise.design.parsing import idioms
from leastwise.design.plan import Plan
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import UsageError
from leastwise.families import Family
from leastwise.families.properties import Property as P
from leastwise.families.properties import Reasons
from leastwise.messages import option


@dataclass(frozen=True, eq=False)
class Stage:
    """An optional piece of a model."""

    name: str  # as it stands in the middle of a sentence
    # Whether a model has it. The plan is None until the formula has been read against a table.
    is_in: Callable[[ModelSpec, Plan | None], object]
    needs: tuple[P, ...] = ()
    purpose: str = ""  # why it needs them, as a sentence
    remedy: str = ""  # the way on without it
    lacks: Reasons = field(default_factory=dict)
    typed: Callable[[ModelSpec], str] | None = None  # a name with the value that the user gave


def _is_smooth(spec: ModelSpec, plan: Plan | None) -> bool:
    return plan is not None and any(atom.spline == 0 for atom in plan.splines)


def _has_clusters(spec: ModelSpec) -> bool:
    return spec.roles.cluster is not None


def _errors_as_typed(spec: ModelSpec) -> str:
    return option("cluster") if _has_clusters(spec) else option("se", spec.errors.kind)


def _corrects_bias(spec: ModelSpec, plan: Plan | None) -> bool:
    has_effects = plan is not None and bool(plan.effects)
    return has_effects and spec.family.has_conditional_likelihood and not spec.penalty.present


_KEEP_TO_AUTO = "Use fit with " + option("solver", "auto") + "."
_NOT_A_MATRIX = "the effects are eliminated by their sums, and never become columns of the matrix"
_FROM_ALL_ROWS = "that is chosen from all the rows, and would change with new ones"
_SHRUNKEN = "shrinkage biases the coefficients on purpose, and so leaves no standard errors"
_READS_AGAIN = "the errors of every earlier row change with the coefficients"

EFFECTS = Stage(
    "absorbed effects",
    lambda spec, plan: plan and plan.effects,
    needs=(P.NEWTON_STEPS, P.ONE_PREDICTOR, P.NAMED_TERMS),
    purpose="An effect is absorbed as a weighted mean of one working residual for each row.",
    remedy="Give the effects as terms, with C(...).",
    lacks={
        P.PLAIN_MATRIX: _NOT_A_MATRIX,
        P.FIXED_SUMS: "new rows change each level's mean, about which the others were summed",
        P.CLOSED_FORM: "leaving out a row changes its levels' effects too, or drops a level",
    },
)
SEVERAL_EFFECTS = Stage(
    "several absorbed effects",
    lambda spec, plan: plan and len(plan.effects) > 1 and not plan.clusters,
    lacks={P.LEVERAGE: "a row's leverage then depends on how all the levels are linked"},
)
INSTRUMENTS = Stage(
    "instruments",
    lambda spec, plan: plan and plan.endogenous,
    needs=(P.SQUARED_ERROR, P.NAMED_TERMS, P.NEWTON_STEPS),
    purpose="Only in least squares can a term be replaced by its prediction without bias.",
    remedy="Two-stage least squares takes "
    + option("family", "linear")
    + ", and a numeric target.",
    lacks={
        P.MINIMISED_LOSS: "its slopes do not minimise the errors, which would bias them",
        P.PLAIN_MATRIX: "its matrix is itself the result of a first stage",
        P.FIXED_SUMS: "the tests of the instruments need every row's residual",
        P.CLOSED_FORM: "leaving out a row changes the first stage too",
    },
)
_OWN_VARIANCES = "its variances are estimated from a likelihood that has no such part"
RANDOM = Stage(
    "random effects",
    lambda spec, plan: plan and plan.random,
    needs=(P.SQUARED_ERROR, P.NAMED_TERMS),
    purpose=idioms.MIXED_GLM + ".",
    remedy="For a numeric target, use " + option("family", "linear") + ".",
    lacks={
        P.NEWTON_STEPS: _OWN_VARIANCES,
        P.ROW_ERRORS: "the rows of a group share errors, which its own standard errors allow for",
        P.PLAIN_MATRIX: _NOT_A_MATRIX,
        P.FIXED_SUMS: "its variances rest on sums for every level, which are not saved",
        P.CLOSED_FORM: "leaving out a row changes its groups' effects and their variances too",
    },
)
_IN_TWO_STEPS = "its effect is a mean of what another fit leaves, and not part of that fit"
ADOPTION = Stage(
    "adoption()",
    lambda spec, plan: plan and plan.adoption,
    needs=(P.SQUARED_ERROR, P.NAMED_TERMS, P.MINIMISED_LOSS),
    purpose="An effect is imputed as a difference from least squares on the untreated rows.",
    remedy="Use " + option("family", "linear") + ", perhaps for the target's log.",
    lacks={P.MINIMISED_LOSS: _IN_TWO_STEPS, P.LEVERAGE: _IN_TWO_STEPS},
)
SMOOTHING = Stage(
    "spline(x)",
    _is_smooth,
    needs=(P.NEWTON_STEPS, P.ONE_SLOPE, P.MINIMISED_LOSS, P.NAMED_TERMS),
    purpose="A curve has one smoothness, chosen by weighing its bends against the loss.",
    remedy="Give the curve degrees of freedom, as in spline(x, 4).",
    lacks={
        P.PLAIN_MATRIX: "its smoothness is chosen in turns with the solves",
        P.FIXED_SUMS: f"it has a smoothness {_FROM_ALL_ROWS}",
        P.CLOSED_FORM: "its smoothness would have to be chosen anew without each row",
    },
)
KNOTS = Stage(
    "a spline",
    lambda spec, plan: plan and plan.splines,
    lacks={P.FIXED_SUMS: "its knots are quantiles of all the rows, and would move with new ones"},
)
SCALES = Stage(
    "scale()",
    lambda spec, plan: plan and plan.scaled,
    lacks={P.FIXED_SUMS: "its mean is that of all the rows, and would move with new ones"},
)
PENALTY = Stage(
    "a penalty",
    lambda spec, plan: spec.penalty.present,
    needs=(P.NEWTON_STEPS, P.MINIMISED_LOSS, P.NAMED_TERMS),
    purpose="A penalty is weighed against the curvature of the loss that the fit minimises.",
    remedy="Leave out " + option("penalty") + ".",
    lacks={P.ZERO_SCORES: _SHRUNKEN},
)
LASSO = Stage(
    "a lasso or an elastic net",
    lambda spec, plan: spec.penalty.l1_ratio > 0,
    lacks={
        P.PLAIN_MATRIX: "its loss has kinks, and the named solvers take the ridge penalty only",
        P.CLOSED_FORM: "which terms are zero depends on the target",
    },
)
_AT_A_BOUND = "which bounds hold depends on the target, so that no one solve gives the fit"
BOUNDS = Stage(
    option("bounds"),
    lambda spec, plan: spec.penalty.bounds,
    needs=(P.NEWTON_STEPS, P.ONE_SLOPE, P.MINIMISED_LOSS, P.UNCORRECTED, P.NAMED_TERMS),
    purpose="A bounded fit is the least loss among the slopes that are allowed, one for each term.",
    remedy="Leave out " + option("bounds") + ".",
    lacks={P.PLAIN_MATRIX: _AT_A_BOUND, P.CLOSED_FORM: _AT_A_BOUND},
)
BIAS_CORRECTION = Stage(
    "absorbed effects on the log-odds",
    _corrects_bias,
    lacks={P.UNCORRECTED: "its slopes are corrected for bias, which could take them past a bound"},
)
CHOSEN_ALPHA = Stage(
    "a penalty without " + option("alpha"),
    lambda spec, plan: spec.penalty.chooses_alpha,
    lacks={P.FIXED_SUMS: f"it has an alpha {_FROM_ALL_ROWS}"},
)
CHOSEN_DEGREE = Stage(
    "several values of " + option("degree"),
    lambda spec, plan: len(spec.degrees) > 1,
    lacks={P.FIXED_SUMS: f"it has a degree {_FROM_ALL_ROWS}"},
)
CROSS_VALIDATION = Stage(
    option("cv"),
    lambda spec, plan: spec.split.cross_validates,
    needs=(P.NAMED_TERMS,),
    lacks={P.FIXED_SUMS: _READS_AGAIN},
    purpose="Each fold's error is measured with the same terms, fitted to the other folds.",
    remedy="Leave out " + option("cv") + ".",
)
HOLD_OUT = Stage(
    option("test_size"),
    lambda spec, plan: spec.split.test_size,
    lacks={P.FIXED_SUMS: _READS_AGAIN},
)
LEAVE_ONE_OUT = Stage(
    option("cv", "loo"),
    lambda spec, plan: spec.split.leave_one_out,
    needs=(P.SQUARED_ERROR, P.CLOSED_FORM),
    purpose="Leave-one-out rests on a closed form, which only least squares and ridge have.",
    remedy="Use " + option("cv", 10) + ".",
)
FILLED_GAPS = Stage(
    "gaps that are imputed or marked",
    lambda spec, plan: spec.rows.fills,
    typed=lambda spec: option("missing", spec.rows.missing),
    lacks={
        P.FIXED_SUMS: "the imputation is learned from all the rows, and would change with new ones",
        P.CLOSED_FORM: "the imputation would have to be learned anew without each row",
    },
)
POOLED_LEVELS = Stage(
    option("min_count"),
    lambda spec, plan: spec.rows.min_count,
    lacks={P.FIXED_SUMS: "new rows can make a level common that was pooled"},
)
SANDWICH = Stage(
    "robust, clustered or HAC standard errors",
    lambda spec, plan: _has_clusters(spec) or spec.errors.kind not in ("auto", "classical"),
    needs=(P.ZERO_SCORES, P.ROW_ERRORS),
    lacks={P.FIXED_SUMS: _READS_AGAIN},
    typed=_errors_as_typed,
    purpose="Robust, clustered and HAC errors are the spread of the rows' scores about zero.",
    remedy="Leave out " + option("se") + " and " + option("cluster") + ".",
)
LEVERAGE = Stage(
    "hc2 or hc3 standard errors",
    lambda spec, plan: spec.errors.kind in ("hc2", "hc3"),
    needs=(P.ZERO_SCORES, P.ROW_ERRORS, P.LEVERAGE),
    lacks={P.FIXED_SUMS: _READS_AGAIN},
    typed=lambda spec: option("se", spec.errors.kind),
    purpose="Such errors correct each residual by the leverage of its row or its cluster.",
    remedy="Use " + option("se", "hc1") + ".",
)
DESCENT = Stage(
    "a gradient solver",
    lambda spec, plan: spec.solver.by_gradient,
    needs=(P.PLAIN_MATRIX, P.BOUNDED_CURVATURE),
    purpose="Descent takes plain steps on one matrix, at a rate that the curvature makes safe.",
    remedy=_KEEP_TO_AUTO,
    lacks={P.FIXED_SUMS: "descent stops short of the exact answer"},
)
NAMED_SOLVER = Stage(
    "another solver",
    lambda spec, plan: spec.solver.name != "auto",
    needs=(P.PLAIN_MATRIX,),
    purpose="A named solver works on the normal equations of the model matrix as it is.",
    remedy=_KEEP_TO_AUTO,
    lacks={P.FIXED_SUMS: "an update always solves by the default"},
)
STEPS = Stage(
    option("steps", True),
    lambda spec, plan: spec.steps,
    needs=(P.PLAIN_MATRIX,),
    purpose="The working shown is that of one solve of the normal equations, or of a descent.",
    remedy="Leave out " + option("steps", True) + ".",
)
DIRECT_STEPS = Stage(
    option("steps", True),
    lambda spec, plan: spec.steps and not spec.solver.by_gradient,
    needs=(P.SQUARED_ERROR,),
    purpose="The working is shown for least squares and ridge, and for a logistic model with "
    + option("solver", "gd")
    + ".",
)
OFFSETS = Stage(
    "an offset",
    lambda spec, plan: plan and plan.offsets,
    needs=(P.ONE_SLOPE,),
    purpose="An offset is a term whose one slope is 1.",
    remedy="Give its column as a term.",
)
LAGS = Stage(
    "lag() or diff()",
    lambda spec, plan: plan and plan.lagged,
    lacks={P.FIXED_SUMS: "a new row may be the earlier period of one that was left out"},
)
_SEARCHED = "it chooses the terms and their shrinkage itself, and tests its choice on other rows"
AUTO = Stage(
    option("auto", True),
    lambda spec, plan: spec.auto,
    needs=(P.NEWTON_STEPS, P.ONE_PREDICTOR, P.LIKELIHOOD),
    purpose="The search compares terms by the curvature of a likelihood with one equation a row.",
    remedy="Leave out " + option("auto", True) + ", and write the terms in a formula.",
    lacks={
        P.NAMED_TERMS: _SEARCHED,
        P.PLAIN_MATRIX: _SEARCHED,
        P.FIXED_SUMS: _SEARCHED,
        P.ZERO_SCORES: _SHRUNKEN,
    },
)
UPDATABLE = Stage(
    option("updatable", True),
    lambda spec, plan: spec.updatable,
    needs=(P.FIXED_SUMS,),
    purpose="Such a fit cannot be updated exactly without its earlier rows.",
    remedy="Leave out " + option("updatable", True) + ", and fit all the rows again as they grow.",
)

# Where several conflict, the first stage's refusal is given.
STAGES = (
    UPDATABLE,
    AUTO,
    RANDOM,
    ADOPTION,
    INSTRUMENTS,
    EFFECTS,
    SEVERAL_EFFECTS,
    SMOOTHING,
    KNOTS,
    SCALES,
    PENALTY,
    LASSO,
    BOUNDS,
    BIAS_CORRECTION,
    OFFSETS,
    LAGS,
    CHOSEN_ALPHA,
    CHOSEN_DEGREE,
    LEAVE_ONE_OUT,
    CROSS_VALIDATION,
    HOLD_OUT,
    FILLED_GAPS,
    POOLED_LEVELS,
    SANDWICH,
    LEVERAGE,
    DESCENT,
    NAMED_SOLVER,
    STEPS,
    DIRECT_STEPS,
)


def _always(spec: ModelSpec, plan: Plan | None) -> bool:
    return True


def _as_stage(family: Family) -> Stage:
    return Stage(family.title, _always, lacks=family.lacks)


def _refusals(pieces: list[Stage]) -> Iterator[str]:
    for stage in pieces:
        for other in pieces:
            for need in stage.needs if other is not stage else ():
                if (reason := other.lacks.get(need)) is not None:
                    sentence = (
                        other.name if other.is_in is _always else "A model with " + other.name
                    )
                    sentence += " does not take " + stage.name + f", since {reason}. "
                    yield sentence + stage.purpose + (" " + stage.remedy if stage.remedy else "")


def check_combination(spec: ModelSpec, plan: Plan | None = None) -> None:
    """A check that no piece of a model needs what another lacks."""
    present = [
        replace(stage, name=stage.typed(spec)) if stage.typed else stage
        for stage in STAGES
        if stage.is_in(spec, plan)
    ]
    for refusal in _refusals([_as_stage(spec.family), *present]) if present else ():
        raise UsageError(refusal)
    if plan is not None and spec.family.has_order and not plan.intercept:
        raise UsageError(
            f"{spec.family.title} has its cut points in place of an intercept, and needs them all. "
            "Leave out " + option("intercept", False) + ", or the 0 or -1 of the formula."
        )
    if plan is not None and spec.solver.ml and not plan.random:
        raise UsageError(
            option("ml", True) + " is for a formula with random effects, such as y ~ x + (1 | g)."
        )
    if plan is not None and plan.adoption and spec.errors.kind == "hac":
        raise UsageError(
            "adoption() has no HAC errors, since the residuals of a period have lost their mean. "
            "Leave out " + option("se") + ": clusters of units allow for serial errors."
        )
    if plan is not None and len(plan.clusters) > 1 and spec.errors.kind == "hc3":
        raise UsageError(
            "The jackknife takes one "
            + option("cluster")
            + " column. For several, use "
            + option("se", "hc1")
            + "."
        )


def go_together(first: Family | Stage, *others: Stage) -> bool:
    """Whether a model can have all of these pieces."""
    first = _as_stage(first) if isinstance(first, Family) else first
    return next(_refusals([first, *others]), None) is None
