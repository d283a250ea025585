"""leastwise show"""

from leastwise.cli.common import Given, say_fit
from leastwise.model import file


def run(given: Given) -> None:
    """Print what the fit of a saved model printed."""
    say_fit(file.read(given["model"]), given.get("json", False), given.get("all", False))
