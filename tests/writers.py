"""Ways to save a frame, one for each binary or packed format."""

import bz2
import gzip
import lzma
import zipfile

import pyarrow as pa
import pyreadstat


def packed(compress):
    return lambda rows, path: path.write_bytes(compress(rows.to_csv(index=False).encode()))


def zipped(rows, path):
    half = len(rows) // 2
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/b-10.csv", rows[half:].to_csv(index=False))
        archive.writestr("data/b-9.csv.gz", gzip.compress(rows[:half].to_csv(index=False).encode()))
        archive.writestr("__MACOSX/data/._b-9.csv", b"\0\5\x16\7")


def arrow_stream(rows, path):
    with pa.ipc.new_stream(str(path), (table := pa.table(rows)).schema) as writer:
        writer.write_table(table, 7)


WRITERS = {
    "Stata": lambda rows, path: rows.fillna({"city": ""}).to_stata(path, write_index=False),
    "Stata 118": lambda rows, path: pyreadstat.write_dta(rows, path),
    "SPSS": lambda rows, path: pyreadstat.write_sav(rows, path),
    "SPSS compressed": lambda rows, path: pyreadstat.write_sav(rows, path, compress=True),
    "SAS": lambda rows, path: pyreadstat.write_xport(rows, path),
    "Feather": lambda rows, path: rows.set_axis(rows.index[::-1].tolist()).to_feather(path),
    "Feather stream": arrow_stream,
    "JSON": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
    "gzip": packed(gzip.compress),
    "bzip2": packed(bz2.compress),
    "xz": packed(lzma.compress),
    "zstd": packed(lambda data: pa.compress(data, "zstd", asbytes=True)),
    "zip": zipped,
}
