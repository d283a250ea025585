"""The look that all plots share."""

import io
import textwrap
from functools import cache
from typing import Any

from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from leastwise.errors import counted
from leastwise.inference.results.record import Fit
from leastwise.present.text import rounded, safe

BLUE = "#2563a8"
ORANGE = "#d9731a"
GREY = "#8a929c"
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC"),
    *("Hiragino Sans GB", "WenQuanYi Zen Hei", "Arial Unicode MS"),
)


class _ShownFigure(Figure):
    """A figure that a notebook can show. A plain Figure needs pyplot, which is never set up."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


@cache
def text_style() -> dict[str, Any]:
    """The settings for users' text: it is never read as mathematics, and any script has a font."""
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [name for name in _WIDE_FONTS if name in installed][:1]
    return {"parse_math": False, "fontfamily": ["DejaVu Sans", *fallbacks, "sans-serif"]}


def wrapped(text: str, width: int = 40) -> str:
    """The text wrapped to this width. If it needs more than six lines, its middle is left out."""
    lines = textwrap.wrap(safe(text), width)
    return "\n".join(lines if len(lines) <= 6 else [*lines[:3], "…", *lines[-2:]])


def new_axes(title: str, x: str, y: str, height: float = 3.5, width: float = 4.8) -> Any:
    """Titled and labelled axes, on a new figure."""
    axes = _ShownFigure(figsize=(width, height), layout="constrained").add_subplot()
    axes.set_title(wrapped(title), loc="left", fontweight="bold", fontsize=11, **text_style())
    axes.set_xlabel(wrapped(x, 60), **text_style())
    axes.set_ylabel(wrapped(y), **text_style())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ed", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)
    axes.locator_params(nbins=5)
    return axes


def dots(axes: Any, x: Any, y: Any) -> None:
    """A step that draws a dot for each row."""
    size, alpha = (18, 0.7) if len(x) < 300 else (8, 0.4)
    axes.scatter(x, y, s=size, alpha=alpha, color=BLUE, linewidths=0, rasterized=True)


def legend(axes: Any, labels: dict[Any, str]) -> None:
    """A step that adds a legend with a label for each of these artists. Labels stay text."""
    texts = axes.legend(list(labels), [""] * len(labels), frameon=False, fontsize=9).get_texts()
    for text, label in zip(texts, labels.values(), strict=True):
        text.set(text=wrapped(label), **text_style())


def diagonal(axes: Any, through: float = 0.0) -> None:
    """A step that draws the line y = x."""
    axes.axline((through, through), slope=1, color=ORANGE, linewidth=1.2)


def of_training(fit: Fit) -> str:
    """The footnote of a plot of the model, which counts the training rows."""
    return f"Fitted to {counted(fit.result.rows.used, 'row')}"


def finished(axes: Any, rows: str) -> Figure:
    """The figure, with a line that says which rows it shows."""
    figure: Figure = axes.figure
    figure.supxlabel(
        wrapped(rows, 75), x=0.01, ha="left", fontsize=8, color="#59626d", **text_style()
    )
    return figure


def as_image(figure: Figure, ending: str) -> bytes:
    """A figure as the bytes of a file: "png", at the resolution of print, "svg" or "pdf"."""
    figure.savefig(image := io.BytesIO(), format=ending, dpi=300)
    return image.getvalue()


def plain_numbers(axis: Any) -> None:
    """A step that labels ticks in full, as in 250,000, with no factor or offset in a corner."""

    def label(value: float, _: object) -> str:
        could_be_year = all(1500 < end < 2200 for end in axis.get_view_interval())
        return f"{value:g}" if could_be_year else rounded(value, 9).replace("-", "−")

    axis.set_major_formatter(label)


def dates_along(axis: Any) -> None:
    """A step that labels an axis with dates. Its numbers must be days since 1970."""
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
