"""The residuals of given rows: each row's target, less the model's mean for it."""

from dataclasses import dataclass

import numpy as np

from leastwise.design.encode import target_values
from leastwise.design.expression import columns_in
from leastwise.inference.results.errors import is_on_own_scale, own_target
from leastwise.inference.results.prediction import Scored, Scorer
from leastwise.tables.table import Block, Form


@dataclass(frozen=True)
class ResidualScorer(Scorer):
    """A scorer whose values are residuals; NaN for a row with no prediction or no target."""

    @property
    def further_columns(self) -> dict[str, Form]:
        target = self.fit.design.target
        return dict.fromkeys(columns_in(target.expression), target.form)

    def scored(self, block: Block) -> Scored:
        fit = self.fit
        found = super().scored(block)
        if is_on_own_scale(fit):
            y = own_target(fit, block)
            mean = found.values[0]
        else:
            y = target_values(fit.design, block)
            mean = fit.family.link.mean(found.eta)
        residuals = fit.family.outcomes(y) - mean
        residuals[~(found.predicted & np.isfinite(y))] = np.nan
        return found._replace(values=[residuals])
