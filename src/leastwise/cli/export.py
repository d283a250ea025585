"""leastwise export"""

import sys

from leastwise.cli.common import Given
from leastwise.model import file
from leastwise.present.text import safe


def run(given: Given) -> None:
    """Print a saved model as SQL."""
    from leastwise.present.sql.prediction import to_sql

    fit = file.read(given["model"])
    sql = to_sql(fit, given.get("dialect", "duckdb"), given.get("probability_of"))
    shown = safe(sql, keep="\n") if sys.stdout.isatty() else sql
    sys.stdout.buffer.write(f"{shown}\n".encode())  # SQL files are UTF-8, whatever the locale
