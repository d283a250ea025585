"""The HTML report of many fits."""

import numpy as np

from leastwise._version import __version__
from leastwise.design.design import INTERCEPT
from leastwise.inference.results.record import Finding
from leastwise.pipeline.many.result import Many
from leastwise.present.html import filled
from leastwise.present.many import summary
from leastwise.present.many.keys import Keys
from leastwise.present.plots.of_many import variation_figure
from leastwise.present.report import embedded
from leastwise.present.text import rounded

_MOST_PLOTS = 12
_MOST_ROWS = 3000


def report_of_many(many: Many, spelt: summary.Spelling) -> str:
    """The page, with a plot of each coefficient, and the table. `spelt` spells options."""
    keys = Keys(many)
    grave, minor = (
        [Finding(each.code, each.columns, spelt(each.message)) for each in findings]
        for findings in summary.cautions(many, keys)
    )
    plots = []
    for term, target in sorted(many.compared(), key=lambda each: each[0] == INTERCEPT)[
        :_MOST_PLOTS
    ]:
        coef = many.of_term("coef", term, target)
        if np.isfinite(coef).any():
            low, high = int(np.nanargmin(coef)), int(np.nanargmax(coef))
            caption = (
                f"From {rounded(coef[low])} ({keys.label(low)}) to {rounded(coef[high])} "
                f"({keys.label(high)}), with a median of {rounded(float(np.nanmedian(coef)))}."
            )
            plots.append(embedded(term, variation_figure(many, keys, term, target), caption))
    table, *notes = summary.variation(many)
    heading, rows = summary.excerpt(many, keys, _MOST_ROWS)
    return filled(
        "many.html",
        title=summary.title(many),
        setting=[spelt(each) for each in (*summary.setting(many), summary.unchecked(many)) if each],
        grave=grave,
        minor=minor,
        plots=plots,
        variation=table,
        notes=notes,
        heading=heading,
        rows=rows,
        version=__version__,
    )
