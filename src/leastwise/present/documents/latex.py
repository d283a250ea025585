"""Users' text and ruled tables in LaTeX, for a document that loads no package."""

import re
from collections.abc import Sequence

from leastwise.present.text import Cells, safe

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # or one could be read as an argument of \\\\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"$^2$",
    "×": r"$\times$",
    "`": r"\textasciigrave{}",
}


def escaped(text: str) -> str:
    """Text as LaTeX prints it unchanged."""
    return re.sub(r"-(?=-)", "-{}", "".join(_LATEX.get(char, char) for char in safe(text)))


def figure(text: str) -> str:
    """Numbers with true minus signs and powers of ten."""
    return re.sub(r"e(-?\d+)", r"$\\times 10^{\1}$", re.sub(r"(?<!e)-(?=\d)", "$-$", text))


def tabular(runs: Sequence[Cells], notes: Sequence[str] = ()) -> str:
    """A tabular of cells that are LaTeX already, with a rule around each run of rows."""
    count = len(runs[0][0])
    lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
    for run in runs:
        lines += [*(f"{' & '.join(row)} \\\\" for row in run), r"\hline"]
    lines += [rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {note}}} \\" for note in notes]
    return "\n".join([*lines, r"\end{tabular}"])
