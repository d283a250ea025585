"""The options of a fit, checked against each other before any data is read."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.checks import check_number, flag
from leastwise.design.plan import Wishes
from leastwise.errors import UsageError, did_you_mean
from leastwise.solvers.families import FAMILIES
from leastwise.solvers.rules import RULES

DIRECT_SOLVERS = ("cholesky", "svd", "gauss-jordan")
CHOICES: dict[str, tuple[str, ...]] = {
    "missing": ("drop", "impute", "error"),
    "family": tuple(FAMILIES),
    "penalty": ("none", "ridge", "lasso", "elastic-net"),
    "rule": ("min", "1se"),
    "split": ("random", "ordered"),
    "solver": ("auto", *DIRECT_SOLVERS, *RULES),
    "se": ("classical", "hc0", "hc1", "hc2", "hc3"),
}
_DEFAULT_FOLDS = 10


@dataclass(frozen=True)
class Options:
    target: str | None = None
    features: str | Sequence[str] | None = None
    drop: str | Sequence[str] | None = None
    formula: str | None = None
    categorical: str | Sequence[str] | None = None
    degree: Any = 1
    intercept: bool = True
    weights: str | None = None
    missing: str = "drop"
    skip_bad_rows: bool = False
    family: str = "linear"
    positive_class: object = None
    penalty: str = "none"
    alpha: float | None = None
    l1_ratio: float | None = None
    standardize: bool = True
    cv: int | str | None = None
    rule: str = "min"
    groups: str | None = None
    test_size: float | None = None
    split: str = "random"
    seed: int = 0
    solver: str = "auto"
    learning_rate: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    batch_size: int | None = None
    se: str = "classical"
    cluster: str | None = None
    diagnose: bool = False
    threads: int | None = None
    scheduler: Any = None
    # For the estimators, which follow scikit-learn.
    positive: bool = False
    minimum_norm: bool = False
    continuable: bool = False  # more rows will come, and nothing is known of their condition

    @property
    def wishes(self) -> Wishes:
        columns = self.target, self.features, self.drop, self.formula, self.categorical
        roles = self.weights, self.cluster, self.groups
        return Wishes(*columns, self.intercept, *roles, FAMILIES[self.family].binary)

    @property
    def degrees(self) -> list[int]:
        given = self.degree if isinstance(self.degree, Sequence) else [self.degree]
        return sorted(set(given))

    @property
    def penalised(self) -> bool:
        return self.penalty != "none"

    @property
    def chooses_alpha(self) -> bool:
        return self.penalised and self.alpha is None

    @property
    def l1_share(self) -> float:
        mixed = 0.5 if self.l1_ratio is None else self.l1_ratio
        return {"lasso": 1.0, "elastic-net": mixed}.get(self.penalty, 0.0)

    @property
    def folds(self) -> int:
        """How many folds the rows are dealt into; leave-one-out needs none."""
        if self.cv is None:
            return _DEFAULT_FOLDS * (self.chooses_alpha or len(self.degrees) > 1)
        return 0 if self.cv == "loo" else int(self.cv)

    @property
    def by_gradient(self) -> bool:
        return self.solver in RULES

    @property
    def robust(self) -> bool:
        return self.se != "classical" or self.cluster is not None


def checked(options: Options) -> Options:
    options = Options(**{name: _plain(name, value) for name, value in vars(options).items()})
    if options.penalty is None:
        options = replace(options, penalty="none")
    for name, choices in CHOICES.items():
        if (value := getattr(options, name)) not in choices:
            raise UsageError(
                f"{flag(name)} must be one of {', '.join(choices)}, not {value!r}."
                + did_you_mean(str(value), choices)
            )
    _check_numbers(options)
    for refused, message in _conflicts(options):
        if refused:
            raise UsageError(message)
    return options


def _plain(name: str, value: Any) -> Any:
    """Python's own type for a value that may have come from NumPy or pandas."""
    if isinstance(getattr(Options, name), bool):
        if not isinstance(value, numbers.Integral | np.bool_ | None) or value not in (0, 1, None):
            raise UsageError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    if isinstance(value, np.floating):
        return float(str(value))  # a float32 0.2 means 0.2
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return value


def _check_numbers(options: Options) -> None:
    given = options.degree if isinstance(options.degree, Sequence) else [options.degree]
    for degree in given or [0]:
        check_number("degree", degree or 0, 1, kind="whole")
        limits.DEGREE.check(degree, f"--degree {degree}")
    if options.cv != "loo":
        check_number("cv", options.cv, 2, 10_000, kind="whole")
    check_number("alpha", options.alpha, 0)
    check_number("l1_ratio", options.l1_ratio, 0, 1)
    check_number("test_size", options.test_size or None, 0, 1, kind="open")
    check_number("learning_rate", options.learning_rate, 0, kind="open")
    check_number("tol", options.tol, 0)
    check_number("seed", -1 if options.seed is None else options.seed, 0, kind="whole")
    for name in ("max_iter", "batch_size"):
        check_number(name, getattr(options, name), 1, kind="whole")
    check_number("threads", options.threads, 1, 1024, kind="whole")


def _conflicts(o: Options) -> list[tuple[object, str]]:
    formula, linear, loo = o.formula is not None, o.family == "linear", o.cv == "loo"
    gradient_only = "is for the gradient solvers. Add --solver gd, momentum or adam."
    iterates = o.by_gradient or not linear or o.l1_share > 0
    return [
        (
            formula and (o.target is not None or o.features is not None),
            "--formula names the target and the predictors, so leave out -y and -x.",
        ),
        (formula and o.degrees != [1], "With --formula, write poly(x, d) in place of --degree."),
        (
            o.alpha is not None and not o.penalised,
            "--alpha is the size of a penalty. Add --penalty ridge, lasso or elastic-net.",
        ),
        (
            o.l1_ratio is not None and o.l1_ratio != o.l1_share,
            "--l1-ratio is for --penalty elastic-net.",
        ),
        (o.positive_class is not None and linear, "--positive-class is for --family logistic."),
        (
            o.l1_share > 0 and o.solver != "auto",
            f"--solver {o.solver} takes the ridge penalty only. Use --solver auto.",
        ),
        (o.learning_rate is not None and not o.by_gradient, f"--learning-rate {gradient_only}"),
        (o.batch_size is not None and not o.by_gradient, f"--batch-size {gradient_only}"),
        (o.max_iter is not None and not iterates, f"--max-iter {gradient_only}"),
        (o.tol is not None and not iterates, f"--tol {gradient_only}"),
        (
            o.solver == "sgd" and o.batch_size not in (None, 1),
            "--solver sgd takes one row a step. For larger batches use --solver gd --batch-size.",
        ),
        (
            o.robust and o.penalised,
            "A penalised fit has no standard errors, so --se and --cluster do not apply.",
        ),
        (
            o.cluster is not None and o.se not in ("classical", "hc1"),
            f"--cluster has its own correction, so leave out --se {o.se}.",
        ),
        (
            o.groups is not None and not o.folds,
            "--groups keeps groups together in cross-validation. Add --cv with a number of folds.",
        ),
        (
            loo and (not linear or o.l1_share > 0),
            "--cv loo has a closed form for least squares and ridge only. Use --cv 10.",
        ),
        (
            loo and o.missing == "impute",
            "--cv loo cannot learn the imputation anew for each row. Use --cv 10.",
        ),
    ]
