"""The interface of every source of rows: named columns, cut into parts that are read as blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow.compute as pc
from msgspec import Meta
from numpy.typing import NDArray

from leastwise.errors import DataError, listing, quoted
from leastwise.records import Record
from leastwise.tables.buffers import to_numpy

Array: TypeAlias = NDArray[Any]

# How a column is read. "number" and "date" give floats, and the other forms give Labels:
#   "text" keeps each level as it is written.
#   "boolean" gives true and false one spelling each.
#   "code" gives each number one spelling, so that 3 and 3.0 are one level.
#   "key", for clusters and groups, does so for whole numbers only, so that 1.1 and 1.10 stay apart.
Form: TypeAlias = Literal["number", "date", "text", "boolean", "code", "key"]
Request: TypeAlias = Mapping[str, Form]  # the columns to read, each with its form
# The clock that a column's times are on. None if they have neither a zone nor telling offsets.
Clock: TypeAlias = Literal["UTC", "local"] | None
NUMERIC_FORMS = ("number", "date")
LONGEST_CODE = 30  # digits
SECOND_TABLE = "second table"  # the `Fault.summary` for the titles and header of a further table


class Notation(Record, frozen=True, omit_defaults=True):
    """How a column's cells were written. A field is empty where nothing showed it."""

    decimal: str = ""
    thousands: str = ""
    currency: str = ""
    accounting: bool = False  # negatives as (12.50) or 12.50-
    date_format: str = ""
    duration: bool = False  # typed durations or times of day, which count in days
    # The digits of codes such as 01810, which lose their zeros wherever they pass for numbers.
    code_width: Annotated[int, Meta(ge=0, le=LONGEST_CODE)] = 0
    na_is_level: bool = False  # whether NA is a level, as among the codes of countries
    zone: str = ""  # the time zone of typed times, such as America/New_York or +05:30
    float32: bool = False  # whether the numbers were stored as float32
    local: bool = False  # whether times had no zone, but offsets of over an hour from UTC
    money: bool = False  # whether the numbers had PostgreSQL's type `money`


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller is likely to ask for. A reader may leave the others for later."""

    names: frozenset[str] = frozenset()  # columns that the caller named, case-folded
    text: str = ""  # case-folded text that holds further names, such as a formula
    # Unnamed columns are wanted too, except for these (case-folded). None wants no unnamed column.
    all_but: frozenset[str] | None = frozenset()

    def is_named(self, name: str) -> bool:
        """Whether the caller may have named this column. Any part of `text` counts as a name."""
        return name.casefold() in self.names or name.casefold() in self.text

    def __contains__(self, name: str) -> bool:
        unasked = self.all_but is not None and name.casefold() not in self.all_but
        return unasked or self.is_named(name)


@dataclass(frozen=True)
class ReadOptions:
    """The user's settings for reading a source. None leaves a setting to be detected."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    na_values: tuple[str, ...] | None = None
    skip_rows: int | None = None
    header: bool = True
    encoding: str | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    # Columns that the caller will ask for; a row that holds one is likely to be the header.
    expected: tuple[str, ...] = ()
    wanted: Wanted = Wanted()
    verbatim: bool = False  # whether the caller will ask for Block.original
    # How a model's training rows were written, by case-folded name. It settles ambiguous cells.
    remembered: Mapping[str, Notation] = field(default_factory=dict)
    # Whether to read cells as for a model of format 1 or 2. docs/model-file.md lists what differs.
    legacy: bool = False

    def notation_of(self, name: str) -> Notation:
        """The notation of this column in a model's training rows; empty if none is remembered."""
        return self.remembered.get(name.casefold(), _UNKNOWN)


_UNKNOWN = Notation()


@dataclass(frozen=True)
class ColumnInfo:
    """A description of what a column holds, as far as the leading rows show."""

    form: Form
    order: tuple[str, ...] | None = None  # the order of the levels, where the data declares one
    unfit: str | None = None  # why the column is no predictor unless the user asks for it
    # For some forms, a caveat that the user is told if the column is read in that form.
    doubts: Mapping[Form, str] = field(default_factory=dict)
    notation: Notation | None = None
    guessed: bool = False  # whether the form was judged from leading cells of text, and no type
    also: Form | None = None  # a numeric form in which the column can be read too, if need be
    rounded: bool = False  # whether its values lose digits on their way to float64
    gap_word: str | None = None  # a word such as NA that was taken for a gap, and could be a level
    code_example: str | None = None  # a cell such as 01810, if the digits look like codes
    date_example: str | None = None  # a cell such as 20231231, if its digits alone made it dates
    # The values whose labels say that there is no answer, such as 9 for 'Refused'.
    labelled_gaps: Mapping[float, str] = field(default_factory=dict)
    some_labels: tuple[str, ...] = ()  # the value labels, where only some numbers have one
    other_epoch: bool = False  # whether it holds dates that its file counts from 1960 or 1582
    clock: Clock = None
    # Words that name one file with the column in UTC and another with it in local time.
    mixed_clocks: str | None = None
    # Whether the values come from a partitioned folder's paths. It is then no default target.
    from_path: bool = False
    label: str = ""  # the description that a Stata, SPSS or SAS file gives the column

    @property
    def has_decimal_commas(self) -> bool:
        """Whether the column holds numbers that are written as 1,5."""
        return self.form == "number" and self.notation is not None and self.notation.decimal == ","

    def lacks_labels(self, labels: Sequence[str]) -> bool:
        """Whether the column holds numbers, and some of `labels` are not among its value labels."""
        return self.form == "number" and not self.unfit and not set(labels) <= set(self.some_labels)


