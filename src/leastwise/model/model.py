"""The public Model."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from leastwise.checks import check_number
from leastwise.diagnostics.residuals import Points
from leastwise.errors import UsageError
from leastwise.model import file
from leastwise.model.atomic import replacing
from leastwise.model.read_only import ReadOnly
from leastwise.passes.running import running
from leastwise.pipeline.revisit import revisit
from leastwise.present import summary
from leastwise.present.python import with_keywords
from leastwise.results.prediction import Interval, Prediction, check_interval
from leastwise.results.record import Fit
from leastwise.spec.keywords import speaking_python
from leastwise.tables.opening import open_table
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Floats = NDArray[np.float64]
IntervalKind = Literal["prediction", "confidence"]
PlotKind = Literal[
    "coefficients",
    "loss",
    "path",
    "cv",
    "curve",
    "predicted",
    "residuals",
    "qq",
    "influence",
    "roc",
    "calibration",
]
_TABLE_COLUMNS = ("coef", "std_coef", "stderr", "statistic", "p_value", "ci_low", "ci_high")


class Reading(TypedDict, total=False):
    """The keywords that say how a file is read, as in `fit`."""

    separator: str | None
    decimal: str | None
    thousands: str | None
    na_values: str | list[Any] | None
    skip_rows: int | None
    header: bool
    encoding: str | None
    sheet: str | int | None
    date_format: str | None


def reading_for(fit: Fit, options: ReadOptions) -> ReadOptions:
    """Where they leave it open, new rows mean by their markers and marks what training did."""
    design = fit.design
    return replace(
        options,
        na_values=design.na_values if options.na_values is None else options.na_values,
        expected=tuple(each.name for each in design.inputs),
        remembered=design.notations,
    )


def _is_one_row(data: Any, fit: Fit) -> bool:
    """A pandas Series is a column, unless its labels are the model's columns, as in iloc[0]."""
    if not (hasattr(data, "iloc") and data.ndim == 1) or hasattr(data, "dask"):
        return False
    names = {each.name for each in fit.design.inputs}
    if len(names) == 1 and (str(data.name) in names or fit.design.array_width):
        return False
    return names <= set(map(str, data.index))


