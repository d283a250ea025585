"""leastwise predict"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from leastwise.cli.common import Given, outputs, take_reading
from leastwise.cli.progress import progress
from leastwise.errors import DataError, UsageError, listing, quoted
from leastwise.model import file
from leastwise.model.model import reading_for
from leastwise.passes.running import running
from leastwise.present import predictions
from leastwise.present.text import paragraph, safe
from leastwise.results.prediction import OK, Interval, Prediction, Scored, check_interval
from leastwise.spec.options import Options, checked
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.table import Block, Table

_PARQUET_GROUP_BYTES = 32 << 20


def run(given: Given) -> int:
    """Score a file as it streams by, and return the exit status."""
    files, path = given["files"], given.get("output")
    path = None if path == "-" else path
    if len(files) > 1:
        raise UsageError("predict takes one file. To name the output, put -o before it.")
    if path is not None and path.lower().endswith((".xlsx", ".xls", ".ods", ".gz")):
        raise UsageError("predict writes text or Parquet. End -o in .csv, .tsv or .parquet.")
    if files[0].lower().endswith(".json") and not given["model"].lower().endswith(".json"):
        raise UsageError("The model comes first: leastwise predict MODEL FILE.")
    if "interval_kind" in given and "interval" not in given:
        raise UsageError("--interval-kind needs --interval, such as --interval 0.95.")
    fit, interval = file.read(given["model"]), None
    if "interval" in given:
        interval = Interval(given["interval"], given.get("interval_kind", "prediction"))
        check_interval(fit, interval)
    reading = replace(reading_for(fit, take_reading(given)), verbatim=True)
    to_parquet = path is not None and path.lower().endswith((".parquet", ".pq"))
    separator = "\t" if path is not None and path.lower().endswith(".tsv") else ","
    threads = checked(Options(threads=given.get("threads"))).threads
    statuses, outside = Counter[str](), Counter[str | None]()

    def finish(block: Block, scored: Scored) -> tuple[Any, Scored]:
        if to_parquet:
            return predictions.as_table(fit, block, scored), scored
        return predictions.as_text(fit, block, scored, separator), scored

    def counting(results: Iterator[tuple[Any, Scored]]) -> Iterator[Any]:
        for piece, scored in results:
            counts = np.bincount(scored.status).tolist()
            statuses.update(Counter(dict(zip(scored.reasons, counts, strict=False))))
            outside.update(scored.outside)
            yield piece

    with (
        outputs([path], [*files, given["model"]]) as (output,),
        progress(path is not None or not sys.stdout.isatty()) as monitor,
        running(threads, monitor=monitor) as runner,
        FileTable(files, reading) as table,
    ):
        _refuse_our_names(table)
        job = Prediction(
            fit,
            table,
            interval,
            outside="withhold" if given.get("within_range") else "count",
            stop_at_ragged_rows=not given.get("skip_bad_rows"),
        )
        pieces = counting(job.run(runner, finish))
        if output is not None and to_parquet:
            _write_parquet(pieces, output)
        else:
            names = [*table.names, *predictions.added_names(fit, bool(interval))]
            header = separator.join(predictions.csv_cell(name, separator) for name in names)
            _write_text(header, pieces, output)
    if interval and interval.kind == "prediction" and fit.design.weights:
        if fit.family.estimates_dispersion:
            _tell(f"The intervals are for new rows whose {fit.design.weights} is 1.")
    _tell_outside(outside, statuses.total())
    return int(_tell_unscored(statuses) and given.get("strict", False))


def _refuse_our_names(table: Table) -> None:
    for name in table.names:
        if name in predictions.RESERVED:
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


def _write_parquet(tables: Iterator[Any], output: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    waiting = [next(tables)]
    with pyarrow.parquet.ParquetWriter(output, waiting[0].schema) as writer:
        for table in tables:
            if sum(each.nbytes for each in waiting) > _PARQUET_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(table)
        writer.write_table(pa.concat_tables(waiting))


def _tell(message: str) -> None:
    print("\n".join(paragraph(message)), file=sys.stderr)


def _tell_outside(outside: Counter[str | None], total: int) -> None:
    if rows := outside[None]:
        columns = [f"{name} ({count:,})" for name, count in outside.most_common() if name and count]
        _tell(
            f"outside-range: {rows:,} of {total:,} rows lie well outside the training range of "
            f"{listing(columns)}, where nothing supports the model. --within-range gives them no "
            "prediction."
        )


def _tell_unscored(statuses: Counter[str]) -> bool:
    reasons = [f"{why} ({count:,})" for why, count in statuses.most_common() if count and why != OK]
    if reasons:
        total = statuses.total()
        message = (
            f"No prediction for {total - statuses[OK]:,} of {total:,} rows: {listing(reasons)}."
        )
        _tell(message)
    return bool(reasons)