@dataclass(frozen=True)
class Labels:
    """A text column: `codes` index the names, and -1 is a missing value."""

    codes: Array
    dictionary: Any  # the distinct names as an Arrow array, so that Python need not visit each

    @property
    def names(self) -> list[str]:
        return list(self.dictionary.to_pylist())

    def take(self, rows: Array) -> Labels:
        """The labels of these rows."""
        return Labels(self.codes.take(rows), self.dictionary)

    __getitem__ = take

    def places(self, levels: Any, unknown: int = -1, missing: int = -1) -> Array:
        """The position of each row's name in an Arrow array of levels.

        A name that is no level gives `unknown`, and a missing value gives `missing`.
        """
        found = to_numpy(pc.index_in(self.dictionary, value_set=levels), unknown)
        return np.append(found, np.int32(missing)).astype(np.int32).take(self.codes)

    def counts(self) -> dict[str, int]:
        """The number of rows of each level that occurs."""
        counts = np.bincount(self.codes + 1, minlength=len(self.dictionary) + 1)[1:].tolist()
        return {name: count for name, count in zip(self.names, counts, strict=True) if count}


Column: TypeAlias = Array | Labels


class Fault(NamedTuple):
    """Rows that cannot be used, for one reason. `detail` describes the first of them."""

    rows: Array  # positions in the block
    column: str | None  # None if the whole row is at fault
    summary: str  # the reason in a few words, such as "not a number"
    detail: str  # may be a `Message`, so extend it with + and not with an f-string
    advise_skipping: bool = True  # False where the rows are sound, and losing them would bias a fit


def faults_within(faults: list[Fault], start: int, stop: int) -> list[Fault]:
    """The faults of a run of rows, with the rows counted from its start."""
    cut = (f._replace(rows=f.rows[(start <= f.rows) & (f.rows < stop)] - start) for f in faults)
    return [fault for fault in cut if len(fault.rows)]


class Place(NamedTuple):
    """The place where a user finds a row, such as line 7 of a file."""

    source: str
    unit: str
    number: int

    def __str__(self) -> str:
        return f"{self.source}, {self.unit} {self.number}"


@dataclass
class Block:
    """Some rows of the requested columns. Numbers are NaN where missing.

    An array's columns stay together in `slab`, dense or CSR, so that they need no copy.
    """

    size: int
    columns: dict[str, Column]
    faults: list[Fault] = field(default_factory=list)
    slab: Any = None
    slab_names: Mapping[str, int] = field(default_factory=dict)
    # A function that gives all columns as the user typed them, as an Arrow table.
    original: Callable[[], Any] | None = None
    lines: bytes | None = None  # the rows' bytes, if the source is plain CSV
    borrowed: int = 0  # how many of the columns are views of the caller's own arrays
    chosen: Array | None = None  # a mask of the rows that meet the `where` condition
    # The type of each column of numbers that was stored with fewer digits than float64 has.
    float_types: dict[str, np.dtype[Any]] = field(default_factory=dict)
    # For each column of times that have a zone, the days by which their clock is ahead of UTC.
    utc_offsets: dict[str, Array] = field(default_factory=dict)

    def numbers(self, name: str) -> Array:
        """A numeric column as float64."""
        if name in self.columns:
            return np.asarray(self.columns[name], dtype=np.float64)
        return slab_column(self.slab, self.slab_names[name])

    def on_clock(self, name: str) -> Array:
        """A numeric column, with times as their own clock shows them and not in UTC."""
        if name not in self.utc_offsets:
            return self.numbers(name)
        days = self.numbers(name) + self.utc_offsets[name]
        return np.asarray(np.round(days * 86_400e3) / 86_400e3)  # so that midnight is a whole day

    def take(self, rows: Array) -> Block:
        """A copy of these rows, without the faults."""
        columns: dict[str, Column] = {
            name: values.take(rows) for name, values in self.columns.items()
        }
        slab = self.slab
        if slab is not None:
            slab = slab.take(rows, axis=0) if _by_rows(slab) else slab[rows]
        return Block(
            len(rows),
            columns,
            slab=slab,
            slab_names=self.slab_names,
            float_types=self.float_types,
            utc_offsets={name: each[rows] for name, each in self.utc_offsets.items()},
        )

    def renamed(self, names: Mapping[str, str]) -> Block:
        """The block with some columns under other names."""
        if not names:
            return self

        def by_new_names(found: dict[str, Any]) -> dict[str, Any]:
            return {names.get(name, name): each for name, each in found.items()}

        return replace(
            self,
            columns=by_new_names(self.columns),
            float_types=by_new_names(self.float_types),
            utc_offsets=by_new_names(self.utc_offsets),
        )

    def replacing(self, columns: dict[str, Column]) -> Block:
        """The block with these columns added, in place of any that have the same names."""
        return replace(self, columns=self.columns | columns)


