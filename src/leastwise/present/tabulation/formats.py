"""A table of several models as text, Markdown, LaTeX, HTML or CSV, with users' names escaped."""

import html
import re
from collections.abc import Callable, Mapping, Sequence

from leastwise.errors import UsageError, listing
from leastwise.inference.results.record import Fit
from leastwise.present.scored.columns import csv_cell, inert
from leastwise.present.tabulation.content import NOTE, Content, content, estimate
from leastwise.present.text import WIDTH, Cells, cells_wide, paragraph, safe, table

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
    "`": r"\textasciigrave{}",
}
# What Markdown could read as markup. Beside the signs that always can be, Pandoc makes dashes of
# hyphens, an ellipsis of dots and a hard space after "Mr.", and GitHub makes links of addresses.
_MARKUP = re.compile(
    r"""[\\`*_\[\]{|~$^@'"]
    | -(?=-) | (?<=-)- | \.(?=\.|\ \w) | (?<=\.)\. | (?<=www)\. | :(?=//)""",
    re.VERBOSE | re.IGNORECASE,
)
# GitHub finds :emoji:, @mentions, e-mail addresses and #issues in the text once it is unescaped.
# An empty element after the sign splits that text, and shows nothing.
_SIGNS = re.compile(r":(?=[\w+\\-]+:)|@(?=\S)|#(?=\d)")


def _parts(
    found: Content, escape: Callable[[str], str], cell: Callable[[str, str], str]
) -> tuple[Cells, Cells, Cells]:
    """The header, the terms and the facts. `cell` joins a number and its stars."""
    header = [["", *map(escape, each)] for each in (found.labels, found.targets)]
    body = []
    for name, terms in found.terms.items():
        figures = list(map(estimate, terms))
        body.append([escape(name), *(cell(value, stars) for value, stars, _ in figures)])
        if any(error for _, _, error in figures):
            body.append(["", *(cell(error, "") for _, _, error in figures)])
    return header, body, [list(map(escape, line)) for line in found.facts]


def _text(found: Content) -> str:
    """The table as plain text. Models that do not fit the width continue in another panel."""
    header, body, facts = _parts(found, safe, lambda value, stars: f"{value}{stars:<3}")
    rows = [*header, *body, *facts]
    for row in (*header, *facts):
        row[1:] = (f"{cell}   " for cell in row[1:])
    first, *widths = (max(map(cells_wide, column)) + 2 for column in zip(*rows, strict=True))
    panels: list[list[int]] = [[]]
    for at, width in enumerate(widths):
        if panels[-1] and min(first, 32) + sum(widths[n - 1] for n in panels[-1]) + width > WIDTH:
            panels.append([])
        panels[-1].append(at + 1)
    lines = []
    gap = [""] * len(rows[0])
    for panel in panels:
        panel_lines = table(
            [[row[0], *(row[at] for at in panel)] for row in [*header, gap, *body, gap, *facts]]
        )
        rule = "-" * max(map(cells_wide, panel_lines))
        lines += [rule, *(line or rule for line in panel_lines), rule]
    return "\n".join([*lines, *paragraph(NOTE)])


def _markdown(found: Content) -> str:
    """A pipe table, for both GitHub's Markdown and Pandoc's."""

    def escape(text: str) -> str:
        escaped = _MARKUP.sub(r"\\\g<0>", html.escape(safe(text), quote=False))
        return _SIGNS.sub(r"\g<0><span></span>", escaped)

    (labels, targets), body, facts = _parts(
        found, escape, lambda value, stars: value + escape(stars)
    )
    rows = [labels, [":--", *["--:"] * len(found.labels)], targets, *body, *facts]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", escape(NOTE)])


def _latex(found: Content) -> str:
    """The table as a LaTeX tabular that needs no package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in safe(text))

    def cell(value: str, stars: str) -> str:
        value = re.sub(r"e(-?\d+)", r"$\\times 10^{\1}$", re.sub(r"^-", "$-$", value))
        return f"{value}$^{{{stars}}}$" if stars else value

    count = len(found.labels)
    lines = [r"\hline"]
    for part in _parts(found, escape, cell):
        lines += [*(f"{' & '.join(row)} \\\\" for row in part), r"\hline"]
    note = re.sub(r"(\*+) p < ([\d.]+\d)", r"$^{\1}p<\2$", NOTE)
    lines.append(rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {note}}} \\")
    return "\n".join([rf"\begin{{tabular}}{{l{'c' * count}}}", *lines, r"\end{tabular}"])


def _html(found: Content) -> str:
    def cell(value: str, stars: str) -> str:
        return f"{value}<sup>{stars}</sup>" if stars else value

    header, body, facts = _parts(found, lambda text: html.escape(safe(text)), cell)
    lines = ['<table style="border-collapse: collapse; text-align: center">']
    for group, tag, rows in (
        ("thead", "th", header),
        ("tbody", "td", body),
        ("tbody", "td", facts),
    ):
        lines.append(f'<{group} style="border: solid; border-width: 1px 0">')
        for name, *cells in rows:
            markup = "".join(f'<{tag} style="padding: 0 .8em">{each}</{tag}>' for each in cells)
            lines.append(f'<tr><td style="text-align: left">{name}</td>{markup}</tr>')
        lines.append(f"</{group}>")
    note = (
        f'<td colspan="{len(found.labels) + 1}" style="text-align: left">{html.escape(NOTE)}</td>'
    )
    lines += [f"<tfoot><tr>{note}</tr></tfoot>", "</table>"]
    return "\n".join(lines).encode("ascii", "xmlcharrefreplace").decode()


def _csv(found: Content) -> str:
    """The table as CSV, with a column for each standard error: Excel reads (0.12) as -0.12."""
    ends = ("", " std err", " p")
    fields = ("coef", "stderr", "p_value")

    def escape(text: str) -> str:
        return inert(safe(text))

    rows = [["term", *(escape(label + end) for label in found.labels for end in ends)]]
    for name, terms in found.terms.items():
        values = (getattr(term, field, None) for term in terms for field in fields)
        rows.append([escape(name), *("" if value is None else repr(value) for value in values)])
    for name, *cells in [["Target", *found.targets], *found.facts]:
        cells = [each.replace(",", "") for each in cells] if name == "Rows" else cells
        rows.append([escape(name), *(text for each in cells for text in (escape(each), "", ""))])
    return "\n".join(",".join(csv_cell(cell, ",") for cell in row) for row in rows)


FORMATS = {"text": _text, "markdown": _markdown, "latex": _latex, "html": _html, "csv": _csv}


def tabulated(fits: Mapping[str, Fit], to: str, keep: str | Sequence[str] | None) -> str:
    """The table of these models, each under its label."""
    if to not in FORMATS:
        raise UsageError(f"The formats are {listing(list(FORMATS))}, not {to!r}.")
    if not fits:
        raise UsageError("Give one model or more to tabulate.")
    return FORMATS[to](content(fits, keep))
