"""A table of several models as text, Markdown, LaTeX, HTML or CSV, with users' names escaped."""

import html
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence

from leastwise.errors import UsageError, listing
from leastwise.inference.results.record import Fit
from leastwise.present.documents import latex
from leastwise.present.scored.columns import csv_cell, inert
from leastwise.present.tabulation.content import Content, content
from leastwise.present.tabulation.style import Style
from leastwise.present.text import WIDTH, Cells, cells_wide, paragraph, safe, table

_LEAST_NOTE = 55  # letters in a line of a note under a narrow table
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


def parts_of(
    found: Content, escape: Callable[[str], str], cell: Callable[[str, str], str]
) -> tuple[Cells, Cells, Cells]:
    """The header, the terms and the facts. `cell` joins a number and its stars."""
    header = [["", *map(escape, each)] for each in (found.labels, found.targets)]
    body = []
    for name, entries in found.terms:
        figures = list(map(found.written, entries))
        body.append([escape(name), *(cell(value, stars) for value, stars, _ in figures)])
        if any(error for _, _, error in figures):
            body.append(["", *(cell(error, "") for _, _, error in figures)])
    return header, body, [list(map(escape, [each.name, *each.cells])) for each in found.facts]


def _text(found: Content) -> str:
    """The table as plain text. Models that do not fit the width continue in another panel."""
    header, body, facts = parts_of(found, safe, lambda value, stars: f"{value}{stars:<3}")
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
    for panel in panels:
        gap = [""] * (len(panel) + 1)
        top, middle, bottom = (
            [
                [row[0], *(row[at] for at in panel)]
                for row in part
                if any(row[at].strip() for at in panel)
            ]
            for part in (header, body, facts)
        )
        panel_lines = table([*top, gap, *middle, gap, *bottom])
        rule = "-" * max(map(cells_wide, panel_lines))
        lines += [rule, *(line or rule for line in panel_lines), rule]
    notes = (line for note in found.key_lines(WIDTH) + found.cautions for line in paragraph(note))
    return "\n".join([*lines, *notes])


def _markdown(found: Content) -> str:
    """A pipe table, for both GitHub's Markdown and Pandoc's."""

    def escape(text: str) -> str:
        escaped = _MARKUP.sub(r"\\\g<0>", html.escape(safe(text), quote=False))
        return _SIGNS.sub(r"\g<0><span></span>", escaped)

    (labels, targets), body, facts = parts_of(
        found, escape, lambda value, stars: value.replace("[", r"\[") + escape(stars)
    )
    rows = [labels, [":--", *["--:"] * len(found.labels)], targets, *body, *facts]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([lines, *map(escape, (found.key, *found.cautions))])


def _latex(found: Content) -> str:
    """The table as a LaTeX tabular. A long note is broken, or it would stretch the last column."""

    def cell(value: str, stars: str) -> str:
        return latex.figure(value) + (stars and f"$^{{{stars}}}$")

    plain = [row for part in parts_of(found, str, str.__add__) for row in part]
    width = max(sum(max(map(len, each)) + 3 for each in zip(*plain, strict=True)), _LEAST_NOTE)
    notes = [
        re.sub(r"(\*+) p < ([\d.]+)", r"$^{\1}p<\2$", line.replace("%", r"\%"))
        for line in found.key_lines(width)
    ]
    cautions = (line for each in found.cautions for line in textwrap.wrap(safe(each), width))
    return latex.tabular(
        parts_of(found, latex.escaped, cell), [*notes, *map(latex.escaped, cautions)]
    )


def _html(found: Content) -> str:
    def cell(value: str, stars: str) -> str:
        return f"{value}<sup>{stars}</sup>" if stars else value

    header, body, facts = parts_of(found, lambda text: html.escape(safe(text)), cell)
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
    notes = "<br>".join(html.escape(safe(each)) for each in (found.key, *found.cautions))
    note = f'<td colspan="{len(found.labels) + 1}" style="text-align: left">{notes}</td>'
    lines += [f"<tfoot><tr>{note}</tr></tfoot>", "</table>"]
    return "\n".join(lines).encode("ascii", "xmlcharrefreplace").decode()


def _csv(found: Content) -> str:
    """The table as CSV, with a column for each standard error: Excel reads (0.12) as -0.12."""
    ends = [
        ("", " low", " high", " p") if each else ("", " std err", " p") for each in found.has_ratios
    ]

    def escape(text: str) -> str:
        return inert(safe(text))

    def line(name: str, cells: Iterable[Sequence[object]]) -> list[str]:
        """A row in which each model's cells are padded to its columns."""
        padded = (
            [*each, *[None] * len(own)][: len(own)] for each, own in zip(cells, ends, strict=True)
        )
        return [escape(name), *("" if v is None else str(v) for each in padded for v in each)]

    rows = [
        line(
            "term",
            (
                [escape(label + end) for end in own]
                for label, own in zip(found.labels, ends, strict=True)
            ),
        )
    ]
    for name, entries in found.terms:
        rows.append(line(name, ([e.value, *e.errors, e.p_value] if e else [] for e in entries)))
    for name, cells, is_figure in [("Target", found.targets, False), *found.facts]:
        plain = (re.sub(r"(?<=\d),(?=\d)", "", e) if is_figure else escape(e) for e in cells)
        rows.append(line(name, ([each] for each in plain)))
    rows += [line(each, [[]] * len(ends)) for each in found.cautions]
    return "\n".join(",".join(csv_cell(cell, ",") for cell in row) for row in rows)


FORMATS = {"text": _text, "markdown": _markdown, "latex": _latex, "html": _html, "csv": _csv}


def tabulated(fits: Mapping[str, Fit], style: Style, to: str) -> str:
    """The table of these models, each under its label."""
    if to not in FORMATS:
        hint = " For Word or Excel, give a file's path." if to in ("docx", "xlsx") else ""
        raise UsageError(f"The formats are {listing(list(FORMATS))}, not {to!r}.{hint}")
    return FORMATS[to](content(fits, style))
