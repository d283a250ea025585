"""Packed files and folders give all their rows, or are refused by name."""

import bz2
import gzip
import lzma
import struct
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pytest

import leastwise as lw
from leastwise import limits
from leastwise.temporary import TemporaryFile

FIRST, SECOND = b"x,y\n1,3\n2,5\n3,7\n", b"4,9\n6,13\n7,15\n"
ROWS = pd.DataFrame({"x": [1.0, 2, 4, 7], "y": [3.0, 5, 9, 15]})


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zstd": zstd}


def used(source, *arguments, **options):
    return lw.fit(source, *arguments, **options).to_dict()["rows"]["used"]


@pytest.fixture
def written(monkeypatch):
    """The sizes of what is added to temporary files."""
    sizes, append = [], TemporaryFile.append

    def counted(file, data, subject):
        sizes.append(len(data))
        return append(file, data, subject)

    monkeypatch.setattr(TemporaryFile, "append", counted)
    return sizes


@pytest.mark.parametrize("kind", PACKERS)
def test_every_stream_is_read_or_the_file_is_refused(kind, write):
    first, second = PACKERS[kind](FIRST), PACKERS[kind](SECOND)
    assert used(write(first + second)) == 6
    for at in range(len(second)):
        spoilt = second[:at] + bytes([second[at] ^ 0x55]) + second[at + 1 :]
        for rest in (spoilt, second[: at or 1]):
            try:
                assert used(write(first + rest)) == 6
            except lw.DataError:
                continue


@pytest.mark.parametrize("padding", [4, 8, 4096])
def test_padding_between_xz_streams(padding, write):
    zeros = bytes(padding)
    assert used(write(lzma.compress(FIRST) + zeros + lzma.compress(SECOND) + zeros)) == 6


def test_pzstd_puts_a_frame_to_skip_before_each(write):
    frames = (struct.pack("<III", 0x184D2A50, 4, len(z)) + z for z in map(zstd, (FIRST, SECOND)))
    assert used(write(b"".join(frames))) == 6


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_with_members_of_one_name(tmp_path):
    for rows in (ROWS, ROWS + 10):
        rows.to_csv(tmp_path / "t.csv.zip", mode="a", index=False)
    with pytest.raises(lw.DataError, match=r"2 members called t\.csv"):
        lw.fit(tmp_path / "t.csv.zip")


def test_the_limit_on_unpacking_is_for_the_whole_archive(tmp_path, monkeypatch, written):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(25_000_000, "bytes"))
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.writestr(f"{name}.csv.gz", gzip.compress(FIRST + SECOND * 1_400_000))
    with pytest.raises(lw.DataError, match=r"t\.zip is past the limit"):
        lw.fit(path)
    assert sum(written) < 5_000_000


@pytest.mark.parametrize("kind", PACKERS)
def test_a_packed_file_within_the_limit_is_read(kind, write, monkeypatch):
    content = FIRST + SECOND * 200_000
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(int(1.3 * len(content)), "bytes"))
    assert used(write(PACKERS[kind](content)), se="classical") == 600_003


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_compressed_arrow_file_is_measured_before_it_is_unpacked(
    new, tmp_path, monkeypatch, written
):
    table = pa.table({"x": np.tile([1.0, 2, 4], 200_000), "y": np.tile([1.0, 3, 4], 200_000)})
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with new(str(path := tmp_path / "t.arrow"), table.schema, options=options) as writer:
        writer.write_table(table, 250_000)
    monkeypatch.setattr(limits, "UNPACKING_RATIO", 1)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(9_599_999, "bytes"))
    with pytest.raises(lw.DataError, match="past the limit"):
        lw.fit(path)
    assert not written
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(9_600_000, "bytes"))
    assert used(path) == 600_000


@pytest.mark.parametrize("ordered", [False, True])
def test_a_large_dictionary_is_not_kept_for_each_run(ordered, tmp_path, rng, written):
    rows = 400_000
    names = pa.array(np.arange(rows)).cast(pa.string())
    key = pa.DictionaryArray.from_arrays(np.arange(rows, dtype="i4"), names, ordered=ordered)
    table = pa.table({"key": key, "x": rng.normal(size=rows), "y": rng.normal(size=rows)})
    pyarrow.feather.write_feather(table, path := tmp_path / "t.feather")
    assert used(path, "y", features="x", se="classical") == rows
    assert sum(written) < 17 * rows
    written.clear()
    assert used(pa.RecordBatchReader.from_stream(table), "y", features="x", se="classical") == rows
    assert sum(written) < 2 * table.nbytes


def test_an_arrow_stream_of_1500_columns(tmp_path, rng):
    table = pa.table({f"column {at}": rng.normal(size=9) for at in range(1500)})
    with pa.ipc.new_stream(str(path := tmp_path / "wide"), table.schema) as writer:
        writer.write_table(table)
    slope = np.polyfit(table["column 7"], table["column 9"], 1)[0]
    assert lw.fit(path, "column 9", features=["column 7"]).coef["column 7"] == pytest.approx(slope)


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/00001-6b2c8a1e-0f4d.metadata.json"),
        ("Iceberg", "metadata/v2.metadata.json"),
    ],
)
def test_no_part_of_a_table_with_a_log_is_read(kind, log, tmp_path):
    root = tmp_path / "lake"
    for path in (root / log, file := root / "data" / "g=a" / "part-0.parquet"):
        path.parent.mkdir(parents=True)
        ROWS.to_parquet(path)
    (link := tmp_path / "latest").symlink_to(file.parent)
    with zipfile.ZipFile(packed := tmp_path / "lake.zip", "w") as archive:
        archive.write(root / log, f"lake/{log}")
        archive.write(file, "lake/data/part-0.parquet")
    for source in (root, file.parent, [file], link, packed):
        with pytest.raises(lw.DataError, match=f"{kind} table"):
            lw.fit(source)


def test_other_metadata_beside_a_table_is_passed_over(tmp_path):
    (folder := tmp_path / "download").mkdir()
    (folder / "prices.csv").write_bytes(FIRST)
    (folder / "prices.metadata.json").write_text("{}")
    with zipfile.ZipFile(packed := tmp_path / "download.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    assert used(folder) == used(packed) == 3


@pytest.mark.parametrize("null", ["NULL", "__HIVE_DEFAULT_PARTITION__"])
def test_a_partition_of_nulls_is_missing(null, tmp_path):
    for at, value in enumerate(["a", "b", null]):
        (tmp_path / f"g={value}").mkdir()
        (ROWS + at).to_parquet(tmp_path / f"g={value}" / "data_0.parquet")
    model = lw.fit(tmp_path, "y", missing="drop")
    assert (list(model.coef), model.to_dict()["rows"]["used"]) == (["intercept", "x", "g[b]"], 8)


def test_a_file_that_only_starts_with_repeated_rows_is_not_refused(write, monkeypatch, rng):
    ordinary = pd.DataFrame(rng.normal(size=(20_000, 2))).to_csv(index=False, header=False)
    content = FIRST + SECOND * 300_000 + ordinary.encode()
    monkeypatch.setattr(limits, "UNPACKING_RATIO", 1)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(len(content), "bytes"))
    assert used(write(gzip.compress(content)), se="classical") == 920_003
