"""The public Model."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from leastwise.checks import check_number
from leastwise.design.expression import columns_in
from leastwise.errors import UsageError
from leastwise.model import file
from leastwise.model.answer import Answer, Text
from leastwise.model.atomic import replacing
from leastwise.model.read_only import ReadOnly
from leastwise.passes.runner import Runner
from leastwise.passes.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.revisit import revisit
from leastwise.pipeline.story import Story, of_later_rows
from leastwise.pipeline.updating.update import summary_of, update
from leastwise.present import answers, summary
from leastwise.present.coefficients import SUMMARY_ALL
from leastwise.present.python import with_keywords
from leastwise.questions.evaluation import evaluate
from leastwise.questions.explanation import explain
from leastwise.questions.profiles import profiles
from leastwise.questions.wald import Coefficients
from leastwise.results.intervals import Interval, check_interval
from leastwise.results.prediction import Prediction
from leastwise.results.record import Fit
from leastwise.results.rows import given_rows
from leastwise.spec.keywords import speaking_python
from leastwise.spec.options import Names
from leastwise.tables.opening import open_table
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Floats = NDArray[np.float64]
IntervalKind = Literal["prediction", "confidence"]
PlotKind = Literal[
    "effect",
    "coefficients",
    "loss",
    "path",
    "cv",
    "time",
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
        return ReadOnly({name: v if isinstance(v, float) else math.nan for name, v in pairs})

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

    @property
    def vcov(self) -> Floats:
        """The covariance of `coef`, in its order and units; NaN for a term with no `stderr`."""
        return Coefficients(self._fit).covariance()

    def summary(self, *, all: bool = False) -> str:
        """The text that `leastwise fit` prints, with options spelt as keywords.

        With `all`, no category is folded and no findings are merged.
        """
        return summary.summary(with_keywords(self._fit), all, SUMMARY_ALL)

    def to_dict(self) -> dict[str, Any]:
        """The object that `leastwise fit --json` prints."""
        result: dict[str, Any] = file.to_plain(self._fit.result)
        return result

    def table(self) -> dict[str, list[Any]]:
        """The coefficient table by columns, for `pandas.DataFrame` or `polars.DataFrame`."""
        fields = list(_TABLE_COLUMNS)
        if (ratio := self._fit.family.ratio) is not None:
            fields += [ratio.key, "ratio_low", "ratio_high"]
        return {"name": list(self.coef)} | {f: list(self._by_term(f).values()) for f in fields}

    @speaking_python()
    def predict(
        self, data: Any, *, within_range: bool = False, **reading: Unpack[Reading]
    ) -> Floats:
        """One prediction for each row, in the target's own units; NaN where there is none.

        A logistic model gives probabilities, and a multinomial one a column of them for each of
        `to_dict()["classes"]`. A table's columns are matched by name, and a bare array's by
        position. With `within_range`, a row whose numbers lie well outside those of the training
        rows gets none.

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
        count, classes = 1 if interval is None else 3, self._fit.result.classes
        none = np.zeros((0, len(classes)) if classes else 0)
        return [np.concatenate([none, *(b[at] for b in blocks)]) for at in range(count)]

    @contextmanager
    def _opened(self, data: Any, reading: Reading) -> Iterator[tuple[Table, Runner]]:
        """`data` may also be a tuple (X, y) or (X, y, weights)."""
        design, beside = self._fit.design, {}
        if isinstance(data, tuple) and not all(isinstance(d, str | os.PathLike) for d in data):
            if len(data) > 2 and design.weights is None:
                raise UsageError("This model was fitted without weights, so give (X, y) alone.")
            roles = columns_in(design.target.expression)[0], design.weights or ""
            beside = dict(zip(roles, data[1:], strict=False))
            data = data[0]
        with (
            speaking_python(),
            open_table(
                data, reading_for(self._fit, read_options(**reading)), beside, design.array_names
            ) as table,
            running() as runner,
        ):
            yield table, runner

    @speaking_python()
    def test(self, *hypotheses: str | Sequence[str]) -> dict[str, Any]:
        """One joint Wald test of linear hypotheses, such as "a = 2*b", or of a whole column.

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}, "y")
        >>> round(model.test("x = 1")["estimate"], 6)
        0.1
        """
        texts: list[Any] = [
            one
            for each in hypotheses
            for one in (each if isinstance(each, list | tuple) else [each])
        ]
        found = Coefficients(self._fit).test(texts)
        return Answer(found, answers.of_test(self._fit, found))

    def explain(
        self, data: Any, *, where: str | None = None, **reading: Unpack[Reading]
    ) -> dict[str, Any]:
        """The `columns` by importance, with their effects averaged over these rows."""
        with self._opened(data, reading) as (table, runner):
            rows = given_rows(self._fit, rows_where(table, where), runner, labelled=False)
            found = explain(self._fit, rows)
        return Answer(found, answers.of_explanation(self._fit, found))

    def evaluate(
        self,
        data: Any,
        *,
        threshold: float | None = None,
        where: str | None = None,
        **reading: Unpack[Reading],
    ) -> dict[str, Any]:
        """The errors on rows that hold the target, or on a tuple (X, y), beside a baseline.

        Of two classes, a row counts as the modelled one from a probability of `threshold`.
        """
        with self._opened(data, reading) as (table, runner):
            rows = given_rows(self._fit, rows_where(table, where), runner, labelled=True)
            found = evaluate(self._fit, rows, threshold)
        return Answer(found, answers.of_evaluation(self._fit, found))

    def update(
        self,
        data: Any,
        *,
        skip_bad_rows: bool = False,
        allow: Names = None,
        **reading: Unpack[Reading],
    ) -> "Model":
        """A new model, as if these rows had been fitted too. It needs `fit(updatable=True)`.

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2], "y": [3, 5]}, "y", updatable=True)
        >>> dict(model.update({"x": [3], "y": [10]}).coef)
        {'intercept': -1.0, 'x': 3.5}
        """
        with speaking_python():
            summary_of(self._fit)  # before a stream is used up
        with self._opened(data, reading) as (table, runner):
            return Model(update(self._fit, table, runner, skip_bad_rows, allow))

    @overload
    def plot(
        self, kind: None = None, *, data: Any = None, **reading: Unpack[Reading]
    ) -> "dict[str, Figure]": ...

    @overload
    def plot(
        self,
        kind: PlotKind,
        *,
        data: Any = None,
        terms: Names = None,
        column: str | None = None,
        **reading: Unpack[Reading],
    ) -> "Figure": ...

    def plot(
        self,
        kind: PlotKind | None = None,
        *,
        data: Any = None,
        terms: Names = None,
        column: str | None = None,
        **reading: Unpack[Reading],
    ) -> Any:
        """The Matplotlib figure of one kind, or a dict of all that apply.

        "coefficients", "loss", "path" and "cv" need no rows. "time", "curve", "predicted",
        "residuals", "qq", "influence", "roc" and "calibration" need `data`: a table that holds the
        target, or a tuple (X, y) or (X, y, weights). With `terms`, the names of some terms or
        columns, "coefficients" shows those in their own order and units, as for an event study.
        "effect" shows the average prediction over `data` as one `column` changes.
        """
        from leastwise.present.plots.figures import figures
        from leastwise.present.plots.of_model import chosen_terms

        if not isinstance(kind, str | None):
            raise UsageError("Give the rows to plot by keyword: model.plot(data=...).")
        if terms is not None:
            if kind != "coefficients":
                raise UsageError('terms= is for plot("coefficients").')
            return chosen_terms(self._fit, terms)
        if kind == "effect" or column is not None:
            return self._effect_figure(kind, data, column, reading)
        fit, points = self._fit, None
        if data is not None:
            with self._opened(data, reading) as (table, runner):
                fit, points = revisit(fit, table, runner)
        drawn = figures(fit, points, "rows given")
        if kind is not None and kind not in drawn:
            hint = " Plots of rows need data=." if data is None else ""
            raise UsageError(f"This model's plots are {', '.join(drawn)}, not {kind!r}.{hint}")
        return drawn if kind is None else drawn[kind]

    def _effect_figure(self, kind: str | None, data: Any, column: Any, reading: Reading) -> Any:
        from leastwise.present.plots.effect import effect_figure

        if kind != "effect" or data is None or not isinstance(column, str):
            raise UsageError('Write model.plot("effect", data=rows, column="name").')
        with self._opened(data, reading) as (table, runner):
            rows = given_rows(self._fit, table, runner, labelled=False)
            return effect_figure(self._fit, profiles(self._fit, rows, [column])[0])

    def report(
        self, path: str | os.PathLike[str], data: Any = None, **reading: Unpack[Reading]
    ) -> None:
        """Write one self-contained HTML page. With `data`, as in `plot`, it is of those rows."""
        from leastwise.present.report import report

        story = Story(self._fit)
        if data is not None:
            with self._opened(data, reading) as (table, runner):
                story = of_later_rows(self._fit, table, runner)
        page = report(story._replace(fit=with_keywords(story.fit)))
        with replacing(path) as output:
            output.write(page.encode())

    @speaking_python()
    def to_sql(
        self,
        dialect: Literal["duckdb", "sqlite", "postgres"] = "duckdb",
        *,
        probability_of: object = None,
    ) -> str:
        """The prediction as one SQL expression, for "duckdb", "sqlite" or "postgres".

        A multinomial model gives the likeliest class or, with `probability_of`, that class's.
        """
        from leastwise.present.sql.prediction import to_sql

        return to_sql(self._fit, dialect, probability_of)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. If that fails, an existing file stays as it was."""
        with replacing(path) as output:
            output.write(file.to_bytes(self._fit))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from leastwise.present.html import of_model

        return of_model(with_keywords(self._fit))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` or `leastwise fit -o` wrote."""
    return Model(file.read(path))


@speaking_python()
def tabulate(
    models: Model | Sequence[Model] | Mapping[str, Model],
    to: Literal["text", "markdown", "latex", "html", "csv"] = "text",
    *,
    keep: Names = None,
) -> str:
    """Models side by side, as journals print them. A dict's keys head the columns.

    `keep` names the terms to show, or columns for all of their terms.
    """
    from leastwise.present.tabulation.formats import tabulated

    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, Model | str) else models
        models = {f"({at})": each for at, each in enumerate(listed, 1)}
    if not all(isinstance(each, Model) for each in models.values()):
        raise UsageError("tabulate takes fitted models. For a saved one, use leastwise.load(path).")
    fits = {str(label): each._fit for label, each in models.items()}
    return Text(tabulated(fits, to, keep))
