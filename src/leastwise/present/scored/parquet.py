"""Scored rows as a Parquet file."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet

from leastwise.errors import DataError

_GROUP_BYTES = 32 << 20


def write_parquet(tables: Iterator[Any], output: BinaryIO) -> None:
    """The first rows settle the columns' types."""
    waiting = [next(tables)]
    schema = waiting[0].schema
    with pyarrow.parquet.ParquetWriter(output, schema) as writer:
        for table in tables:
            if sum(each.nbytes for each in waiting) > _GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(table if table.schema == schema else _like(table, schema))
        writer.write_table(pa.concat_tables(waiting))


def _like(table: Any, schema: Any) -> Any:
    try:
        return table.cast(schema)
    except pa.ArrowException as error:
        raise DataError(
            f"A column's type changes along the rows, and Parquet has one for each ({error}). "
            "Give -o a name that ends in .csv."
        ) from None
