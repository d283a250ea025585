"""Runs the checks of a model's residuals that its family names."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.design.design import Design
from leastwise.diagnostics.auxiliary import Auxiliary, auxiliary_regressions
from leastwise.diagnostics.residuals import Points, Residuals, TargetValues, examine
from leastwise.diagnostics.seasons import Season, seasonal_tests
from leastwise.errors import DataError
from leastwise.estimation.estimate import Estimate
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.distributions import chi_square_tail, two_sided_p
from leastwise.passes.dataset import Dataset
from leastwise.results.record import Diagnostics, Figures, InfluentialRow

_ROWS_SHOWN = 5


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


def check_residuals(
    design: Design,
    estimate: Estimate,
    rows: Dataset,
    *,
    training_rows: int,
    precise: bool,
    penalised: bool,
    smoothing: Array | None = None,
    clusters: tuple[str, ...] = (),
    seed: int = 0,
) -> Checked:
    """Two passes over any rows that have the target.

    A penalised fit has no leverage. A fit with splines has, at the `smoothing` that it chose.
    """
    if (first := rows.first()) is None:
        raise DataError(f"{rows.table.name} has no row that the model can score.")
    auxiliary = hat = None
    if len(design.names) <= min(limits.SUMMARY_TERMS.most, training_rows - 3):
        auxiliary = auxiliary_regressions(design, estimate, rows, first, precise, smoothing)
        hat = None if penalised else auxiliary.hat
    task = partial(examine, design, estimate, hat, clusters, seed)
    residuals = rows.reduce(task, Residuals.merge, "Checking rows")
    tests, inflation = _order_and_shape(residuals), {}
    if auxiliary is not None:
        tests |= {"breusch_pagan": auxiliary.breusch_pagan, "reset": auxiliary.reset}
        inflation = dict(zip(design.names, auxiliary.inflation, strict=True))
    diagnostics = Diagnostics(
        mae=finite(residuals.absolute / residuals.weight),
        tests={name: tests[name] for name in estimate.family.checks if name in tests},
        vif={name: finite(value or None) for name, value in inflation.items()},
        influential=[] if hat is None else _most_influential(residuals.points, rows),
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
    )


def _order_and_shape(residuals: Residuals) -> dict[str, Figures]:
    count = residuals.powers[0]
    _, mean, second, third, fourth = residuals.powers / count
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    jarque_bera = count / 6 * (skewness**2 + kurtosis**2 / 4)
    durbin_watson = residuals.steps / residuals.powers[2]
    correlation = 1 - durbin_watson / 2
    return {
        "durbin_watson": {
            "statistic": finite(durbin_watson),
            "p_value": finite(two_sided_p(correlation * math.sqrt(count), None)),
            "effect": finite(correlation),
        },
        "jarque_bera": {
            "statistic": finite(jarque_bera),
            "p_value": finite(chi_square_tail(jarque_bera, 2)),
            "skewness": finite(skewness),
            "excess_kurtosis": finite(kurtosis),
        },
    }


def _most_influential(points: Points, rows: Dataset) -> list[InfluentialRow]:
    found = []
    for point in points[np.argsort(-points["cook"], kind="stable")[:_ROWS_SHOWN]]:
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
    return found
