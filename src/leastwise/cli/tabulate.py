"""leastwise tabulate"""

import sys

from leastwise.cli.common import Given, say
from leastwise.model import file
from leastwise.present.text import safe


def run(given: Given) -> None:
    """Print saved models side by side."""
    from leastwise.present.tabulation.formats import tabulated

    fits = {f"({at})": file.read(path) for at, path in enumerate(given["models"], 1)}
    text = tabulated(fits, to := given.get("to", "text"), given.get("keep"))
    if to == "text" or sys.stdout.isatty():
        say(safe(text, keep="\n"))
    else:
        sys.stdout.buffer.write(f"{text}\n".encode())  # a file is UTF-8, whatever the locale
