"""The models that save the parts which those of `kinds` lack: how each is fitted, and is asked."""

import tempfile
from pathlib import Path

from kinds import places, table_of_kinds
from oracles import HOUSES

import leastwise as lw


def _labelled():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "places.dta")
        places().to_stata(path, write_index=False, variable_labels={"x": "Distance (km)"})
        return lw.fit(path, formula="y ~ x + town + region")


def _series():
    panel = HOUSES.with_name("panel.csv")
    formula = "log(sales) ~ lag(log(sales)) + month"
    return lw.fit(
        panel, formula=formula, time="month", unit="store", where="store %in% ('S01', 'S02', 'S03')"
    )


MORE = {
    "series": (_series, lambda model: model.forecast(3)),
    "groups": (
        lambda: lw.fit_each(table_of_kinds(), ["y", "claims"], features="a,z", by="g"),
        lambda models: models.predict_table(table_of_kinds()[:12], interval=0.9),
    ),
    "labelled": (_labelled, lambda model: model.predict_table(places()[:12], 0.9, why=True)),
    "landscape": (
        lambda: lw.fit(table_of_kinds(), formula="y ~ a", solver="gd"),
        lambda model: model.predict_table(table_of_kinds()[:12]),
    ),
}
