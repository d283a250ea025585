"""Each database's spelling of the few operations that a prediction needs."""

from leastwise.present.sql.dialects.dialect import Dialect
from leastwise.present.sql.dialects.duckdb import DuckDB
from leastwise.present.sql.dialects.postgres import Postgres
from leastwise.present.sql.dialects.sqlite import SQLite

DIALECTS: dict[str, type[Dialect]] = {"duckdb": DuckDB, "sqlite": SQLite, "postgres": Postgres}
