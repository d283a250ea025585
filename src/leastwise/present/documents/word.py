"""A Word file of paragraphs and ruled tables (ECMA-376, part 1, section 17). Text stays text."""

import re
import zipfile
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple
from xml.sax.saxutils import escape

from leastwise.present.documents.office import SCHEMAS, XML, content_types, links
from leastwise.present.text import Cells, cells_wide

RAISED = "\0"  # what follows this in a cell is raised, as stars are
# Word measures lengths in twentieths of a point, and letters in halves of one.
_LETTER_WIDTH = 105  # an ample one, at 10 points
_PAGE = (11906, 16838)  # A4
_MARGIN = 1440
_MOST_SQUEEZE = 1.25  # past which a table turns the page on its side


class Ruled(NamedTuple):
    """A table as runs of rows, with a rule around each. The first run is the header."""

    runs: Sequence[Cells]

    @property
    def widths(self) -> list[int]:
        columns = zip(*(row for run in self.runs for row in run), strict=True)
        return [_LETTER_WIDTH * (max(map(cells_wide, each)) + 2) for each in columns]


def write_word(pieces: Sequence[str | Ruled], output: BinaryIO) -> None:
    """A step that writes a document. Its text must have no control characters but `RAISED`."""
    widest = max((sum(each.widths) for each in pieces if isinstance(each, Ruled)), default=0)
    is_wide = widest > _MOST_SQUEEZE * (_PAGE[0] - 2 * _MARGIN)
    across, down = _PAGE[::-1] if is_wide else _PAGE
    body = "".join(
        _table(each, across - 2 * _MARGIN) if isinstance(each, Ruled) else _paragraph(each, "left")
        for each in pieces
    )
    margins = " ".join(f'w:{side}="{_MARGIN}"' for side in ("top", "right", "bottom", "left"))
    page = (
        f'<w:pgSz w:w="{across}" w:h="{down}" w:orient="{"landscape" if is_wide else "portrait"}"/>'
        f'<w:pgMar {margins} w:header="720" w:footer="720" w:gutter="0"/>'
    )
    main = "word/document.xml"
    members = {
        "[Content_Types].xml": content_types({main: "wordprocessingml.document.main"}),
        "_rels/.rels": links(officeDocument=main),
        main: f'<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main"><w:body>{body}'
        f"<w:sectPr>{page}</w:sectPr></w:body></w:document>",
    }
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in members.items():
            archive.writestr(name, XML + xml)


def _table(table: Ruled, room: int) -> str:
    widths = table.widths
    widths = [round(width * min(room / sum(widths), 1.0)) for width in widths]
    rows = []
    for number, run in enumerate(table.runs):
        for at, cells in enumerate(run):
            sides = ["top"] * (at == 0) + ["bottom"] * (at == len(run) - 1)
            rows.append(_row(cells, widths, sides, repeats=number == 0))
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblLayout w:type="fixed"/>'
        '<w:tblCellMar><w:left w:w="60" w:type="dxa"/><w:right w:w="60" w:type="dxa"/>'
        f"</w:tblCellMar></w:tblPr><w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )


def _row(cells: list[str], widths: list[int], sides: list[str], repeats: bool) -> str:
    """A row's XML, with a rule on these sides. A header `repeats` on every page."""
    rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
    xml = "".join(
        f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/><w:tcBorders>{rules}</w:tcBorders>'
        f"</w:tcPr>{_paragraph(cell, 'center' if at else 'left')}</w:tc>"
        for at, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )
    return f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * repeats}</w:trPr>{xml}</w:tr>"


def _paragraph(text: str, alignment: str) -> str:
    font = '<w:rFonts w:ascii="Times New Roman" w:hAnsi="Times New Roman"/><w:sz w:val="20"/>'
    styles = font, f'{font}<w:vertAlign w:val="superscript"/>'
    pieces = re.sub("[\ufffe\uffff]", "\ufffd", escape(text)).split(RAISED)
    runs = "".join(
        f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{piece}</w:t></w:r>'
        for style, piece in zip(styles, pieces, strict=False)
        if piece
    )
    layout = f'<w:spacing w:before="20" w:after="20"/><w:jc w:val="{alignment}"/>'
    return f"<w:p><w:pPr>{layout}<w:rPr>{font}</w:rPr></w:pPr>{runs}</w:p>"
