"""The one table of options. It gives each its default, its checks, its flag and its help."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np

from leastwise.checks import check_choice, check_number
from leastwise.design.parsing import idioms
from leastwise.errors import UsageError
from leastwise.families import FamilyName

FamilyChoice = Literal["auto", FamilyName]
MissingPolicy = Literal["auto", "drop", "impute", "mark", "error"]
PenaltyName = Literal["none", "ridge", "lasso", "elastic-net"]
RuleName = Literal["min", "1se"]
SplitName = Literal["auto", "random", "ordered"]
SolverName = Literal["auto", "cholesky", "svd", "gauss-jordan", "gd", "momentum", "adam", "sgd"]
ErrorsName = Literal["auto", "classical", "hc0", "hc1", "hc2", "hc3", "hac"]

# The findings at which a fit stops, unless --allow names them.
STOPS = ("missing-code", "repeated-rows", "second-table", "endogenous")

# The headings of --help.
COLUMNS = "columns and rows"
MODEL = "model"
TESTING = "testing"
SOLVER = "solver"
TRUST = "standard errors and checks"
READING = "reading files"
MACHINES = "machines"


class Range(NamedTuple):
    """The arguments of `check_number`."""

    low: float
    high: float = math.inf
    kind: Literal["closed", "open", "whole"] = "closed"


@dataclass(frozen=True)
class Option:
    """The facts about an option besides its name, type and default."""

    topic: str
    help: str
    metavar: str | None = None  # "A,B" marks a list, which a repeated flag adds to
    short: str | None = None
    parse: Callable[[str], Any] | None = None  # from the command line's text
    range: Range | None = None


def _option(default: Any, topic: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(topic, help, metavar, **more)})


def _number(default: Any, topic: str, help: str, metavar: str, range: Range) -> Any:
    parse = int if range.kind == "whole" else float
    return _option(default, topic, help, metavar, parse=parse, range=range)


def degrees(text: str) -> list[int]:
    """The degrees in the command line's text. argparse names this function when it complains."""
    return [int(piece) for piece in text.split(",")]


def folds(text: str) -> int | str:
    """The number of folds in the command line's text, or "loo"."""
    return "loo" if text.lower() == "loo" else int(text)


