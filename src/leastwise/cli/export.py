"""leastwise export"""

import sys

from leastwise.cli.common import Given
from leastwise.model.model import load
from leastwise.present.text import safe


def run(given: Given) -> None:
    """Print a saved model as SQL."""
    sql = load(given["model"]).to_sql(given.get("dialect", "duckdb"))
    shown = safe(sql, keep="\n") if sys.stdout.isatty() else sql
    sys.stdout.buffer.write(f"{shown}\n".encode())  # SQL files are UTF-8, whatever the locale
