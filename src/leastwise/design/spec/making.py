"""The making of a specification from options, with a refusal of any that would go unused."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from leastwise import limits
from leastwise.checks import check_choice, check_number
from leastwise.design.plan import Roles
from leastwise.design.spec.bounds import parse_bounds
from leastwise.design.spec.combinations import check_combination
from leastwise.design.spec.model_spec import (
    ErrorsSpec,
    ModelSpec,
    PenaltySpec,
    RowSpec,
    SolverSpec,
    SplitSpec,
)
from leastwise.design.spec.options import (
    DEFAULTS,
    READING_KEYWORDS,
    STOPS,
    SWITCHES,
    MissingPolicy,
    Options,
    checked,
)
from leastwise.errors import UsageError
from leastwise.families import FAMILIES, Family
from leastwise.families.properties import Property
from leastwise.messages import option
from leastwise.tables.names import tidy
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions, Wanted

_DEFAULT_FOLDS = 10
_CHOSEN_BY_AUTO = (
    *("formula", "absorb", "degree", "intercept", "penalty", "standardize", "cv", "bounds"),
    *("solver", "max_iter", "tol", "se", "cluster"),
)
_NAMING_OPTIONS = (
    *("target", "features", "formula", "where", "categorical", "numeric", "weights", "exposure"),
    *("trials", "absorb", "groups", "cluster", "time", "unit"),
)


def make_spec(options: Options) -> ModelSpec:
    """The options, checked before any data is read, and sorted into the parts of a model."""
    given = [(name, value) for name, value in vars(options).items() if value is not DEFAULTS[name]]
    if all(type(value) in (str, int, float, bool) for _, value in given):
        return _remembered(**dict(given))
    return _made(options)


def also_reading(spec: ModelSpec, names: Sequence[str]) -> ModelSpec:
    """The specification with further columns to be read, as groups or as targets."""
    wanted = spec.reading.wanted
    wanted = replace(wanted, text=tidy("\n".join([wanted.text, *names])).casefold())
    return replace(spec, reading=replace(spec.reading, wanted=wanted))


@lru_cache(maxsize=32, typed=True)
def _remembered(**given: Any) -> ModelSpec:
    """The specification of plain options, kept because a loop of small fits repeats them."""
    return _made(Options(**given))


def _made(options: Options) -> ModelSpec:
    options = checked(options)
    family = _family(options)
    degrees = _degrees(options)
    penalty = _penalty(options)
    spec = ModelSpec(
        reading=_reading(options),
        roles=_roles(options, family.has_classes),
        rows=RowSpec(
            options.missing, options.skip_bad_rows, min_count=options.min_count, where=options.where
        ),
        degrees=degrees,
        family=family,
        positive_class=options.positive_class,
        classes=_classes(options),
        penalty=penalty,
        solver=_solver(options, family),
        split=_split(options, chooses=penalty.chooses_alpha or len(degrees) > 1),
        errors=_errors(options, penalty),
        diagnose=options.diagnose,
        family_open=_leaves_family_open(options),
        updatable=options.updatable,
        steps=options.steps,
        allowed=_allowed(options),
        samples_rows=not options.updatable,
    )
    if options.auto:
        spec = _automatic(options, spec)
    _check_model(options, spec)
    check_combination(spec)
    _check_solver(spec)
    _check_errors(options, spec)
    return spec


def names_classes(options: Options) -> bool:
    """Whether an option was given that only a model of classes or of successes takes."""
    named = options.trials, options.positive_class, options.classes
    return options.firth or any(each is not None for each in named)


def _classes(options: Options) -> tuple[object, ...] | None:
    given = options.classes
    if isinstance(given, str):
        given = [
            each.strip()
            for each in next(
                csv.reader([given.replace("\n", " ").replace("\r", " ")], skipinitialspace=True), []
            )
        ]
    if given is not None and (not isinstance(given, list) or len(given) < 2):
        raise UsageError(
            option("classes") + " lists two classes or more, lowest first, as in low,mid,high."
        )
    return None if given is None else tuple(given)


def _leaves_family_open(options: Options) -> bool:
    """Whether no family was named, and no option that is meant for least squares."""
    least_squares = options.updatable or options.steps or options.cv == "loo"
    return options.family == "auto" and options.solver == "auto" and not least_squares


def _family(options: Options) -> Family:
    default = "logistic" if names_classes(options) else "linear"
    default = default if options.classes is None else "ordinal"
    kind = FAMILIES[default if options.family == "auto" else options.family]
    parameters = {}
    for keyword, name, value in (
        ("power", "power", options.power),
        ("quantile", "quantile", options.quantile),
        ("firth", "firth", options.firth or None),
        ("trials", "shares", options.trials and True),
    ):
        if value is None:
            continue
        if name not in kind.parameter_names:
            takers = tuple(key for key, each in FAMILIES.items() if name in each.parameter_names)
            given = option(keyword, True) if keyword in SWITCHES else option(keyword)
            raise UsageError(given + " is for " + option("family", takers) + ".")
        parameters[name] = value
    return kind(**parameters)


def _allowed(options: Options) -> frozenset[str]:
    given = options.allow.split(",") if isinstance(options.allow, str) else options.allow or ()
    codes = frozenset(str(code).strip() for code in given)
    for code in sorted(codes):
        check_choice("allow", code, STOPS)
    return codes


def _reading(options: Options) -> ReadOptions:
    """The options of reading, with the names that mark the header and the columns to be used."""
    reading = read_options(**{name: getattr(options, name) for name in READING_KEYWORDS})
    target = options.target or (options.formula or "").partition("~")[0].strip(" `")
    expected = tuple(
        dict.fromkeys(name for name in (target, *target.split(","), options.weights) if name)
    )
    return replace(reading, expected=expected, wanted=_wanted(options))


def _wanted(options: Options) -> Wanted:
    given = [each for role in _NAMING_OPTIONS if (each := getattr(options, role)) is not None]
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
        unit=options.unit,
        absorb=options.absorb,
        groups=options.groups,
        class_target=class_target,
    )


def _degrees(options: Options) -> tuple[int, ...]:
    given = options.degree if isinstance(options.degree, Sequence) else [options.degree]
    for degree in given or [0]:
        check_number("degree", degree or 0, 1, kind="whole")
        if degree > 1:
            limits.DEGREE.check(degree, option("degree", degree))
    return tuple(sorted(set(given)))


def _penalty(options: Options) -> PenaltySpec:
    l1_ratio = 0.0
    if options.penalty == "lasso":
        l1_ratio = 1.0
    elif options.penalty == "elastic-net":
        l1_ratio = 0.5 if options.l1_ratio is None else options.l1_ratio
    bounds = parse_bounds(options.bounds)
    return PenaltySpec(options.penalty, options.alpha, l1_ratio, options.standardize, bounds)


def _errors(options: Options, penalty: PenaltySpec) -> ErrorsSpec:
    """The kind of errors. A model that has none, or will not see its rows again, chooses none."""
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
    sandwich |= options.se == "auto" and not family.has(Property.PLAIN_MATRIX)
    return SolverSpec(
        name=options.solver,
        learning_rate=options.learning_rate,
        max_iter=options.max_iter,
        tol=options.tol,
        batch_size=options.batch_size,
        seed=options.seed,
        scaling=options.scaling,
        sandwich=sandwich,
        ml=options.ml,
    )


def _split(options: Options, chooses: bool) -> SplitSpec:
    if options.seed is None:
        raise UsageError(option("seed") + " must be a whole number from 0 up, not None.")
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
    for name in _CHOSEN_BY_AUTO:
        if getattr(options, name) != getattr(Options, name):
            given = option(name, not SWITCHES[name]) if name in SWITCHES else option(name)
            raise UsageError(
                option("auto", True)
                + " chooses the terms and their shrinkage itself, and claims no standard "
                "errors, so leave out "
                + given
                + ". Narrow its columns with "
                + option("features")
                + " or "
                + option("drop")
                + "."
            )
    if options.missing == "impute":
        raise UsageError(
            option("auto", True)
            + " marks the gaps itself, so leave out "
            + option("missing", "impute")
            + "."
        )
    missing: MissingPolicy = "error" if options.missing == "error" else "mark"
    return replace(
        spec,
        auto=True,
        roles=replace(spec.roles, seasons=True),
        rows=replace(spec.rows, missing=missing, min_count=options.min_count or 1),
        penalty=replace(spec.penalty, shrinks_all=True),
    )


def _check_model(options: Options, spec: ModelSpec) -> None:
    """A check that each option of the model is one that the model has a use for."""
    if options.formula is not None:
        if options.target is not None or options.features is not None:
            raise UsageError(
                option("formula")
                + " names the target and the predictors, so leave out "
                + option("target")
                + " and "
                + option("features")
                + "."
            )
        if spec.degrees != (1,):
            raise UsageError(
                "With "
                + option("formula")
                + ", write poly(x, d) in place of "
                + option("degree")
                + "."
            )
    if options.unit is not None and options.time is None:
        raise UsageError(
            option("unit") + " tells series apart, so it needs " + option("time") + "."
        )
    if options.alpha is not None and not spec.penalty.present:
        raise UsageError(
            option("alpha")
            + " is the size of a penalty. Add "
            + option("penalty", ("ridge", "lasso", "elastic-net"))
            + "."
        )
    if options.l1_ratio not in (None, spec.penalty.l1_ratio):
        raise UsageError(option("l1_ratio") + " is for " + option("penalty", "elastic-net") + ".")
    family = spec.family
    if options.positive_class is not None and (not family.has_classes or family.by_class):
        raise UsageError(
            option("positive_class")
            + " is for two classes, under "
            + option("family", ("logistic", "probit"))
            + "."
        )
    if options.classes is not None and not family.by_class:
        raise UsageError(
            option("classes") + " is for " + _families(lambda each: each.by_class) + "."
        )
    if options.trials is not None and options.weights is not None:
        raise UsageError(
            "The "
            + option("trials")
            + " are the rows' weights, so leave out "
            + option("weights")
            + "."
        )
    if options.exposure is not None and not family.link.multiplicative:
        raise UsageError(
            option("exposure")
            + " is for "
            + _families(lambda each: each.link.multiplicative)
            + ". For another offset, write offset(...) in a formula."
        )


def _families(wanted: Callable[[type[Family]], bool]) -> str:
    return option("family", tuple(name for name, each in FAMILIES.items() if wanted(each)))


def _check_solver(spec: ModelSpec) -> None:
    """A check that each setting of the solver is one that it has a use for."""
    solver = spec.solver
    if solver.name == "sgd" and solver.batch_size not in (None, 1):
        raise UsageError(
            option("solver", "sgd")
            + " takes one row a step. For larger batches use "
            + option("solver", "gd")
            + " with "
            + option("batch_size")
            + "."
        )
    if solver.by_gradient:
        return
    unused = {"learning_rate": solver.learning_rate, "batch_size": solver.batch_size}
    unused["scaling"] = None if solver.scaling else True
    limits = {"max_iter": solver.max_iter, "tol": solver.tol}
    if spec.family.quadratic and spec.penalty.l1_ratio == 0:  # which is solved in one step
        unused |= limits
    for name, value in unused.items():
        if value is not None:
            raise UsageError(
                option(name, False if name in SWITCHES else None)
                + " is for the gradient solvers. Add "
                + option("solver", ("gd", "momentum", "adam"))
                + "."
            )
    for name, value in limits.items():
        if value is not None and (spec.updatable or spec.family.optimiser == "quantile"):
            raise UsageError("This fit is always exact, so leave out " + option(name) + ".")


def _check_errors(options: Options, spec: ModelSpec) -> None:
    kind = spec.errors.kind
    if options.cluster is not None and kind not in ("auto", "hc1", "hc3"):
        raise UsageError(
            option("cluster")
            + " takes "
            + option("se", "hc1")
            + " or, for the jackknife, hc3. Leave out "
            + option("se", kind)
            + "."
        )
    if options.lags is not None and kind != "hac":
        raise UsageError(option("lags") + " is for " + option("se", "hac") + ".")
    if spec.split.leave_one_out and spec.roles.groups is not None:
        raise UsageError(
            option("cv", "loo")
            + " cannot keep "
            + option("groups")
            + " whole. Give "
            + option("cv")
            + " a number of folds."
        )
