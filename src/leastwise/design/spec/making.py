"""Turns options into a specification, and refuses those that do not go together."""

import re
from collections.abc import Sequence
from dataclasses import replace

from leastwise import limits
from leastwise.checks import check_choice, check_number, flag
from leastwise.design.plan import Roles
from leastwise.design.spec.model_spec import (
    ErrorsSpec,
    ModelSpec,
    PenaltySpec,
    RowSpec,
    SolverSpec,
    SplitSpec,
)
from leastwise.design.spec.options import (
    READING_KEYWORDS,
    STOPS,
    SWITCHES,
    MissingPolicy,
    Options,
    checked,
)
from leastwise.errors import UsageError
from leastwise.families import FAMILIES, Family
from leastwise.tables.names import tidy
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions, Wanted

_DEFAULT_FOLDS = 10
_CHOSEN_BY_AUTO = (
    *("formula", "absorb", "degree", "intercept", "penalty", "standardize", "cv"),
    *("solver", "max_iter", "tol", "se", "cluster"),
)


def make_spec(options: Options) -> ModelSpec:
    """Check the options, before any data is read, and sort them into the parts of a model."""
    options = checked(options)
    family, degrees, penalty = _family(options), _degrees(options), _penalty(options)
    spec = ModelSpec(
        reading=_reading(options),
        roles=_roles(options, family.has_classes),
        rows=RowSpec(
            options.missing, options.skip_bad_rows, min_count=options.min_count, where=options.where
        ),
        degrees=degrees,
        family=family,
        positive_class=options.positive_class,
        penalty=penalty,
        solver=_solver(options, family),
        split=_split(options, chooses=penalty.chooses_alpha or len(degrees) > 1),
        errors=_errors(options, penalty),
        diagnose=options.diagnose,
        family_open=_leaves_family_open(options),
        updatable=options.updatable,
        steps=options.steps,
        allowed=_allowed(options),
    )
    if options.auto:
        spec = _automatic(options, spec)
    _check_model(options, spec)
    _check_solver(spec)
    _check_errors(options, spec)
    _check_validation(spec)
    return spec


def names_classes(options: Options) -> bool:
    """Whether an option was given that only a model of classes or of successes takes."""
    return options.firth or options.trials is not None or options.positive_class is not None


def _leaves_family_open(options: Options) -> bool:
    """Whether no family was named, and no option that is meant for least squares."""
    least_squares = options.updatable or options.steps or options.cv == "loo"
    return options.family == "auto" and options.solver == "auto" and not least_squares


def _family(options: Options) -> Family:
    default = "logistic" if names_classes(options) else "linear"
    kind = FAMILIES[default if options.family == "auto" else options.family]
    parameters = {}
    for option, name, value in (
        ("power", "power", options.power),
        ("quantile", "quantile", options.quantile),
        ("firth", "firth", options.firth or None),
        ("trials", "shares", options.trials and True),
    ):
        if value is None:
            continue
        if name not in kind.parameter_names:
            takers = (each.name for each in FAMILIES.values() if name in each.parameter_names)
            raise UsageError(f"--{option} is for --family {' or '.join(takers)}.")
        parameters[name] = value
    return kind(**parameters)


_NAMING_OPTIONS = (
    *("target", "features", "formula", "where", "categorical", "numeric", "weights", "exposure"),
    *("trials", "absorb", "groups", "cluster", "time"),
)


def _allowed(options: Options) -> frozenset[str]:
    given = options.allow.split(",") if isinstance(options.allow, str) else options.allow or ()
    codes = frozenset(str(code).strip() for code in given)
    for code in sorted(codes):
        check_choice("allow", code, STOPS)
    return codes


def _reading(options: Options) -> ReadOptions:
    """The reader is also told which names mark the header, and which columns may be used."""
    reading = read_options(**{name: getattr(options, name) for name in READING_KEYWORDS})
    target = options.target or (options.formula or "").partition("~")[0].strip(" `")
    expected = tuple(name for name in (target, options.weights) if name)
    return replace(reading, expected=expected, wanted=_wanted(options))


