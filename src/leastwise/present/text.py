"""Numbers, users' words and tables as plain text that is safe for a terminal."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

WIDTH = 80


def safe(text: str, keep: str = "") -> str:
    """Show control characters as escapes, so that a name cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if char not in keep and _steers(char) else char for char in text
    )


def _steers(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or (
        "\u202a" <= char <= "\u202e" or "\u2066" <= char <= "\u2069"  # these reverse the text
    )


def cells_wide(text: str) -> int:
    """The terminal cells that text takes: two for an East Asian letter, none for an accent."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def number(value: float | None, digits: int = 5) -> str:
    """A number to about this many significant digits; a dash if it is undefined."""
    if value is None:
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e8:
        return f"{value:.0f}"
    small = 0 < abs(value) < 1e-3 and digits < 6  # shorter with an exponent
    text = f"{value:.{digits - 1}e}" if small else f"{value:.{digits}g}"
    return re.sub(r"\.?0*e", "e", text).replace("e+", "e").replace("e0", "e").replace("e-0", "e-")


def share(value: float | None) -> str:
    """A figure such as R^2, which is never rounded up to 1."""
    if value is None or abs(value) >= 100:
        return number(value)
    places = next((n for n in range(4, 13) if round(value, n) < 1), 4)
    return f"{value:.{places}f}"


def p_value(value: float | None) -> str:
    """To three places, and never as zero."""
    return "-" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def paragraph(text: str, first: str = "", rest: str = "  ") -> list[str]:
    """Text wrapped to the terminal, with these starts for its first and its other lines."""
    text = safe(text)
    width = WIDTH - min(cells_wide(text) - len(text), WIDTH // 3)
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left and the rest to the right. A long name gets its own line."""
    names = [safe(row[0]) for row in rows]
    widths = [max(len(row[at]) for row in rows if at < len(row)) for at in range(1, len(rows[0]))]
    longest = max(map(cells_wide, names))
    gap = 2 if longest + sum(widths) + 2 * len(widths) <= WIDTH else 1
    room = min(longest, max(WIDTH - sum(widths) - gap * len(widths), 4))
    lines = []
    for name, row in zip(names, rows, strict=True):
        if cells_wide(name) > room:
            lines.append(name)
            name = ""
        cells = "".join(cell.rjust(w + gap) for cell, w in zip(row[1:], widths, strict=False))
        lines.append((name + " " * (room - cells_wide(name)) + cells).rstrip())
    return lines
