"""The results of analyses of variance and of adjusted means, as the records that --json prints."""

from typing import Literal

from msgspec import UNSET, UnsetType

from leastwise.records import Record

Optional = float | UnsetType | None  # absent where it does not apply, and None where undefined


class TermTest(Record, frozen=True):
    """The test of one term. A term that cannot be tested has no `statistic`."""

    name: str
    df: int
    statistic: float | None = None
    p_value: float | None = None
    df_denominator: float | None = None
    chi_square: Optional = UNSET  # beside an F from Wald's statistic, that statistic itself
    sum_sq: Optional = UNSET
    partial_eta_sq: Optional = UNSET


class Anova(Record, frozen=True):
    """The tests of a model's terms, or the one test of all that a larger model adds."""

    type: int | None  # 2 or 3; None for two models
    method: Literal["wald", "sums of squares", "likelihood ratio"]
    distribution: Literal["F", "chi-square"]
    terms: list[TermTest]
    notes: list[str]
    residual_sum_sq: Optional = UNSET
    residual_df: int | UnsetType | None = UNSET


class Mean(Record, frozen=True):
    """An adjusted mean, on the scale of the linear predictor."""

    name: str
    mean: float | None
    stderr: float | None
    df: float | None
    ci_low: float | None
    ci_high: float | None
    within: str | UnsetType = UNSET
    # The same with any link, and any transform of the target, undone.
    response: Optional = UNSET
    response_low: Optional = UNSET
    response_high: Optional = UNSET


class Difference(Record, frozen=True):
    """One adjusted mean less another. Its p-value and its interval are Tukey's."""

    name: str
    difference: float | None
    stderr: float | None
    df: float | None
    p_value: float | None
    ci_low: float | None
    ci_high: float | None
    within: str | UnsetType = UNSET
    # exp(difference), where that is a ratio of odds or of means.
    ratio: Optional = UNSET
    ratio_low: Optional = UNSET
    ratio_high: Optional = UNSET


class Means(Record, frozen=True):
    """The adjusted means of a column's levels, within each level of any other."""

    column: str
    within: str | None
    means: list[Mean]
    pairs: list[Difference]
    held: dict[str, float]  # the numbers that are at their means
    averaged: list[str]  # the columns whose levels weigh equally
    interacts: list[str]  # those of them that interact with the column