def _wanted(options: Options) -> Wanted:
    given = [getattr(options, role) for role in _NAMING_OPTIONS]
    words = (w for each in given for w in (each if isinstance(each, list | tuple) else [each]))
    text = tidy("\n".join(str(word) for word in words if word is not None)).casefold()
    if options.formula is None:
        takes_the_rest = options.features is None
    else:
        takes_the_rest = re.search(r"(?<![\w.])\.(?![\w.])", options.formula) is not None
    drop = options.drop
    dropped = drop if isinstance(drop, list | tuple) else [drop, *str(drop).split(",")]
    all_but = frozenset(tidy(str(name)).casefold() for name in dropped)
    return Wanted(text=text, all_but=all_but if takes_the_rest else None)


def _roles(options: Options, class_target: bool) -> Roles:
    return Roles(
        target=options.target,
        features=options.features,
        drop=options.drop,
        formula=options.formula,
        categorical=options.categorical,
        numeric=options.numeric,
        intercept=options.intercept,
        weights=options.weights,
        exposure=options.exposure,
        trials=options.trials,
        cluster=options.cluster,
        time=options.time,
        absorb=options.absorb,
        groups=options.groups,
        class_target=class_target,
    )


def _degrees(options: Options) -> tuple[int, ...]:
    given = options.degree if isinstance(options.degree, Sequence) else [options.degree]
    for degree in given or [0]:
        check_number("degree", degree or 0, 1, kind="whole")
        limits.DEGREE.check(degree, f"--degree {degree}")
    return tuple(sorted(set(given)))


def _penalty(options: Options) -> PenaltySpec:
    l1_ratio = 0.0
    if options.penalty == "lasso":
        l1_ratio = 1.0
    elif options.penalty == "elastic-net":
        l1_ratio = 0.5 if options.l1_ratio is None else options.l1_ratio
    return PenaltySpec(options.penalty, options.alpha, l1_ratio, options.standardize)


def _errors(options: Options, penalty: PenaltySpec) -> ErrorsSpec:
    """A model that has no standard errors, or that will not see its rows again, chooses none."""
    kind = options.se
    if options.cluster is not None:
        kind = "hc1" if kind == "classical" else kind
    elif kind == "auto" and options.lags is not None:
        kind = "hac"
    elif kind == "auto" and (penalty.present or options.auto or options.updatable):
        kind = "classical"
    return ErrorsSpec(kind, options.lags)


def _solver(options: Options, family: Family) -> SolverSpec:
    sandwich = options.se not in ("auto", "classical")
    sandwich |= options.cluster is not None or options.lags is not None
    # A family with a solver of its own makes the bread for a sandwich only if it may be needed.
    sandwich |= options.se == "auto" and not family.takes_solver
    return SolverSpec(
        name=options.solver,
        learning_rate=options.learning_rate,
        max_iter=options.max_iter,
        tol=options.tol,
        batch_size=options.batch_size,
        seed=options.seed,
        scaling=options.scaling,
        sandwich=sandwich,
    )


def _split(options: Options, chooses: bool) -> SplitSpec:
    if options.seed is None:
        raise UsageError("--seed must be a whole number from 0 up, not None.")
    folds = 0
    if options.cv is None and chooses:
        folds = _DEFAULT_FOLDS
    elif options.cv is not None and options.cv != "loo":
        check_number("cv", options.cv, 2, 10_000, kind="whole")
        folds = options.cv
    return SplitSpec(
        test_size=options.test_size or 0.0,
        folds=folds,
        folds_given=options.cv is not None,
        leave_one_out=options.cv == "loo",
        scheme=options.split,
        rule=options.rule,
        seed=options.seed,
    )


def _automatic(options: Options, spec: ModelSpec) -> ModelSpec:
    if not spec.family.smooths:
        raise UsageError(
            f"{spec.family.title} does not take --auto, which is for linear, logistic and probit "
            "models and those with a log link."
        )
    for name in _CHOSEN_BY_AUTO:
        if getattr(options, name) != getattr(Options, name):
            shown = f"no_{name}" if SWITCHES.get(name) else name
            raise UsageError(
                "--auto chooses the terms and their shrinkage itself, and claims no standard "
                f"errors, so leave out {flag(shown)}. Narrow its columns with -x or --drop."
            )
    if options.missing == "impute":
        raise UsageError("--auto marks the gaps itself, so leave out --missing impute.")
    missing: MissingPolicy = "error" if options.missing == "error" else "mark"
    return replace(
        spec,
        auto=True,
        roles=replace(spec.roles, seasons=True),
        rows=replace(spec.rows, missing=missing, min_count=options.min_count or 1),
        penalty=replace(spec.penalty, shrinks_all=True),
    )