_FROM_ONE = Range(1, kind="whole")
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Options:
    """The keywords of `leastwise.fit`, which are also the flags of `leastwise fit`.

    A `Literal` type lists an option's choices. A switch that is on by default gets a --no- flag.
    """

    target: str | None = _option(
        None, COLUMNS, "the column to predict, or A,B (default: the last)", "COL", short="-y"
    )
    features: Names = _option(
        None, COLUMNS, "the predictors (default: all others)", "A,B", short="-x"
    )
    drop: Names = _option(None, COLUMNS, "predictors to leave out", "A,B")
    formula: str | None = _option(
        None, COLUMNS, "in place of -y and -x, such as 'log(y) ~ a + b:c'", "TEXT"
    )
    where: str | None = _option(
        None, COLUMNS, "use only these rows, such as 'year >= 2020 & age < 65'", "EXPR"
    )
    categorical: Names = _option(None, COLUMNS, "treat these columns as categories", "A,B")
    numeric: Names = _option(None, COLUMNS, "read these columns as plain numbers", "A,B")
    weights: str | None = _option(None, COLUMNS, "analytic weights", "COL")
    exposure: str | None = _option(None, COLUMNS, "model a rate: add log(COL) as an offset", "COL")
    trials: str | None = _option(None, COLUMNS, "the target counts successes among these", "COL")
    absorb: Names = _option(None, COLUMNS, "fixed effects, as after | in a formula", "A,B")
    missing: MissingPolicy = _option(
        "auto", COLUMNS, "gaps; auto leaves out the emptiest columns, then rows"
    )
    min_count: int | None = _number(
        None, COLUMNS, "rarer and unseen levels become (other)", "N", Range(1, kind="whole")
    )
    allow: Names = _option(None, COLUMNS, f"go on past these stops: {', '.join(STOPS)}", "A,B")

    auto: bool = _option(False, MODEL, "choose curves, shrinkage, pairs and the target's scale")
    degree: int | Sequence[int] = _option(
        1, MODEL, "powers 1..D of each number; 1,2,3 lets CV choose", "D", parse=degrees
    )
    intercept: bool = _option(True, MODEL, "fit through the origin")
    family: FamilyChoice = _option(
        "auto", MODEL, "auto is linear or, for two classes, logistic", "NAME"
    )
    power: float | None = _number(
        None, MODEL, "of the mean in Tweedie's variance (default: 1.5)", "P", Range(0, 10)
    )
    quantile: float | None = _number(
        None, MODEL, "for the quantile family (default: 0.5)", "Q", Range(0, 1, "open")
    )
    classes: str | Sequence[object] | None = _option(
        None, MODEL, "the classes of an ordinal target, lowest first", "A,B"
    )
    firth: bool = _option(False, MODEL, "Firth's logistic fit, for separation or rare events")
    ml: bool = _option(False, MODEL, "fit random effects by maximum likelihood, and not by REML")
    positive_class: object = _option(
        None, MODEL, "the class to model (default: 1, true or the last)", "V"
    )
    penalty: PenaltyName = _option("none", MODEL, "shrink the coefficients (default: none)")
    alpha: float | None = _number(
        None, MODEL, "the size of the penalty (default: chosen by CV)", "A", Range(0)
    )
    l1_ratio: float | None = _number(
        None, MODEL, "the lasso's share of an elastic net (default: 0.5)", "R", Range(0, 1)
    )
    standardize: bool = _option(True, MODEL, "penalise coefficients in their own units")
    bounds: str | Sequence[str] | None = _option(
        None, MODEL, "on coefficients: 'tv >= 0, price <= 0'; '. >= 0' for all", "TEXT"
    )
    updatable: bool = _option(
        False, MODEL, "save a summary of the rows, so that update can add more"
    )

    test_size: float | None = _number(
        None, TESTING, "the share of rows to hold out, such as 0.2", "F", Range(0, 1, "open")
    )
    split: SplitName = _option(
        "auto", TESTING, "auto keeps neighbours and groups together; ordered chains the folds"
    )
    cv: int | Literal["loo"] | None = _option(
        None, TESTING, "cross-validate in K folds, or leave one out", "K|loo", parse=folds
    )
    rule: RuleName = _option(
        "min", TESTING, "take the least CV error, or the simplest within one SE"
    )
    groups: str | None = _option(
        None, TESTING, "keep each group's rows on one side of a split", "COL"
    )
    seed: int = _number(
        0, TESTING, "for splits and shuffles (default: 0)", "N", Range(0, kind="whole")
    )

    solver: SolverName = _option("auto", SOLVER, "the method; the default, auto, is exact", "NAME")
    learning_rate: float | None = _number(
        None, SOLVER, "a constant rate (default: a safe schedule)", "R", Range(0, kind="open")
    )
    max_iter: int | None = _number(None, SOLVER, "the most iterations, or epochs", "N", _FROM_ONE)
    tol: float | None = _number(
        None, SOLVER, "stop at this relative gradient; 0 never stops early", "T", Range(0)
    )
    batch_size: int | None = _number(None, SOLVER, "rows a step (default: all)", "N", _FROM_ONE)
    scaling: bool = _option(True, SOLVER, "descend on the columns as they are, not on z-scores")
    steps: bool = _option(False, SOLVER, "show the working of a small problem")

    se: ErrorsName = _option(
        "auto", TRUST, "hc0 to hc3 allow for uneven spread, and hac for order in time"
    )
    cluster: Names = _option(
        None, TRUST, "allow for dependence within these groups; a:b joins two", "A,B"
    )
    time: str | None = _option(None, TRUST, "each row's date or period", "COL")
    unit: Names = _option(None, TRUST, "tells several series apart, for lag() and forecasts", "COL")
    lags: int | None = _number(
        None,
        TRUST,
        "periods that hac looks back (default: from the data)",
        "L",
        Range(0, kind="whole"),
    )
    diagnose: bool = _option(False, TRUST, "check the residuals (default: up to 100,000 rows)")

    separator: str | None = _option(
        None, READING, "a character, 'tab' or 'whitespace' (default: detected)", "C"
    )
    decimal: str | None = _option(
        None, READING, "the decimal mark, . or , (default: detected)", "C"
    )
    thousands: str | None = _option(
        None, READING, "the thousands separator (default: detected)", "C"
    )
    na_values: str | Sequence[object] | None = _option(
        None, READING, "cells that mean 'missing'", "A,B"
    )
    skip_rows: int | None = _option(
        None, READING, "lines above the header (default: detected)", "N", parse=int
    )
    header: bool = _option(
        True, READING, "the first row is data; columns are column1, column2, ..."
    )
    encoding: str | None = _option(
        None, READING, "such as cp1252, gbk or utf-16 (default: utf-8)", "NAME"
    )
    sheet: str | int | None = _option(
        None, READING, "a workbook's sheet, by name or by number from 1", "NAME"
    )
    date_format: str | None = _option(
        None, READING, "such as %d/%m/%Y (default: detected)", "FORMAT"
    )
    skip_bad_rows: bool = _option(False, READING, "pass over malformed rows, and count them")

    threads: int | None = _number(
        None, MACHINES, "local threads (default: all cores)", "N", Range(1, 1024, "whole")
    )
    scheduler: Any = _option(None, MACHINES, "run on a Dask cluster", "ADDRESS")


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Options)}
DEFAULTS = vars(Options())
CHOICES: dict[str, tuple[str, ...]] = {
    each.name: get_args(each.type) for each in fields(Options) if get_origin(each.type) is Literal
}
SWITCHES: dict[str, bool] = {  # with their defaults
    each.name: each.default for each in fields(Options) if isinstance(each.default, bool)
}
# The options that `tables.reading` checks, and that every reader of new rows takes too.
READING_KEYWORDS = tuple(
    name for name, option in OPTIONS.items() if option.topic == READING and name != "skip_bad_rows"
)


def checked(options: Options) -> Options:
    """The options in Python's own types, each checked by itself."""
    changed: dict[str, Any] = {}
    for name, given in vars(options).items():
        if given is DEFAULTS[name] or name in READING_KEYWORDS:
            continue
        value = "none" if name == "penalty" and given is None else _plain(name, given)
        if name == "family" and (answer := idioms.FAMILIES.get(str(value))):
            raise UsageError(answer + ".")
        if name in CHOICES:
            check_choice(name, value, CHOICES[name])
        holds_nothing_out = name == "test_size" and not value
        if (allowed := OPTIONS[name].range) is not None and not holds_nothing_out:
            check_number(name, value, allowed.low, allowed.high, kind=allowed.kind)
        if value is not given:
            changed[name] = value
    return replace(options, **changed) if changed else options


def _plain(name: str, value: Any) -> Any:
    """Python's own type for a value that may have come from NumPy or pandas."""
    if name in SWITCHES:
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
