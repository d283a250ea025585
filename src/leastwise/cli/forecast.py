"""The command `leastwise predict --ahead`."""

import io
import sys
from contextlib import ExitStack

from leastwise.checks import flag
from leastwise.cli.common import Given, outputs, rows_for, say, tell
from leastwise.errors import UsageError
from leastwise.inference.results.record import Fit
from leastwise.model.forecasting import forecasts, stand_in
from leastwise.pipeline.many.result import Many
from leastwise.present.questions.forecasts import of_another_quantity
from leastwise.present.table_files import write_table
from leastwise.present.text import safe

_NOT_FOR_FORECASTS = ("interval_kind", "within_range", "threshold", "skip_bad_rows", "why")


def run(saved: Fit | Many, given: Given, path: str | None, written: str) -> int:
    """The command that writes the forecasts of the next periods. It returns the exit status."""
    for name in _NOT_FOR_FORECASTS:
        if name in given:
            raise UsageError(
                f"{flag(name)} is for the rows of a file, so leave it out with --ahead."
            )
    files = given.get("files", [])
    fit = stand_in(saved)
    with outputs([path], [*files, given["model"]]) as (output,), ExitStack() as stack:
        rows = stack.enter_context(rows_for(fit, given)) if files else None
        table, notes = forecasts(saved, given["ahead"], given.get("interval", 0.9), rows)
        printed = io.BytesIO()
        write_table([table], len(table["prediction"]), written, output or printed, "forecast")
    if output is None and sys.stdout.isatty():
        say(safe(printed.getvalue().decode().rstrip("\n"), keep="\n"))
    elif output is None:
        sys.stdout.buffer.write(printed.getvalue())
    for note in filter(None, [of_another_quantity(fit) if fit.series else None, *notes]):
        tell(note)
    return int(given.get("strict", False) and any(each != each for each in table["prediction"]))
