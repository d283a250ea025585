"""Peak memory on streams and folders."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import COMMAND, FOLDER, as_frame, csv_file, process, regression, row, script

STREAM = """
import numpy as np, pyarrow as pa, leastwise as lw
rng, names = np.random.default_rng(0), [*(f"x{at}" for at in range(20)), "y"]
batches = (pa.record_batch(list(rng.normal(size=(21, 50_000))), names) for _ in range(100))
stream = pa.RecordBatchReader.from_batches(pa.schema((n, pa.float64()) for n in names), batches)
assert lw.fit(stream, "y", se="hc1").to_dict()["rows"]["used"] == 5_000_000
"""
WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}


def stream():
    file = process(*COMMAND, "fit", csv_file(5_000_000), "--se", "hc1")[1]
    row("Peak memory, an Arrow stream of 5,000,000 x 21", script(STREAM)[1], "a CSV", file, "MB")


def folders():
    file = process(*COMMAND, "fit", csv_file(5_000_000))[1]
    for ending, write in WRITERS.items():
        if not (folder := FOLDER / f"folder-{ending}").exists():
            table = pa.table(as_frame(*regression(2_000_000, 20)).round(5))
            for at in range(1000):
                (own := folder / f"day={at // 10}").mkdir(parents=True, exist_ok=True)
                write(table.slice(2000 * at, 2000), own / f"part-{at}.{ending}")
        memory = process(*COMMAND, "fit", folder, "-y", "y")[1]
        row(f"Peak memory, 1,000 .{ending} files of 2,000 x 21", memory, "one CSV", file, "MB")
