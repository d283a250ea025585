"""The manual's table of what goes with what, from the declarations that the refusals come from.

To print it for docs/commands.md: python tests/combinations/table.py
"""

from leastwise.design.spec import combinations as stages
from leastwise.families import FAMILIES

SANDWICH, LEVERAGE = "HC0, HC1, HAC, clusters", "HC2, HC3"
COLUMNS = {
    "Effects": stages.EFFECTS,
    "Instruments": stages.INSTRUMENTS,
    "`spline(x)`": stages.SMOOTHING,
    "Penalty": stages.PENALTY,
    "`--bounds`": stages.BOUNDS,
    "`--cv`": stages.CROSS_VALIDATION,
    SANDWICH: stages.SANDWICH,
    LEVERAGE: stages.LEVERAGE,
    "Descent": stages.DESCENT,
    "`--auto`": stages.AUTO,
    "`--updatable`": stages.UPDATABLE,
}
KINDS = {f"`{name}`": family() for name, family in FAMILIES.items()}
KINDS["`--firth`"] = FAMILIES["logistic"](firth=True)
ROWS = KINDS | dict(list(COLUMNS.items())[:5])
PAIRS = {
    (row, column): stages.go_together(first, second)
    for row, first in ROWS.items()
    for column, second in COLUMNS.items()
    if row != column
}


def markdown():
    """The table, in which the families that have the same cells share a row."""
    words = {True: "yes", False: "no", None: ""}
    rows = {}
    for row in ROWS:
        rows.setdefault(tuple(words[PAIRS.get((row, each))] for each in COLUMNS), []).append(row)
    lines = [["", *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    lines += [[", ".join(names), *cells] for cells, names in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |".replace("  ", " ") for line in lines)


if __name__ == "__main__":
    print(markdown())
