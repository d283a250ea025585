"""The command `leastwise predict`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

from leastwise.cli.common import Given, check_apart, outputs, read_model, take_reading
from leastwise.cli.progress import progress
from leastwise.design.expression import columns_in
from leastwise.design.spec.options import Options, checked
from leastwise.errors import DataError, UsageError, quoted
from leastwise.inference.questions.classes import checked_threshold
from leastwise.inference.results.errors import is_transformed
from leastwise.inference.results.intervals import Interval, check_interval
from leastwise.inference.results.prediction import Prediction, Scored
from leastwise.model.new_rows import reading_for
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.present.quality import own_name
from leastwise.present.scored import columns
from leastwise.present.scored.notes import Tally
from leastwise.present.text import paragraph, safe
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.table import Block, Table

_FORMATS = {".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}
_OTHER_FORMATS = re.compile(
    r"\.(json|jsonl|ndjson|xml|html?|pdf|docx?|xls|xls[bm]|ods|numbers|gz|bz2|xz|zst|zip|7z|tar|"
    r"feather|arrow|orc|avro|dta|z?sav|sas7bdat|xpt|rds|rda|rdata|db|sqlite3?|duckdb|sql|"
    r"pkl|pickle|np[yz]|h5|hdf5|mat|png)"
)


def run(given: Given) -> int:
    """The command that scores a file block by block. It returns the exit status."""
    files = given["files"]
    path = given.get("output")
    path = None if path == "-" else path
    if len(files) > 1:
        raise UsageError("predict takes one file or folder. To name the output, put -o before it.")
    check_apart([path], [*files, given["model"]])
    written = _format_of(path)
    if "interval_kind" in given and "interval" not in given:
        raise UsageError("--interval-kind needs --interval, such as --interval 0.95.")
    fit = read_model(given)
    interval = None
    if "interval" in given:
        interval = Interval(given["interval"], given.get("interval_kind", "prediction"))
        check_interval(fit, interval)
    threshold = checked_threshold(fit, given.get("threshold"))
    reading = replace(reading_for(fit, take_reading(given)), verbatim=True)
    separator = {"csv": ",", "tsv": "\t"}.get(written)
    threads = checked(Options(threads=given.get("threads"))).threads
    tally = Tally(fit, interval)

    def finish(block: Block, scored: Scored) -> tuple[Any, Scored]:
        if several_files:
            block = columns.in_order(block, table.names)
        if separator is None:
            return columns.as_table(fit, block, scored, threshold), scored
        return columns.as_text(fit, block, scored, separator, threshold), scored

    def counting(results: Iterator[tuple[Any, Scored]]) -> Iterator[Any]:
        for piece, scored in results:
            tally.add(scored)
            yield piece

    with (
        outputs([path], [*files, given["model"]]) as (output,),
        progress(path is not None or not sys.stdout.isatty()) as monitor,
        running(threads, monitor=monitor) as runner,
        FileTable(files, reading) as table,
    ):
        several_files = len(table.sections()) > 1
        added = columns.added_names(fit, bool(interval))
        names = [*table.names, *added]
        _refuse_our_names(table, added)
        job = Prediction(
            fit,
            table,
            interval,
            outside="withhold" if given.get("within_range") else "count",
            stop_at_ragged_rows=not given.get("skip_bad_rows"),
        )
        pieces = counting(job.run(runner, finish))
        if separator is None:
            assert output is not None
            _write_typed(written, pieces, table, names, runner, output)
        else:
            header = separator.join(columns.csv_cell(name, separator) for name in names)
            _write_text(header, pieces, output)
            _tell_decimal_commas(table)
    if is_transformed(fit) and own_name(fit) not in columns_in(fit.design.target.expression):
        _tell(f"The predictions are of {own_name(fit)}, not of {fit.result.target}.")
    if "threshold" in given and any(each.topic == "positive_class" for each in fit.result.choices):
        _tell(
            f"--threshold is on the chance of {fit.result.positive_class}. For that of the other "
            "class, fit with --positive-class."
        )
    for note in tally.notes():
        _tell(note)
    return int(bool(tally.unscored) and given.get("strict", False))


def _format_of(path: str | None) -> str:
    """The output format that a path's ending names. An ending of no known format gives CSV."""
    ending = os.path.splitext(path or "")[1].lower()
    if _OTHER_FORMATS.fullmatch(ending):
        raise UsageError(
            f"predict does not write {ending} files. End -o in .csv, .tsv, .xlsx or .parquet."
        )
    return _FORMATS.get(ending, "csv")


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
                return _tell(
                    "The input has decimal commas, and the predictions have points. In a "
                    "spreadsheet, an -o that ends in .xlsx opens cleanly."
                )
    return None


def _tell(message: str) -> None:
    print("\n".join(paragraph(message)), file=sys.stderr)
