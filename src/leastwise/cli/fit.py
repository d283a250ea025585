"""The command `leastwise fit`."""

import os
from dataclasses import replace
from typing import BinaryIO

from leastwise.cli.common import (
    Given,
    check_model_name,
    check_report_name,
    outputs,
    say_fit,
    take_report,
)
from leastwise.cli.diverged import showing_divergence
from leastwise.cli.progress import progress
from leastwise.design.spec.making import also_reading, make_spec
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.design.spec.options import Options
from leastwise.errors import UsageError
from leastwise.inference.results.record import Fit
from leastwise.model.file import to_bytes
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.entry import fit_any
from leastwise.pipeline.many.planning import Each
from leastwise.pipeline.many.result import Many
from leastwise.present.summary.what_matters import with_what_matters
from leastwise.present.table_files import format_of, write_table
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.table import Table

_DIAGNOSED_ROWS = 100_000  # up to this many rows, diagnostics run without being asked for


def run(given: Given) -> None:
    """The command that fits one model or many, writes the outputs, and prints the result."""
    files = given.pop("files")
    as_json = given.pop("json", False)
    in_full = given.pop("all", False)
    paths = [given.pop("output", None), take_report(given), given.pop("table", None)]
    written = format_of(paths[2], "fit", "--table")
    by = given.pop("by", None)
    window = given.pop("window", None)
    if window is not None and paths[0] is not None:
        raise UsageError("Windows cannot be saved as a model. To keep their figures, use --table.")
    options = Options(**given)
    spec = make_spec(options)
    if by is not None:
        spec = also_reading(spec, [by])
    if "diagnose" not in given:
        spec = replace(spec, diagnosed_rows=_DIAGNOSED_ROWS)
    with (
        showing_divergence(spec.steps, paths[1], quiet=as_json),
        outputs(paths, files) as (model, page, figures),
    ):
        check_report_name(paths[1])
        _check_names(files, paths[0], options.target or options.formula)
        with (
            progress() as monitor,
            running(options.threads, options.scheduler, monitor) as runner,
            FileTable(files, spec.reading) as whole,
        ):
            table = rows_where(whole, options.where, options.numeric)
            each = Each.of(table, by, window, options.target, options.formula)
            found: Fit | Many
            if each.is_many:
                found = _fit_many(table, spec, each, runner, page)
            else:
                keeps_sample = paths[0] is not None or not as_json
                found = fit_one(table, replace(spec, keeps_sample=keeps_sample), runner, page)
        if model is not None:
            model.write(to_bytes(found))
        if figures is not None:
            _write_figures(found, written, figures)
    say_fit(found, as_json, in_full)


def fit_one(table: Table, spec: ModelSpec, runner: Runner, page: BinaryIO | None) -> Fit:
    """The fit of one model, whose report is written to any `page`."""
    outcome = fit_any(table, replace(spec, diagnose=spec.diagnose or page is not None), runner)
    if page is not None:
        from leastwise.pipeline.story import of_training
        from leastwise.present.report import report

        page.write(report(of_training(outcome.fit, outcome.points, table, runner)).encode())
    return with_what_matters(outcome)


def _fit_many(
    table: Table, spec: ModelSpec, each: Each, runner: Runner, page: BinaryIO | None
) -> Many:
    from leastwise.pipeline.many.fit import fit_many

    many = fit_many(table, spec, each, runner)
    if page is not None:
        from leastwise.present.many.report import report_of_many

        page.write(report_of_many(many, str).encode())
    return many


def _write_figures(found: Fit | Many, written: str, output: BinaryIO) -> None:
    if isinstance(found, Many):
        from leastwise.present.many.table import table_pieces, table_rows

        write_table(table_pieces(found), table_rows(found), written, output, "coefficients")
        return
    names = [term.name for term in found.result.terms]
    write_table(
        [{"name": names, **found.coefficient_table}], len(names), written, output, "coefficients"
    )


def _check_names(files: list[str], output: str | None, target: str | None) -> None:
    """A check of the model's path, and that the last file is not a target that lacks its -y."""
    check_model_name(output)
    last = files[-1]
    if len(files) > 1 and not target and last.isidentifier() and not os.path.exists(last):
        raise UsageError(f"There is no file {last}. If it is the target, write -y {last}.")
