"""The finding about an exposure that a formula gives as an offset without its log."""

from collections.abc import Iterator

import numpy as np

from leastwise.design.expression import Variable
from leastwise.design.parsing.tokens import in_formula
from leastwise.errors import as_argument
from leastwise.estimation.method import Fitted
from leastwise.numerics.arrays import Array
from leastwise.results.record import Finding
from leastwise.tables.cells.formats import SAMPLE_ROWS

_WIDEST_LOGS = 25  # exposures that differ by a factor of e^25 are none
_CLEARLY_BETTER = 10  # in log-likelihood, over the dispersion


def offset_findings(fitted: Fitted) -> Iterator[Finding]:
    """Under a log link, each bare column as an offset whose log suits the leading rows better."""
    design = fitted.sample.design
    names = [e.expression.name for e in design.offsets if isinstance(e.expression, Variable)]
    if not names or fitted.estimate.family.link.name != "log":
        return
    batches = fitted.sample.rows.leading(SAMPLE_ROWS)
    y = np.concatenate([batch.y for batch in batches])
    for name in names:
        values = np.concatenate([batch.block.numbers(name) for batch in batches])
        if values.min() > 0 and (np.ptp(values) > _WIDEST_LOGS or _log_is_better(y, values)):
            column = in_formula(name)
            yield Finding(
                "offset",
                [name],
                f"offset({column}) multiplies the mean by exp({column}), and {name} runs from "
                f"{values.min():.6g} to {values.max():.6g}, like an exposure and not its log. For "
                f"a rate per unit of it, write offset(log({column})), or replace the offset by "
                f"--exposure {as_argument([name])}.",
            )


def _log_is_better(y: Array, values: Array) -> bool:
    """Whether y is clearly nearer in proportion to the values than to their exponentials.

    Each is judged by the Poisson quasi-likelihood of one common rate, sum(y log(share)).
    """
    if len(y) < 3 or not y.sum() > 0:
        return False
    logged, raw = (each / each.sum() for each in (values, np.exp(values - values.max())))
    mean = y.sum() * logged
    dispersion = np.sum((y - mean) ** 2 / mean) / (len(y) - 1)
    return bool(y @ np.log(logged / raw) > _CLEARLY_BETTER * dispersion)
