"""The format of a file, told by its first bytes, since standard input has no name to go by."""

import re

from leastwise.errors import DataError
from leastwise.tables.files.json_lines import AS_LINES
from leastwise.tables.files.packed import zip_members
from leastwise.tables.source import Source

_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
# The formats that are read, each with the pattern of its first bytes.
_READ = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a frame to skip
    "zip": rb"PK\x03\x04",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0|\xff{4}...\0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "SPSS": rb"\$FL[23]@",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}",
    "JSON lines": _TEXT_START + rb'\{\s*"[^"]*"\s*:',
}
_CONVERT = "Save its table as CSV or Parquet."
_UNPACK = "Unpack it first."
_AS_SAV = "Save it as .sav or CSV."
# Formats that are recognised but not read, so that none is mistaken for text in another encoding.
_REFUSED = {
    "a JSON array": (_TEXT_START + rb'\[\s*\{\s*"', AS_LINES),
    "a Feather file of version 1": (rb"FEA1\0", _CONVERT),
    "an SQLite database": (rb"SQLite format 3\0", _CONVERT),
    "a DuckDB database": (rb".{8}DUCK[^ -~]", _CONVERT),
    "an Access database": (rb"\0\x01\0\0Standard", _CONVERT),
    "an R data file": (rb"X\n\0\0\0|RDX[23]\n", _CONVERT),
    "an SPSS portable file": (rb".{40}ASCII SPSS PORT FILE|.{456,480}SPSSPORT", _AS_SAV),
    "a SAS CPORT file": (rb"\*\*COMPRESSED\*\* ", _CONVERT),
    "an HDF5 file": (rb"\x89HDF", _CONVERT),
    "a NetCDF file": (rb"CDF[\x01\x02\x05]", _CONVERT),
    "a MATLAB file": (rb"MATLAB \d\.\d MAT-file", _CONVERT),
    "a NumPy file": (rb"\x93NUMPY", _CONVERT),
    "a Python pickle": (rb"\x80[\x02-\x05]", _CONVERT),
    "an ORC file": (rb"ORC[\0-\x08\x0e-\x1f]|ORC\n[\0-\x1f]", _CONVERT),
    "an Avro file": (rb"Obj\x01", _CONVERT),
    "a PDF document": (rb"%PDF-", _CONVERT),
    "a picture": (rb"\x89PNG|\xff\xd8\xff", _CONVERT),
    "a 7-Zip archive": (rb"7z\xbc\xaf", _UNPACK),
    "a RAR archive": (rb"Rar!\x1a", _UNPACK),
    "packed with LZ4": (rb"\x04\x22\x4d\x18", _UNPACK),
    "a tar archive": (rb".{257}ustar(?:\0|  \0)", "Unpack it first, and give the folder."),
}
# Formats that are zip archives inside, by a file that each holds.
_IN_ZIP = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint file",
    "Index/Document.iwa": "an Apple Numbers file",
}


def kind_of(source: Source) -> str:
    """The name of a source's format, or "text". A known format that is not read is refused."""
    start = source.read(0, 1024)
    for name, (pattern, remedy) in _REFUSED.items():
        if re.match(pattern, start, re.DOTALL):
            raise _not_read(source, name, remedy)
    named = "Parquet" if start and source.name.lower().endswith(".parquet") else "text"
    kind = next((k for k, pattern in _READ.items() if re.match(pattern, start, re.DOTALL)), named)
    if kind != "zip":
        return kind
    members = zip_members(source)
    for member in _IN_ZIP.keys() & members:
        raise _not_read(source, _IN_ZIP[member], _CONVERT)
    is_book = "content.xml" in members or any(name.startswith("xl/") for name in members)
    return "workbook" if is_book else "zip"


def _not_read(source: Source, kind: str, remedy: str) -> DataError:
    return DataError(f"{source.name} is {kind}, which leastwise does not read. {remedy}")