def _check_model(options: Options, spec: ModelSpec) -> None:
    if options.formula is not None:
        if options.target is not None or options.features is not None:
            raise UsageError(
                "--formula names the target and the predictors, so leave out -y and -x."
            )
        if spec.degrees != (1,):
            raise UsageError("With --formula, write poly(x, d) in place of --degree.")
    if options.alpha is not None and not spec.penalty.present:
        raise UsageError(
            "--alpha is the size of a penalty. Add --penalty ridge, lasso or elastic-net."
        )
    if options.l1_ratio not in (None, spec.penalty.l1_ratio):
        raise UsageError("--l1-ratio is for --penalty elastic-net.")
    family = spec.family
    if options.positive_class is not None and (not family.has_classes or family.by_class):
        raise UsageError("--positive-class is for two classes, under --family logistic or probit.")
    if options.trials is not None and options.weights is not None:
        raise UsageError("The --trials are the rows' weights, so leave out --weights.")
    if options.exposure is not None and family.link.name != "log":
        raise UsageError(
            "--exposure is for --family poisson, negative-binomial, gamma or tweedie. For another "
            "offset, write offset(...) in a formula."
        )
    if spec.penalty.present and not family.takes_penalty:
        raise UsageError(f"{family.title} takes no penalty. Leave out --penalty.")


def _check_solver(spec: ModelSpec) -> None:
    solver, family = spec.solver, spec.family
    if solver.name != "auto" and not family.takes_solver:
        raise UsageError(f"{family.title} has a solver of its own. Use fit with --solver auto.")
    if spec.penalty.l1_ratio > 0 and solver.name != "auto":
        raise UsageError(f"--solver {solver.name} takes the ridge penalty only. Use --solver auto.")
    if solver.by_gradient:
        if family.steepest is None:
            raise UsageError(
                f"No learning rate is safe for --family {family.name}, whose loss has no bound on "
                "its curvature, so the gradient solvers cannot fit it. Use fit with --solver auto."
            )
        if solver.name == "sgd" and solver.batch_size not in (None, 1):
            raise UsageError(
                "--solver sgd takes one row a step. For larger batches use --solver gd with "
                "--batch-size."
            )
        return
    unused = {"--learning-rate": solver.learning_rate, "--batch-size": solver.batch_size}
    unused["--no-scaling"] = None if solver.scaling else True
    if family.quadratic and spec.penalty.l1_ratio == 0:  # solved in one step
        unused |= {"--max-iter": solver.max_iter, "--tol": solver.tol}
    for name, value in unused.items():
        if value is not None:
            raise UsageError(
                f"{name} is for the gradient solvers. Add --solver gd, momentum or adam."
            )


def _check_errors(options: Options, spec: ModelSpec) -> None:
    kind = spec.errors.kind
    undefined = spec.family.undefined_errors
    clustered = options.cluster is not None
    if spec.penalty.present and kind != "classical":
        raise UsageError(
            "A penalised fit has no standard errors, so --se and --cluster do not apply."
        )
    asked = "cluster" if clustered and kind != "hc3" else kind
    if asked in undefined:
        remedy = "Leave out --se and --cluster." if "hc1" in undefined else "Use --se hc1."
        raise UsageError(f"{spec.family.title} has no {asked} standard errors. {remedy}")
    if clustered and kind not in ("auto", "hc1", "hc3"):
        raise UsageError(
            f"--cluster takes --se hc1 or, for the jackknife, hc3. Leave out --se {kind}."
        )
    if options.lags is not None and kind != "hac":
        raise UsageError("--lags is for --se hac.")


def _check_validation(spec: ModelSpec) -> None:
    if not spec.split.leave_one_out:
        return
    if spec.roles.groups is not None:
        raise UsageError("--cv loo cannot keep --groups whole. Give --cv a number of folds.")
    if not spec.family.quadratic or spec.penalty.l1_ratio > 0:
        raise UsageError(
            "--cv loo has a closed form for least squares and ridge only. Use --cv 10."
        )
    if spec.rows.fills:
        raise UsageError("--cv loo cannot learn the imputation anew for each row. Use --cv 10.")
