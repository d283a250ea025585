"""The command `leastwise fit`."""

import os
from dataclasses import replace

from leastwise.cli.common import (
    Given,
    check_model_name,
    check_report_name,
    outputs,
    say_fit,
    take_report,
)
from leastwise.cli.progress import progress
from leastwise.design.spec.making import make_spec
from leastwise.design.spec.options import Options
from leastwise.errors import UsageError
from leastwise.model.file import to_bytes
from leastwise.passes.execution.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.automatic import fit_any
from leastwise.tables.files.file_table import FileTable

_DIAGNOSED_ROWS = 100_000  # up to this many rows, diagnostics run without being asked for


def run(given: Given) -> None:
    """The command that fits a model, writes the outputs asked for, and prints the result."""
    files = given.pop("files")
    as_json = given.pop("json", False)
    paths = [given.pop("output", None), take_report(given)]
    if paths[1] is not None:
        given["diagnose"] = True
    options = Options(**given)
    spec = make_spec(options)
    if "diagnose" not in given:
        spec = replace(spec, diagnosed_rows=_DIAGNOSED_ROWS)
    with outputs(paths, files) as (model, page):
        check_report_name(paths[1])
        _check_names(files, paths[0], options.target or options.formula)
        with (
            progress() as monitor,
            running(options.threads, options.scheduler, monitor) as runner,
            FileTable(files, spec.reading) as whole,
        ):
            table = rows_where(whole, options.where, options.numeric)
            outcome = fit_any(table, spec, runner)
            fit, points = outcome.fit, outcome.points
            if page is not None:
                from leastwise.pipeline.story import of_training
                from leastwise.present.report import report

                page.write(report(of_training(fit, points, table, runner)).encode())
        if model is not None:
            model.write(to_bytes(fit))
    say_fit(fit, as_json)


def _check_names(files: list[str], output: str | None, target: str | None) -> None:
    """A check of the model's path, and that the last file is not a target that lacks its -y."""
    check_model_name(output)
    last = files[-1]
    if len(files) > 1 and not target and last.isidentifier() and not os.path.exists(last):
        raise UsageError(f"There is no file {last}. If it is the target, write -y {last}.")