class Model:
    """A fitted model, from `fit` or `load`. It holds none of the rows that it was fitted to."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def __reduce__(self) -> tuple[type["Model"], tuple[Fit]]:
        return Model, (self._fit,)

    def _by_term(self, field: str) -> Mapping[str, float]:
        pairs = ((term.name, getattr(term, field)) for term in self._fit.result.terms)
        return ReadOnly({name: math.nan if v is None else v for name, v in pairs})

    @cached_property
    def coef(self) -> Mapping[str, float]:
        """Each term's coefficient in the data's own units; NaN for a term that was left out."""
        return self._by_term("coef")

    @cached_property
    def stderr(self) -> Mapping[str, float]:
        """Each term's standard error; NaN where there is none."""
        return self._by_term("stderr")

    @property
    def findings(self) -> list[dict[str, Any]]:
        """What to know before trusting the model: a `code`, `columns` and a `message` for each."""
        return list(file.to_plain(with_keywords(self._fit).result.findings))

    def summary(self) -> str:
        """The text that `leastwise fit` prints, with options spelt as keywords."""
        return summary.summary(with_keywords(self._fit))

    def to_dict(self) -> dict[str, Any]:
        """The object that `leastwise fit --json` prints."""
        result: dict[str, Any] = file.to_plain(self._fit.result)
        return result

    def table(self) -> dict[str, list[Any]]:
        """The coefficient table by columns, for `pandas.DataFrame` or `polars.DataFrame`."""
        fields = list(_TABLE_COLUMNS)
        if (ratio := self._fit.family.ratio) is not None:
            fields.append(ratio.key)
        return {"name": list(self.coef)} | {f: list(self._by_term(f).values()) for f in fields}

    @speaking_python()
    def predict(
        self, data: Any, *, within_range: bool = False, **reading: Unpack[Reading]
    ) -> Floats:
        """One prediction for each row, in the target's own units; NaN where there is none.

        A logistic model gives probabilities. A table's columns are matched by name, and a bare
        array's by position. With `within_range`, a row whose numbers lie well outside those of the
        training rows gets none.

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2, 3], "y": [3, 5, 7]}, "y")
        >>> model.predict({"x": [10, None]})
        array([21., nan])
        """
        return self._score(data, None, within_range, reading)[0]

    @speaking_python()
    def interval(
        self,
        data: Any,
        level: float = 0.95,
        kind: IntervalKind = "prediction",
        *,
        within_range: bool = False,
        **reading: Unpack[Reading],
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for each row.

        A "prediction" interval is for a new row of weight 1, and a "confidence" interval for the
        mean of such rows. For a logistic model both bound the probability.
        """
        check_number("level", level, 0, 1, kind="open")
        check_interval(self._fit, Interval(level, kind))
        _, lower, upper = self._score(data, Interval(level, kind), within_range, reading)
        return lower, upper

    def _score(
        self, data: Any, interval: Interval | None, within_range: bool, reading: Reading
    ) -> list[Floats]:
        if _is_one_row(data, self._fit):
            data = data.to_dict()
        options = reading_for(self._fit, read_options(**reading))
        with (
            open_table(data, options, None, self._fit.design.array_names) as table,
            running() as runner,
        ):
            job = Prediction(self._fit, table, interval, "withhold" if within_range else "ignore")
            blocks = list(job.run(runner, lambda _, scored: scored.values))
        count = 1 if interval is None else 3
        return [np.concatenate([np.zeros(0), *(b[at] for b in blocks)]) for at in range(count)]

    @speaking_python()
    def _with_rows(self, data: Any, reading: Reading) -> tuple[Fit, Points | None]:
        if data is None:
            return self._fit, None
        options, beside = reading_for(self._fit, read_options(**reading)), {}
        if isinstance(data, tuple) and not all(isinstance(d, str | os.PathLike) for d in data):
            design = self._fit.design
            beside = dict(zip((design.target.name, design.weights or ""), data[1:], strict=False))
            data = data[0]
        with (
            open_table(data, options, beside, self._fit.design.array_names) as table,
            running() as runner,
        ):
            return revisit(self._fit, table, runner)

    @overload
    def plot(
        self, kind: None = None, *, data: Any = None, **reading: Unpack[Reading]
    ) -> "dict[str, Figure]": ...

    @overload
    def plot(self, kind: PlotKind, *, data: Any = None, **reading: Unpack[Reading]) -> "Figure": ...

    def plot(
        self, kind: PlotKind | None = None, *, data: Any = None, **reading: Unpack[Reading]
    ) -> Any:
        """The Matplotlib figure of one kind, or a dict of all that apply.

        "coefficients", "loss", "path" and "cv" need no rows. "curve", "predicted", "residuals",
        "qq", "influence", "roc" and "calibration" need `data`: a table that holds the target, or
        a tuple (X, y) or (X, y, weights).
        """
        from leastwise.present.plots import figures

        if not isinstance(kind, str | None):
            raise UsageError("Give the rows to plot by keyword: model.plot(data=...).")
        fit, points = self._with_rows(data, reading)
        drawn = figures(fit, points)
        if kind is not None and kind not in drawn:
            hint = " Plots of rows need data=." if data is None else ""
            raise UsageError(f"This model's plots are {', '.join(drawn)}, not {kind!r}.{hint}")
        return drawn if kind is None else drawn[kind]

    def report(
        self, path: str | os.PathLike[str], data: Any = None, **reading: Unpack[Reading]
    ) -> None:
        """Write one self-contained HTML page. With `data`, as in `plot`, it checks those rows."""
        from leastwise.present.report import report

        fit, points = self._with_rows(data, reading)
        page = report(with_keywords(fit), points)
        with replacing(path) as output:
            output.write(page.encode())

    @speaking_python()
    def to_sql(self, dialect: Literal["duckdb", "sqlite"] = "duckdb") -> str:
        """The prediction as one SQL expression, for "duckdb" or "sqlite"."""
        from leastwise.present.sql.prediction import to_sql

        return to_sql(self._fit, dialect)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. If that fails, an existing file stays as it was."""
        with replacing(path) as output:
            output.write(file.to_bytes(self._fit))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from leastwise.present.html import render

        return render("notebook.html", with_keywords(self._fit))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` or `leastwise fit -o` wrote."""
    return Model(file.read(path))