def _by_rows(slab: Any) -> bool:
    return isinstance(slab, np.ndarray) and slab.flags.c_contiguous


def refuse_problems(source: str, problems: Mapping[str, str]) -> None:
    """A check that no column has a problem that keeps it from being read.

    One error names all such columns, so that one run shows them all.
    """
    if not problems:
        return
    (first, problem), *others = problems.items()
    message = f"{source}: column {quoted(first)} " + problem
    if others:
        names = listing([quoted(name) for name, _ in others], 30)
        message += f" Nor can {names} be read without a change."
    raise DataError(message)


def slab_column(slab: Any, index: int) -> Array:
    """One column of a dense or sparse matrix, as float64."""
    column = slab[:, index] if isinstance(slab, np.ndarray) else slab[:, [index]].toarray()[:, 0]
    return np.asarray(column, dtype=np.float64)


def missing_in(column: Column) -> Array:
    """A mask of a column's missing values."""
    return np.asarray(column.codes < 0 if isinstance(column, Labels) else np.isnan(column))


class Part(ABC):
    """A run of rows that one thread or one worker can read by itself."""

    is_one_block = False  # whether its first block is sure to be all of it

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]:
        """The requested columns of the rows, in order."""

    @abstractmethod
    def locate(self, row: int) -> Place:
        """The place where the user finds a row of this part. It may read the source again."""

    def identity(self) -> Hashable | None:
        """A key for this part in the cache; None if reading is too fast to be worth caching."""
        return None

    def check_unchanged(self) -> None:  # noqa: B027
        """A check that the source is still what it was when it was opened."""

    def in_threads(self) -> Part | None:
        """This part set to decode on several threads, if it has many blocks; otherwise None."""
        return None

    def for_cluster(self) -> Any:
        """This part in a form that another machine can read: a Part, or a Dask task giving one."""
        return self


class NoRowsError(DataError):
    """The error for a source with no rows. It is tolerated in one file among many."""


class MisalignedError(Exception):
    """A sign that a part was cut inside a row. `Table.realign` mends it; earlier parts stay."""


class Table(ABC):
    """A source of rows that can be read any number of times, each time in the same parts."""

    name: str
    names: Sequence[str]
    array_width: int | None = None  # the width of a bare array, whose columns go by position
    # The columns of an array of numbers, by position. Nothing about one of them needs a look.
    matrix_columns: Mapping[str, int] = MappingProxyType({})
    in_memory = False
    owns_rows = False  # whether its rows in memory are a copy, which no caller can change
    row_count: int | None = None  # if it is known without reading
    order_may_change = False  # whether the caller may find the rows in another order than we did
    case_weight: tuple[str, str] | None = None  # an SPSS file's name, and its column of weights

    @abstractmethod
    def info(self, name: str) -> ColumnInfo:
        """A description of what the column holds."""

    @abstractmethod
    def parts(self) -> Sequence[Part]:
        """The runs of rows, in order. They depend on the data alone, never on the threads."""

    def set_aside(self, name: str) -> str | None:
        """The reason why a column is no predictor unless named, if known without reading it."""
        return None

    def glance(self, name: str) -> Form:
        """The form of a column that may never be used, judged as cheaply as can be."""
        return self.info(name).form

    def sections(self) -> list[range]:
        """The positions of each file's parts. Any file may start or end with a row of totals."""
        return [range(len(self.parts()))]

    def prepare(self, request: Request) -> None:  # noqa: B027
        """A step that settles how these columns are read, or raises if they cannot be."""

    def notes(self) -> list[str]:
        """Notes on how the source was read, for the printed summary."""
        return []

    def how_read(self) -> str:
        """The format of a single file in words, such as 'comma-separated, decimal comma'."""
        return ""

    def short_name(self, name: str) -> str:
        """The name of the table or of one of its files, for a model or a report: with no path."""
        return name

    def realign(self) -> None:  # noqa: B027
        """A step that finds the exact cuts between parts, after one has raised MisalignedError."""

    def close(self) -> None:  # noqa: B027
        """A step that releases any temporary file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def leading_blocks(self, request: Request, rows: int) -> list[Block]:
        """The first blocks that together hold this many rows, or all blocks of a shorter table."""
        self.prepare(request)
        blocks: list[Block] = []
        try:
            for part in self.parts():
                for block in part.blocks(request):
                    blocks.append(block)
                    if sum(block.size for block in blocks) >= rows:
                        return blocks
        except MisalignedError:
            self.realign()
            return self.leading_blocks(request, rows)
        return blocks
