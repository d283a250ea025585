"""The command `leastwise predict`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

from leastwise.cli import forecast, what_if
from leastwise.cli.common import Given, check_apart, outputs, read_models, take_reading, tell
from leastwise.cli.progress import progress
from leastwise.design.expression import columns_in
from leastwise.design.spec.options import Options, checked
from leastwise.errors import DataError, UsageError, quoted
from leastwise.inference.questions.classes import checked_threshold
from leastwise.inference.results.errors import is_transformed
from leastwise.inference.results.intervals import Interval
from leastwise.inference.results.prediction import Prediction, Scored
from leastwise.model.new_rows import reading_for, scorers_for, with_classes
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.present.scored import columns
from leastwise.present.scored.notes import Tally, notes_of
from leastwise.present.summary.quality import own_name
from leastwise.present.table_files import SEPARATORS, format_of
from leastwise.present.text import safe
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.table import Block, Table


def run(given: Given) -> int:
    """The command that scores a file block by block. It returns the exit status."""
    files = given.get("files", [])
    path = given.get("output")
    path = None if path == "-" else path
    if len(files) > 1:
        raise UsageError("predict takes one file or folder. To name the output, put -o before it.")
    check_apart([path], [*files, given["model"]])
    written = format_of(path, "predict", "-o")
    if "set" in given:
        return what_if.run(given)
    if "interval_kind" in given and "interval" not in given:
        raise UsageError("--interval-kind needs --interval, such as --interval 0.95.")
    if "json" in given:
        raise UsageError("--json is for the one case of --set. The rows of a file go to a table.")
    if not files and "ahead" not in given:
        raise UsageError(
            "Give predict a file of rows to score, --set COL=VALUE for one case or, for a "
            "forecast, --ahead N."
        )
    saved = read_models(given)
    if "ahead" in given:
        return forecast.run(saved, given, path, written)
    interval = None
    if "interval" in given:
        interval = Interval(given["interval"], given.get("interval_kind", "prediction"))
    scorers = scorers_for(saved, interval, given.get("within_range", False), "why" in given)
    fits = [each.fit for each in scorers]
    fit = with_classes(fits)
    threshold = checked_threshold(fit, given.get("threshold"))
    reading = replace(reading_for(fit, take_reading(given)), verbatim=True)
    separator = SEPARATORS.get(written)
    threads = checked(Options(threads=given.get("threads"))).threads
    tallies = [Tally(each, interval) for each in fits]

    def finish(block: Block, scored: list[Scored]) -> tuple[Any, list[Scored]]:
        if several_files:
            block = columns.in_order(block, table.names)
        if separator is None:
            return columns.as_table(fits, block, scored, threshold), scored
        return columns.as_text(fits, block, scored, separator, threshold), scored

    def counting(results: Iterator[tuple[Any, list[Scored]]]) -> Iterator[Any]:
        for piece, scored in results:
            for tally, each in zip(tallies, scored, strict=True):
                tally.add(each)
            yield piece

    with (
        outputs([path], [*files, given["model"]]) as (output,),
        progress(path is not None or not sys.stdout.isatty()) as monitor,
        running(threads, monitor=monitor) as runner,
        FileTable(files, reading) as table,
    ):
        several_files = len(table.sections()) > 1
        added = columns.added_names(fits, bool(interval), "why" in given)
        names = [*table.names, *added]
        _refuse_our_names(table, added)
        job = Prediction(scorers, table, stop_at_ragged_rows=not given.get("skip_bad_rows"))
        pieces = counting(job.run(runner, finish))
        if separator is None:
            assert output is not None
            _write_typed(written, pieces, table, names, runner, output)
        else:
            header = separator.join(columns.csv_cell(name, separator) for name in names)
            _write_text(header, pieces, output)
            _tell_decimal_commas(table)
    if is_transformed(fit) and own_name(fit) not in columns_in(fit.design.target.expression):
        tell(f"The predictions are of {own_name(fit)}, not of {fit.result.target}.")
    if "threshold" in given and any(each.topic == "positive_class" for each in fit.result.choices):
        tell(
            f"--threshold is on the chance of {fit.result.positive_class}. For that of the other "
            "class, fit with --positive-class."
        )
    for note in notes_of(tallies):
        tell(note)
    return int(any(each.unscored for each in tallies) and given.get("strict", False))


def _refuse_our_names(table: Table, added: list[str]) -> None:
    """A check that the input has no column with a name that predict uses for its output."""
    for name in table.names:
        if name in columns.RESERVED or name in added:
            raise DataError(
                f"{table.name} already has a column {quoted(name)}, which predict does not "
                "overwrite. Rename or remove it."
            )


def _write_text(header: str, pieces: Iterator[memoryview], output: BinaryIO | None) -> None:
    on_screen = output is None and sys.stdout.isatty()

    def write(data: bytes | memoryview) -> None:
        shown = safe(bytes(data).decode(), keep="\n").encode() if on_screen else data
        (output or sys.stdout.buffer).write(shown)

    first = next(pieces, b"")  # so that a file that cannot be scored at all prints nothing
    write(header.encode())
    write(first)
    for piece in pieces:
        write(piece)
    write(b"\n")


def _write_typed(
    written: str,
    tables: Iterator[Any],
    source: Table,
    names: list[str],
    runner: Runner,
    output: BinaryIO,
) -> None:
    """A step that writes the scored rows as a workbook or Parquet, importing only that writer."""
    if written == "xlsx":
        from leastwise.present.scored.workbook import check_fits_a_sheet, write_workbook

        check_fits_a_sheet(source, names, runner)
        write_workbook(tables, source, names, output)
    else:
        from leastwise.present.scored.parquet import write_parquet

        write_parquet(tables, source, output)


def _tell_decimal_commas(table: Table) -> None:
    for name in table.names:
        with suppress(DataError):
            if table.info(name).has_decimal_commas:
                return tell(
                    "The input has decimal commas, and the predictions have points. In a "
                    "spreadsheet, an -o that ends in .xlsx opens cleanly."
                )
    return None
