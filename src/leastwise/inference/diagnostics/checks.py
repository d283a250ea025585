"""The checks of a model's residuals. The model's family names those that apply."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.expression import Variable
from leastwise.errors import DataError
from leastwise.fitting.estimate import Estimate
from leastwise.inference.diagnostics.auxiliary import Auxiliary, auxiliary_regressions
from leastwise.inference.diagnostics.order import (
    Season,
    durbin_watson_p,
    is_sorted_by_target,
    seasonal_tests,
)
from leastwise.inference.diagnostics.residuals import Hat, Points, Residuals, TargetValues, examine
from leastwise.inference.diagnostics.shared_slopes import SharedSlopes
from leastwise.inference.results.record import Diagnostics, Figures, InfluentialRow
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.distributions import chi_square_tail
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_ROWS_SHOWN = 5
_TWIN_ROWS = 500
_LEAST_TWIN_VALUES = 20
_TWIN_CORRELATION = 0.99995


@dataclass(frozen=True)
class Checked:
    """The diagnostics for the record, with the detail that findings and plots need."""

    diagnostics: Diagnostics
    auxiliary: Auxiliary | None  # None for a model with about as many terms as rows, or more
    points: Points
    rows: int
    target: TargetValues
    mean_square: float  # of the residuals, in units of the variance that the model expects
    # The part of the correlation between neighbours that lies across clusters, where it is beyond
    # chance. None if the rows' clusters were not read.
    unclustered: float | None
    seasons: dict[Season, Figures]
    sorted_by_target: bool
    logged_twin: str | None  # a predictor that is the target's log, or whose log is the target
    errors_move: float  # the largest share by which a slope's robust error differs from classical
    influential: Points  # the most influential rows, which `with_influential_rows` locates
    slopes: SharedSlopes | None = None  # for equations that share theirs


def check_residuals(
    design: Design,
    estimate: Estimate,
    rows: Dataset,
    *,
    training_rows: int,
    precise: bool,
    has_leverage: bool,
    smoothing: Array | None = None,
    clusters: tuple[str, ...] = (),
    seed: int = 0,
) -> Checked:
    """The diagnostics of a model on any rows that have the target, in two passes.

    A penalised, mixed or imputed fit has no leverage. One with splines has, at its `smoothing`.
    """
    if (first := rows.first()) is None:
        raise DataError(f"{rows.table.name} has no row that the model can score.")
    auxiliary = hat = None
    if len(design.names) <= min(limits.SUMMARY_TERMS.most, training_rows - 3):
        auxiliary = auxiliary_regressions(design, estimate, rows, first, precise, smoothing)
        hat = auxiliary.hat if has_leverage else None
    task = partial(examine, design, estimate, hat, clusters, seed)
    residuals = rows.reduce(task, Residuals.merge, "Checking rows")
    tests = {"jarque_bera": _shape(residuals)}
    if "durbin_watson" in estimate.family.checks:
        tests["durbin_watson"] = _order(design, estimate, hat, rows, residuals)
    inflation = {}
    if auxiliary is not None:
        tests |= {"breusch_pagan": auxiliary.breusch_pagan, "reset": auxiliary.reset}
        inflation = dict(zip(design.names, auxiliary.inflation, strict=True))
    diagnostics = Diagnostics(
        mae=finite(residuals.absolute / residuals.weight),
        tests={name: tests[name] for name in estimate.family.checks if name in tests},
        vif={name: finite(value or None) for name, value in inflation.items()},
        influential=[],
    )
    count, _, squares = residuals.powers[:3].tolist()
    products, spread = residuals.across
    unclustered = float(products / squares) if products**2 > 6 * spread else 0.0
    return Checked(
        diagnostics,
        auxiliary,
        residuals.points,
        int(count),
        residuals.target,
        mean_square=squares / count,
        unclustered=unclustered if clusters else None,
        seasons=seasonal_tests(design, estimate, rows),
        sorted_by_target=is_sorted_by_target(design, first, np.ones(first.block.size - 1, bool)),
        logged_twin=_logged_twin(design, first),
        errors_move=_errors_move(residuals),
        influential=residuals.points[:0] if hat is None else most_influential(residuals.points),
    )


def _logged_twin(design: Design, batch: Batch) -> str | None:
    """A predictor that is the target's log, or whose log is the target; None if there is none.

    It is judged on one batch. A model of one or two predictors is not judged, since such a curve
    may be just what the user seeks.
    """
    y = batch.y[:_TWIN_ROWS]
    is_column = isinstance(design.target.expression, Variable)
    if not is_column or len(design.inputs) < 3 or len(np.unique(y)) < _LEAST_TWIN_VALUES:
        return None
    for name in design.numeric_inputs[:_TWIN_ROWS]:
        x = batch.block.numbers(name)[:_TWIN_ROWS]
        for plain, logged in ((x, y), (y, x)):
            if logged.min() > 0 and np.corrcoef(plain, np.log(logged))[0, 1] > _TWIN_CORRELATION:
                return name
    return None


def _errors_move(residuals: Residuals) -> float:
    """The largest share by which a slope's HC2 standard error differs from its classical one."""
    classical, robust = residuals.variances[:, residuals.variances[0] > 0]
    return float(np.abs(np.sqrt(robust / classical) - 1).max(initial=0.0))


def _order(
    design: Design, estimate: Estimate, hat: Hat | None, rows: Dataset, residuals: Residuals
) -> Figures:
    """The Durbin-Watson test, whose `effect` is the correlation of neighbouring residuals."""
    statistic = float(residuals.steps / residuals.powers[2])
    correlation = 1 - statistic / 2
    p_value = math.nan
    # Taking out a level's mean makes its residuals correlate negatively all by itself.
    if correlation > 0 or (not design.groupings and correlation <= 0):
        p_value = durbin_watson_p(statistic, int(residuals.powers[0]), estimate, hat, rows)
    return {
        "statistic": finite(statistic),
        "p_value": finite(p_value),
        "effect": finite(correlation),
    }


def _shape(residuals: Residuals) -> Figures:
    """The Jarque-Bera test, with the skewness and the excess kurtosis of the residuals."""
    count = residuals.powers[0]
    _, mean, second, third, fourth = residuals.powers / count
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    jarque_bera = count / 6 * (skewness**2 + kurtosis**2 / 4)
    return {
        "statistic": finite(jarque_bera),
        "p_value": finite(chi_square_tail(jarque_bera, 2)),
        "skewness": finite(skewness),
        "excess_kurtosis": finite(kurtosis),
    }


def most_influential(points: Points) -> Points:
    """The few rows with the largest Cook's distance. A row that comes twice keeps its larger."""
    ranked = points[np.argsort(-points["cook"], kind="stable")]
    firsts = np.unique(ranked[["part", "row"]], return_index=True)[1]
    return ranked[np.sort(firsts)[:_ROWS_SHOWN]]


def with_influential_rows(checked: Checked, rows: Dataset) -> Checked:
    """The checks with the place of each influential row, for which a file is read again."""
    found = []
    for point in checked.influential:
        place = rows.locate(int(point["part"]), int(point["row"]))
        row = InfluentialRow(
            source=place.source,
            unit=place.unit,
            number=place.number,
            cooks_distance=finite(point["cook"]),
            leverage=finite(point["leverage"]),
            residual=finite(point["residual"]),
        )
        found.append(row)
    return replace(checked, diagnostics=structs.replace(checked.diagnostics, influential=found))
