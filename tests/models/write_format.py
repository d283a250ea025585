"""Saves one model of each kind in the current format, once, when that format is released.

PYTHONPATH=tests .venv/bin/python tests/models/write_format.py
"""

import contextlib
from pathlib import Path

import pandas as pd
from kinds import KINDS, table_of_kinds
from saved_kinds import MORE

import leastwise as lw
from leastwise.model.migration import VERSION

folder = Path(__file__).with_name(f"format-{VERSION}")
folder.mkdir()  # which fails if it is there: a released format's files are never written again
table = table_of_kinds()
rows = table[::12].reset_index(drop=True)
rows.loc[0, "g"], rows.loc[1, "firm"], rows.loc[2, "b"], rows.loc[3, "a"] = "new", "new", None, 9.0
rows.to_csv(folder / "rows.csv", index=False)
for kind, options in KINDS.items():
    model = lw.fit(table, **options)
    model.save(folder / f"{kind}.json")
    expected = {"prediction": model.predict(folder / "rows.csv")}
    with contextlib.suppress(lw.UsageError):
        expected["lower"], expected["upper"] = model.interval(folder / "rows.csv")
    columns = pd.concat(
        [pd.DataFrame(each).add_prefix(name) for name, each in expected.items()], axis=1
    )
    columns.to_csv(folder / f"{kind}.csv", index=False, na_rep="NA")
(folder / "more").mkdir()
for kind, (fit, answer) in MORE.items():
    fit().save(path := folder / "more" / f"{kind}.json")
    expected = pd.DataFrame(answer(lw.load(path))).select_dtypes("float")
    expected.to_csv(path.with_suffix(".csv"), index=False, na_rep="NA")
