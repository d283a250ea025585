"""Tables whose cells format 3 reads otherwise than format 2 did.

Run with release 1.1.0 on the path, this wrote the models in `MODELS` and what they predict.
"""

import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import xlsxwriter

import leastwise as lw

MODELS = Path(__file__).parents[1] / "models" / "reading-of-format-2"


def cases(folder):
    """Each case's table, and the options of its fit."""
    steps = np.arange(24)
    y = np.round(np.sin(steps) + steps % 3, 3)
    dose = np.array([0.1, 0.7, 1.3, 999.9], np.float32)[steps % 4]
    floats = pd.DataFrame({"dose": dose, "y": y})
    moments = pd.date_range("2024-03-01", periods=24, freq="31h", tz="America/New_York")
    zoned = pd.DataFrame({"t": moments, "y": y})
    zoned.to_csv(folder / "offsets.csv", index=False)
    floats.assign(tm=600.0 + steps).to_stata(folder / "float.dta", write_index=False)
    coded = pd.DataFrame({"tm": 600.0 + steps, "g": 1.0 + steps % 3, "y": y})
    labels = {"g": {1: "a", 2: "b", 3: "c"}}
    pyreadstat.write_dta(
        coded, folder / "month.dta", variable_format={"tm": "%tm"}, variable_value_labels=labels
    )
    for at, level in enumerate(["a", "NULL"]):
        (folder / "lake" / f"g={level}").mkdir(parents=True)
        floats[at::2].to_parquet(folder / "lake" / f"g={level}" / "0.parquet", index=False)
    spans = pa.array([pa.MonthDayNano([int(5 * each), 0, 0]) for each in steps])
    money = pa.schema([pa.field("x", pa.int64(), metadata={"POSTGRESQL:type": "money"})])
    with xlsxwriter.Workbook(folder / "times.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(
            0, 0, ["t", *(steps / 30 - 0.3)], book.add_format({"num_format": "h:mm"})
        )
        sheet.write_column(0, 1, ["y", *y])
    in_time = {"formula": "y ~ I(hour(t) >= 12) + I(t >= '2024-03-10') + weekday(t)"}
    return {
        "compared": (floats, {"formula": "y ~ I(dose >= 0.7) + I(dose == 1.3)"}),
        "marker": (floats, {"target": "y", "na_values": "999.9"}),
        "levels": (floats, {"target": "y", "categorical": "dose"}),
        "category": (floats.astype({"dose": "category"}), {"target": "y"}),
        "array": (dose[:, None], {"target": y, "categorical": "x0"}),
        "stata-levels": (folder / "float.dta", {"formula": "y ~ C(dose)"}),
        "stata-month": (folder / "month.dta", {"target": "y", "na_values": "3"}),
        "zone": (zoned, in_time),
        "offsets": (folder / "offsets.csv", in_time),
        "workbook": (folder / "times.xlsx", {"target": "y"}),
        "partition": (folder / "lake", {"formula": "y ~ g"}),
        "interval": (pa.table({"x": spans, "y": y}), {"target": "y"}),
        "money": (pa.table([steps], schema=money).append_column("y", [y]), {"target": "y"}),
    }


if __name__ == "__main__":
    assert lw.__version__ == "1.1.0"
    predictions = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, (table, options) in cases(Path()).items():
            model = lw.fit(table, **options)
            model.save(MODELS / f"{name}.json")
            predictions[name] = model.predict(table).tolist()
    (MODELS / "predictions.json").write_text(json.dumps(predictions) + "\n")
