"""Stata, SPSS and SAS files, whose numbers may carry labels. pyreadstat decodes them."""

import re
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise import limits
from leastwise.errors import MissingExtraError, listing, quoted
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.mixed import MIXED
from leastwise.tables.memory.stream import StreamTable, in_even_runs
from leastwise.tables.source import Source, damaged
from leastwise.tables.table import NoRowsError, ReadOptions, Table

READERS = {"Stata": "dta", "SPSS": "sav", "SAS": "sas7bdat", "SAS transport": "xport"}
_CHUNK_CELLS = 1 << 23
_NO_ANSWER = re.compile(
    r"\W*(?:-?\d+\W+)?(?:missing(?: values?| data)?|refus(?:ed|al)(?: to answer)?|unknown"
    r"|(?:do|did|does)(?:n['’]?t| not) know|no (?:answer|response|data)|n/?a|dk|iap|inapplicable"
    r"|not (?:applicable|answered|asked|ascertained|available|stated|reported|known))"
    r"(?: ?[/,(].*)?",
    re.IGNORECASE,
)
_TRANSPORT_RECORD = 80  # bytes. Such a file does not say how many rows it has.


def open_labelled(source: Source, options: ReadOptions, kind: str) -> Table:
    """The file is read whole, since any row may hold a value that has no label."""
    if find_spec("pyreadstat") is None:
        raise MissingExtraError(f"{source.name} is a {kind} file, and reading it", "stats")
    if kind == "SAS transport" and source.size % _TRANSPORT_RECORD:
        raise damaged(source.name, kind, "its last record is not whole")
    about = _read(source, kind, options, metadataonly=True)[1]
    if not (chunks := list(_chunks(source, kind, options, len(about.column_names)))):
        raise NoRowsError(f"{source.name} has no rows.")
    table = pa.concat_tables(chunks, promote_options="permissive")
    declared: dict[str, dict[str, Any]] = {}
    if (about.number_rows or 0) > table.num_rows:
        raise damaged(source.name, kind, f"it should have {about.number_rows:,} rows")
    for name, labels in about.variable_value_labels.items():
        present = sorted(set(table[name].unique().drop_null().to_pylist()) - {""})
        if not (used := [value for value in present if value in labels]):
            continue
        names = _level_names(labels)
        texts = [names.get(value) or level_name(value, "code") for value in present]
        column = _with_labels(table[name].combine_chunks(), present, texts)
        table = table.set_column(table.column_names.index(name), name, column)
        if used == present or isinstance(present[0], str):
            declared[name] = {"form": "text", "order": tuple(names.values()), "doubts": {}}
            declared[name] |= {"code_example": None, "date_example": None}
            if not isinstance(present[0], str):
                declared[name]["also"] = "number"
        else:
            some = listing([f"{level_name(v, 'code')} {quoted(labels[v])}" for v in used], 4)
            doubt = (
                f"Only some of its values have labels ({some}), so it was read as numbers. If "
                "those mean 'missing', list them in --na-values; if it holds codes, add "
                "--categorical."
            )
            declared[name] = {"doubts": {"number": doubt}}
        if not isinstance(present[0], str):
            gaps = {float(v): labels[v] for v in used if _NO_ANSWER.fullmatch(labels[v].strip())}
            declared[name]["labelled_gaps"] = gaps
            if len(gaps) == len(used):  # the stop for such codes says all there is to say
                declared[name]["doubts"] = {}
    return StreamTable(source.name, in_even_runs([table]), options, kind, declared)


def _read(source: Source, kind: str, options: ReadOptions, **part: Any) -> Any:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{READERS[kind]}")
    try:
        with source.opened():
            return read(source.path, output_format="dict", encoding=options.encoding, **part)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        raise damaged(source.name, kind, error) from None


def _chunks(source: Source, kind: str, options: ReadOptions, width: int) -> Iterator[Any]:
    """Declared missing values come as None."""
    height, done = _CHUNK_CELLS // max(width, 1) + 1, 0
    while done % height == 0:
        columns = _read(source, kind, options, row_offset=done, row_limit=height)[0]
        chunk = pa.table({name: pa.array(values) for name, values in columns.items()})
        if not chunk.num_rows:
            return
        done += chunk.num_rows
        limits.LABELLED_CELLS.check(done * width, source.name, "Save it as CSV or Parquet.")
        yield chunk


def _level_names(labels: dict[Any, str]) -> dict[Any, str]:
    """In their declared order. Values that share a label, or have a blank one, stay apart."""
    uses = Counter(text.strip() for text in labels.values())
    return {
        value: text
        if uses[text.strip()] == 1 and text.strip()
        else f"{text} ({level_name(value, 'code')})"
        for value, text in labels.items()
    }


def _with_labels(values: Any, present: list[Any], texts: list[str]) -> Any:
    """A cell keeps both its label and its number, so that a model of either reads any file."""
    text = pa.array(texts).take(pc.index_in(values, pa.array(present).cast(values.type)))
    if isinstance(present[0], str):
        return text
    rows, number = len(values), values.cast(pa.float64(), safe=False).fill_null(np.nan)
    no_days, no_span = pa.array(np.full(rows, np.nan)), pa.array(np.zeros(rows, np.int8))
    return pa.StructArray.from_arrays(
        [text.fill_null(""), number, no_days, no_span], fields=list(MIXED)
    )
