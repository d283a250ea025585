"""The results of tests, explanations and evaluations, as the records that --json prints."""

from typing import Literal

from msgspec import UNSET, UnsetType

from leastwise.inference.results.record import Figures, Finding
from leastwise.records import Record


class Test(Record, frozen=True):
    """One joint test. With a single restriction, `estimate` is its left side less its right."""

    hypotheses: list[str]
    terms: list[str]  # the coefficients that the restrictions are about
    method: str  # "wald"; "delta" for arithmetic that is not linear; or Firth's "profile"
    distribution: str  # "F" or "chi-square"
    statistic: float
    df: int
    df_denominator: float | None
    p_value: float
    estimate: float | UnsetType = UNSET
    stderr: float | UnsetType = UNSET
    ci_low: float | UnsetType = UNSET
    ci_high: float | UnsetType = UNSET
    caution: str | UnsetType = UNSET  # where the delta method is not to be trusted


class Effect(Record, frozen=True):
    """A slope, or a difference from the reference level or from 0, averaged over rows."""

    name: str
    effect: float | None
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    change: float | None = None  # of a slope: the average change when the column's step is added


class Claim(Record, frozen=True):
    """An amount that a sentence states: one average prediction less another.

    | `kind` | The first average | The second |
    | step   | with the column's step added | with the rows as they are |
    | pair   | with the column set to `high` | with it set to `low` |
    | gap    | with the column empty | with the rows as they are |
    | as-is  | of the rows that have the level `high` | of those that have `low` |
    """

    kind: Literal["step", "pair", "gap", "as-is"]
    column: str  # the table's own, or one derived from it, such as month(date)
    amount: float
    ci_low: float | None
    ci_high: float | None
    share: float  # the weighted share of the rows that have both predictions
    of_class: str | None = None  # of several classes, the one whose chance moves most
    high: str | None = None
    low: str | None = None
    compared: int | None = None  # the number of levels that were ranked, if others could not be
    # Of a step that raises some predictions and lowers others: the shares of the rows, in a sample.
    rises_and_falls: tuple[float, float] | None = None


class Driver(Record, frozen=True):
    """The part that one of the table's columns plays in the model: importance, test and effects."""

    name: str
    importance: float
    p_value: float | None
    effects: list[Effect]
    step: float | None  # for a number, a round change of a size that the rows have
    change: float | None  # the average change in the prediction when `step` is added
    claims: list[Claim]
    repeats: list[str]  # the columns that share its importance and its test
    confounded: list[str]  # the numbers in which its levels hardly overlap


class Explanation(Record, frozen=True):
    """The drivers of the target, the most important first."""

    rows: int
    skipped: dict[str, int]
    weights: str | None  # the column of weights or trials that the averages are under
    columns: list[Driver]


class CalibrationBin(Record, frozen=True):
    """Rows of about the same predicted probability."""

    rows: int
    predicted: float
    observed: float


class Threshold(Record, frozen=True):
    """The result of flagging every row whose probability is at least `threshold`."""

    threshold: float
    flagged: float  # their share of all rows
    precision: float
    recall: float | None


class Evaluation(Record, frozen=True):
    """The errors on labelled rows, in the target's own units."""

    rows: int
    skipped: dict[str, int]
    metrics: Figures
    baseline: Figures | None
    training: Figures | None
    findings: list[Finding]
    threshold: float | UnsetType = UNSET
    confusion: dict[str, dict[str, float]] | UnsetType = UNSET  # by actual, then predicted class
    calibration: list[CalibrationBin] | UnsetType = UNSET
    thresholds: list[Threshold] | UnsetType = UNSET
