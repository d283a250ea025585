"""The answers, as plain data. Each is what its command prints with --json."""

from msgspec import UNSET, UnsetType

from leastwise.records import Record
from leastwise.results.record import Figures, Finding


class Test(Record, frozen=True):
    """One joint test. The estimate is that of a single restriction's left less its right."""

    hypotheses: list[str]
    terms: list[str]  # the coefficients that the restrictions are about
    method: str  # "wald", or "profile" for the penalised likelihood ratio of a Firth fit
    distribution: str  # "F" or "chi-square"
    statistic: float
    df: int
    df_denominator: int | None
    p_value: float
    estimate: float | UnsetType = UNSET
    stderr: float | UnsetType = UNSET
    ci_low: float | UnsetType = UNSET
    ci_high: float | UnsetType = UNSET


class Effect(Record, frozen=True):
    """A slope, or a level's difference from the reference, averaged over rows."""

    name: str
    effect: float | None
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


class Driver(Record, frozen=True):
    """All that one of the table's columns does in the model."""

    name: str
    importance: float
    p_value: float | None
    effects: list[Effect]
    step: float | None  # for a number, a round change of a size that the rows have


class Explanation(Record, frozen=True):
    """The columns, the most important first."""

    rows: int
    skipped: dict[str, int]
    columns: list[Driver]


class CalibrationBin(Record, frozen=True):
    """Rows of about the same predicted probability."""

    rows: int
    predicted: float
    observed: float


class Threshold(Record, frozen=True):
    """What it would mean to flag the rows from this probability up."""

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
