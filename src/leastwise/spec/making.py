"""Turns options into a specification, and refuses those that do not go together."""

from collections.abc import Sequence
from dataclasses import replace

from leastwise import limits
from leastwise.checks import check_number
from leastwise.design.plan import Roles
from leastwise.errors import UsageError
from leastwise.families import FAMILIES
from leastwise.spec.model_spec import ModelSpec, PenaltySpec, RowSpec, SolverSpec, SplitSpec
from leastwise.spec.options import READING_KEYWORDS, Options, checked
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions

_DEFAULT_FOLDS = 10


def make_spec(options: Options) -> ModelSpec:
    """Check the options, before any data is read, and sort them into the parts of a model."""
    options = checked(options)
    family, degrees, penalty = FAMILIES[options.family](), _degrees(options), _penalty(options)
    spec = ModelSpec(
        reading=_reading(options),
        roles=_roles(options, family.has_classes),
        rows=RowSpec(options.missing, options.skip_bad_rows),
        degrees=degrees,
        family=family,
        positive_class=options.positive_class,
        penalty=penalty,
        solver=_solver(options),
        split=_split(options, chooses=penalty.chooses_alpha or len(degrees) > 1),
        errors=options.se,
        diagnose=options.diagnose,
    )
    _check_model(options, spec)
    _check_solver(spec)
    _check_errors(spec)
    _check_validation(spec)
    return spec


def _reading(options: Options) -> ReadOptions:
    """The reader is also told which names mark the header."""
    reading = read_options(**{name: getattr(options, name) for name in READING_KEYWORDS})
    target = options.target or (options.formula or "").partition("~")[0].strip(" `")
    return replace(reading, expected=tuple(name for name in (target, options.weights) if name))


def _roles(options: Options, binary_target: bool) -> Roles:
    return Roles(
        target=options.target,
        features=options.features,
        drop=options.drop,
        formula=options.formula,
        categorical=options.categorical,
        intercept=options.intercept,
        weights=options.weights,
        cluster=options.cluster,
        groups=options.groups,
        binary_target=binary_target,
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


def _solver(options: Options) -> SolverSpec:
    return SolverSpec(
        name=options.solver,
        learning_rate=options.learning_rate,
        max_iter=options.max_iter,
        tol=options.tol,
        batch_size=options.batch_size,
        seed=options.seed,
        needs_summary=options.se != "classical" or options.cluster is not None,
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
        ordered=options.split == "ordered",
        rule=options.rule,
        seed=options.seed,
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
    if options.positive_class is not None and not spec.family.has_classes:
        raise UsageError("--positive-class is for --family logistic.")


def _check_solver(spec: ModelSpec) -> None:
    solver, family = spec.solver, spec.family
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
    if family.quadratic and spec.penalty.l1_ratio == 0:  # solved in one step
        unused |= {"--max-iter": solver.max_iter, "--tol": solver.tol}
    for name, value in unused.items():
        if value is not None:
            raise UsageError(
                f"{name} is for the gradient solvers. Add --solver gd, momentum or adam."
            )


def _check_errors(spec: ModelSpec) -> None:
    clustered = spec.roles.cluster is not None
    if spec.penalty.present and (clustered or spec.errors != "classical"):
        raise UsageError(
            "A penalised fit has no standard errors, so --se and --cluster do not apply."
        )
    if clustered and spec.errors not in ("classical", "hc1"):
        raise UsageError(f"--cluster has its own correction, so leave out --se {spec.errors}.")


def _check_validation(spec: ModelSpec) -> None:
    if spec.roles.groups is not None and not spec.split.folds:
        raise UsageError(
            "--groups keeps groups together in cross-validation. Add --cv with a number of folds."
        )
    if not spec.split.leave_one_out:
        return
    if not spec.family.quadratic or spec.penalty.l1_ratio > 0:
        raise UsageError(
            "--cv loo has a closed form for least squares and ridge only. Use --cv 10."
        )
    if spec.rows.missing == "impute":
        raise UsageError("--cv loo cannot learn the imputation anew for each row. Use --cv 10.")
