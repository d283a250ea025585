"""The facts in the headers of SPSS and SAS transport files that pyreadstat does not pass on."""

import re
import struct
from collections.abc import Sequence

from leastwise.errors import DataError
from leastwise.tables.source import Source, damaged

_RECORD = 80  # bytes of a transport file
_HEADER = re.compile(rb"HEADER RECORD\*{7}(MEMBER|MEMBV8|OBS|OBSV8) +HEADER RECORD!{7}")
_SPSS_HEADER = 176  # bytes


def least_transport_rows(source: Source, width: int) -> int:
    """The number of rows that a SAS transport file declares, or 0 if it declares none.

    A file with several tables, or one that ends inside a row, is refused. Rows of `width` bytes
    follow the OBS header, and blanks fill the last record (SAS, TS-140).
    """
    if source.size % _RECORD:
        raise damaged(source.name, "SAS transport", "its last record is not whole")
    members = 0
    start = source.size
    step = _RECORD << 16
    for offset in range(0, source.size, step):
        for match in _HEADER.finditer(source.read(offset, offset + step)):
            if match.start() % _RECORD == 0 and match[1].startswith(b"MEMB"):
                members += 1
            elif match.start() % _RECORD == 0:
                start = offset + match.start() + _RECORD
    if members > 1:
        raise DataError(
            f"{source.name} holds {members} tables, and leastwise reads a SAS transport file of "
            "one. Export each table to a file of its own."
        )
    rest = source.read(source.size - (source.size - start) % max(width, 1), source.size)
    if len(rest) >= _RECORD or rest.strip(b" \0"):
        raise damaged(source.name, "SAS transport", "its last row is not whole")
    header = source.read(start - _RECORD, start)
    count = header[48:63].strip()  # which only version 8 fills in
    return int(count) if b"OBSV8" in header and count.isdigit() else 0


def spss_weight(source: Source, names: Sequence[str]) -> str | None:
    """The column that WEIGHT BY named when an SPSS file was saved, if any.

    The header gives the column's position among the variable records. Such a record holds a short
    name, which a later record pairs with the full name (PSPP's developers' guide, "System File
    Format").
    """
    with source.opened() as file:
        header = file.read(_SPSS_HEADER)
        order = "<" if header[64] in (2, 3) else ">"
        (place,) = struct.unpack_from(f"{order}i", header, 76)
        short = b""
        for _ in range(place):
            kind, _, has_label, gaps, short = struct.unpack(f"{order}4i8x8s", file.read(32))
            if kind != 2:
                return None
            label = struct.unpack(f"{order}i", file.read(4))[0] if has_label else 0
            file.seek(-(-label // 4) * 4 + 8 * abs(gaps), 1)
        if not (short := short.strip()):
            return None
        pairs = re.findall(
            rb"[\0-\x1f]" + re.escape(short) + rb"=([^\0-\x1f]+)", file.read(1 << 24)
        )
    spelt = [each.decode(errors="replace").casefold() for each in (*pairs[:1], short)]
    by_folded = {name.casefold(): name for name in names}
    return next((by_folded[each] for each in spelt if each in by_folded), spelt[0])
