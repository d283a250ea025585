"""The working that --steps shows."""

from leastwise.present.text import Section, number
from leastwise.results.record import Step

_COLUMNS = 6  # of numbers, which fill a terminal's line


def working(steps: list[Step]) -> list[Section]:
    """Each step's sentences, and then its table, in pieces if it is wide."""
    return [_section(step) for step in steps]


def _section(step: Step) -> Section:
    tables = []
    for start in range(0, len(step.columns), _COLUMNS):
        own = slice(start, start + _COLUMNS)
        rows = zip(step.rows, step.values, strict=True)
        cells = [[name, *(number(value, 6) for value in values[own])] for name, values in rows]
        tables.append([["", *step.columns[own]], *cells])
    return [*step.text, *tables]
