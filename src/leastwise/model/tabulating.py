"""The public function `tabulate`, and the writing of its table to a file."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from leastwise.design.spec.options import Names
from leastwise.errors import UsageError, listing
from leastwise.inference.results.record import Fit
from leastwise.messages import option, speaking_python
from leastwise.model.answer import Text
from leastwise.model.atomic import replacing
from leastwise.model.model import Model
from leastwise.model.overwriting import check_no_input
from leastwise.present.python import with_keywords
from leastwise.present.tabulation.content import content
from leastwise.present.tabulation.documents import write_document, write_workbook
from leastwise.present.tabulation.formats import tabulated
from leastwise.present.tabulation.style import Style

_TEXTS = {".txt": "text", ".md": "markdown", ".tex": "latex", ".html": "html", ".csv": "csv"}
_DOCUMENTS = {".docx": write_document, ".xlsx": write_workbook}


@speaking_python()
def tabulate(
    models: Model | Sequence[Model] | Mapping[str, Model],
    to: Literal["text", "markdown", "latex", "html", "csv"] = "text",
    *,
    keep: Names = None,
    ratios: bool = False,
    labels: Mapping[str, str] | str | None = None,
    digits: int | None = None,
    stars: Sequence[float] | str | None = None,
    path: str | os.PathLike[str] | None = None,
) -> str:
    """Models side by side, as journals print them. A dict's keys head the columns.

    `keep` names the terms to show, or columns for all of their terms. `ratios` gives odds or rate
    ratios with their intervals. `labels` maps terms, columns or targets to the names to show.
    `digits` is the number of decimal places, and `stars` the p-values that earn a star each. With
    `path`, the table is also written to a file, in the format that its ending names.
    """
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, Model | str) else models
        models = {f"({at})": each for at, each in enumerate(listed, 1)}
    if not all(isinstance(each, Model) for each in models.values()):
        raise UsageError("tabulate takes fitted models. For a saved one, use leastwise.load(path).")
    fits = {str(label): with_keywords(each._fit) for label, each in models.items()}
    style = Style.of(keep=keep, ratios=ratios, labels=labels, digits=digits, stars=stars)
    if path is not None:
        for origin in (each._origin for each in models.values()):
            check_no_input(os.fspath(path), [*origin.tables(), *origin.versions])
        write_table(fits, style, None if to == "text" else to, os.fspath(path))
    return Text(tabulated(fits, style, to))


def write_table(fits: Mapping[str, Fit], style: Style, to: str | None, path: str) -> None:
    """A step that writes the table as `to` or, without that, as the path's ending names."""
    ending = os.path.splitext(path)[1].lower()
    if ending in _DOCUMENTS and to is not None:
        raise UsageError(f"A {ending} file has its own format, so leave out " + option("to") + ".")
    if ending not in (*_TEXTS, *_DOCUMENTS):
        endings = listing([*_DOCUMENTS, *_TEXTS]).replace(" and ", " or ")
        raise UsageError(f"End the name of the table's file in {endings}.")
    with replacing(path) as output:
        if ending in _DOCUMENTS:
            _DOCUMENTS[ending](content(fits, style), output)
        else:
            output.write(f"{tabulated(fits, style, to or _TEXTS[ending])}\n".encode())
