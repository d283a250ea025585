"""Scored rows as a Parquet file, which has one type for each column."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet

from leastwise.errors import DataError, quoted
from leastwise.present.scored.columns import as_strings
from leastwise.tables.table import MisalignedError, Table

_GROUP_BYTES = 32 << 20


def write_parquet(tables: Iterator[Any], source: Table, output: BinaryIO) -> None:
    """A step that writes the scored rows of `source` as Parquet.

    If the input files differ in the type of a column, it gets a type that holds all their values.
    """
    in_files = _types_in_files(source)
    first = next(tables)
    schema = pa.schema(
        [_field(each, in_files.get(each.name, ())) for each in first.schema], first.schema.metadata
    )
    waiting = [_like(first, schema)]
    with pyarrow.parquet.ParquetWriter(output, schema) as writer:
        for table in tables:
            if sum(each.nbytes for each in waiting) > _GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(_like(table, schema))
        writer.write_table(pa.concat_tables(waiting))


def _types_in_files(source: Table) -> dict[str, list[Any]]:
    """Each column's type in each input file, taken from the first block where it is not null."""
    found: dict[str, list[Any]] = {}
    try:
        for section in source.sections():
            untyped = set(source.names)
            for part in source.parts()[section.start : section.stop]:
                if (block := next(part.blocks({}), None)) is None or block.original is None:
                    continue
                for field in block.original().schema:
                    if field.name in untyped and field.type != pa.null():
                        found.setdefault(field.name, []).append(field.type)
                        untyped.remove(field.name)
                if not untyped:
                    break
    except MisalignedError:
        source.realign()
        return _types_in_files(source)
    return found


def _field(field: Any, types: Any) -> Any:
    """The field with a type that also holds `types`, and that Parquet can store."""
    kind = reduce(_common, types, field.type)
    if kind == field.type and _is_writable(field):
        return field.with_nullable(True)
    wider = pa.field(field.name, kind)
    return wider if _is_writable(wider) else pa.field(field.name, pa.string())


def _is_writable(field: Any) -> bool:
    """Whether Parquet can store the field's type. It lacks intervals and empty structs."""
    with suppress(pa.ArrowException):
        pyarrow.parquet.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
        return True
    return False


def _common(one: Any, other: Any) -> Any:
    """A type that holds the values of both types. It is text if no other type does."""
    for day, moment in ((one, other), (other, one)):
        if pa.types.is_date(day) and pa.types.is_timestamp(moment) and moment.tz is None:
            return moment
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("value", kind)]) for kind in (one, other)]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    return pa.string()


def _like(table: Any, schema: Any) -> Any:
    """The table with its columns cast to the schema."""
    if table.schema == schema:
        return table
    return pa.Table.from_arrays(list(map(_cast, table.columns, schema)), schema=schema)


def _cast(column: Any, field: Any) -> Any:
    """The column cast to the field's type. A cast that would change a value is refused."""
    if column.type == field.type:
        return column
    if field.type == pa.string():
        return as_strings(column)
    with suppress(pa.ArrowException):
        if _common(column.type, field.type) == field.type:
            cast = column.cast(field.type)
            if not pa.types.is_decimal(column.type) or cast.cast(column.type).equals(column):
                return cast
    raise DataError(
        f"Column {quoted(field.name)} has the types {column.type} and {field.type} in different "
        "rows, and Parquet has one for each column. Give -o a name that ends in .csv."
    )
