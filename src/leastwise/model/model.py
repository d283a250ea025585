"""The public class `Model`."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from leastwise.checks import check_number
from leastwise.design.spec.options import Names
from leastwise.errors import UsageError
from leastwise.inference.questions.evaluation import evaluate
from leastwise.inference.questions.explanation import explain
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.errors import judged_metrics
from leastwise.inference.results.intervals import Interval
from leastwise.inference.results.record import Fit
from leastwise.inference.results.rows import given_rows
from leastwise.inference.results.texts import with_texts
from leastwise.messages import for_python, speaking_python
from leastwise.model import file
from leastwise.model.answer import Answer, ReadOnly
from leastwise.model.atomic import replacing
from leastwise.model.forecasting import forecasts
from leastwise.model.new_rows import (
    Asked,
    Floats,
    Reading,
    opened,
    opened_if_given,
    residuals_of,
    scored_rows,
    scored_table,
    scorers_for,
)
from leastwise.model.overwriting import Origin, absolute_paths, check_no_input
from leastwise.model.plotting import PlotKind, Request, plotted
from leastwise.model.warning import warn, warn_of
from leastwise.model.what_if import what_if
from leastwise.pipeline.story import Story, of_later_rows, with_outlook
from leastwise.pipeline.updating.update import summary_of, update
from leastwise.present.python import with_keywords
from leastwise.present.questions import answers
from leastwise.present.summary.coefficients import SUMMARY_ALL
from leastwise.present.summary.sections import sections, summary
from leastwise.tables.table import ReadOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IntervalKind = Literal["prediction", "confidence"]
# What statsmodels and scikit-learn call our members.
_OUR_NAMES = {
    "params": "coef",
    "coef_": "coef",
    "intercept_": "coef['intercept']",
    "bse": "stderr",
    "pvalues": "p_value",
    "conf_int": "ci_low and ci_high",
    "rsquared": "r2",
    "resid": "residuals(data)",
    "fittedvalues": "predict(data)",
    "score": "evaluate(data)",
}


class Model:
    """A fitted model, from `fit` or `load`. It holds none of the rows that it was fitted to."""

    def __init__(self, fit: Fit, origin: Origin | None = None) -> None:
        self._draft = fit
        self._origin = origin or Origin()

    @cached_property
    def _fit(self) -> Fit:
        return self._draft.whole()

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

    @cached_property
    def p_value(self) -> Mapping[str, float]:
        """Each term's two-sided p-value against a coefficient of 0; NaN where there is none."""
        return self._by_term("p_value")

    @cached_property
    def ci_low(self) -> Mapping[str, float]:
        """The lower end of each coefficient's 95% confidence interval; NaN where there is none."""
        return self._by_term("ci_low")

    @cached_property
    def ci_high(self) -> Mapping[str, float]:
        """The upper end of each coefficient's 95% confidence interval; NaN where there is none."""
        return self._by_term("ci_high")

    @property
    def r2(self) -> float:
        """R² on the training rows, from the squares of their `residuals`; NaN if it is undefined.

        It is under any weights. For classes it is Efron's, from the probabilities. That of a linear
        model with no intercept is uncentred.
        """
        value = judged_metrics(self._fit).train.get("r2")
        return math.nan if value is None else value

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The cautions about this fit, each a dict with a `code`, `columns` and a `message`."""
        return list(file.to_plain(with_keywords(self._fit).result.findings))

    @property
    def vcov(self) -> Floats:
        """The covariance of `coef`, in its order and units; NaN for a term with no `stderr`."""
        return Coefficients(self._fit).covariance()

    def summary(self, *, all: bool = False) -> str:
        """The text that `leastwise fit` prints, with options spelt as keywords.

        With `all`, it has every statistic and check, and nothing is folded or merged.
        """
        return summary(self._fit, all, in_python=True)

    def to_dict(self) -> dict[str, Any]:
        """The object that `leastwise fit --json` prints."""
        result: dict[str, Any] = file.to_plain(self._fit.result)
        return result

    def table(self) -> dict[str, list[Any]]:
        """The coefficient table by columns, for `pandas.DataFrame` or `polars.DataFrame`."""
        table: dict[str, list[Any]] = {"name": list(self.coef)}
        return table | self._fit.coefficient_table

    @speaking_python()
    def predict(
        self, data: Any, *, within_range: bool = False, **reading: Unpack[Reading]
    ) -> Floats:
        """One prediction for each row, in the target's own units; NaN where there is none.

        A logistic model gives probabilities, and a multinomial or ordinal one a column of them for
        each of `to_dict()["classes"]`. A table's columns are matched by name, and a bare array's by
        position. With `within_range`, a row whose numbers lie well outside those of the training
        rows gets none. One `LeastwiseWarning` tells of the rows whose status is not "ok".

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2, 3], "y": [3, 5, 7]}, "y")
        >>> model.predict({"x": [1.5, 2.5]})
        array([4., 6.])
        """
        return scored_rows(scorers_for(self._fit, None, within_range), data, None, reading)[0][0]

    def residuals(self, data: Any, **reading: Unpack[Reading]) -> Floats:
        """Each row's target less the model's mean for it; NaN where either is lacking.

        `data` is a table that holds the target, or a tuple (X, y). The target is as the formula
        writes it, so the residuals of log(y) are in logs; under `auto` they are in y's own units.
        For classes, a residual is 1 or 0 less the probability, in the shape of `predict`.

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2, 3], "y": [3, 5, 7]}, "y")
        >>> model.residuals({"x": [1, 2], "y": [4, 4.5]})
        array([ 1. , -0.5])
        """
        return residuals_of(self._fit, data, reading)

    @speaking_python()
    def interval(
        self,
        data: Any,
        level: float = 0.95,
        kind: IntervalKind = "prediction",
        *,
        within_range: bool = False,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for each row.

        A "prediction" interval is for a new row, and a "confidence" interval for the mean of such
        rows. For a logistic model both bound the probability. A weighted model takes each row's
        weight from its column, or from the values in `weights`; without either it assumes 1.
        """
        check_number("level", level, 0, 1, kind="open")
        scorers = scorers_for(self._fit, Interval(level, kind), within_range)
        _, lower, upper = scored_rows(scorers, data, weights, reading)[0]
        return lower, upper

    @speaking_python()
    def predict_table(
        self,
        data: Any,
        interval: float | None = None,
        why: bool = False,
        *,
        interval_kind: IntervalKind = "prediction",
        within_range: bool = False,
        threshold: float | None = None,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> dict[str, list[Any]]:
        """The columns that `leastwise predict` adds: each row's prediction and its status.

        `interval` is the coverage of bounds to add, such as 0.9. With `why`, `why_base` and each
        `why_COL` add up to the row's linear predictor.

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2, 3], "y": [3, 5, 7]}, "y")
        >>> table = model.predict_table({"x": [3]}, why=True)
        >>> table["prediction"], table["why_base"], table["why_x"]
        ([7.0], [5.0], [2.0])
        """
        asked = Asked(interval, interval_kind, why, within_range, threshold)
        return scored_table(self._fit, data, asked, weights, reading)

    @speaking_python()
    def what_if(self, values: Mapping[str, Any], level: float = 0.9) -> dict[str, Any]:
        """The prediction for one case, with its range and its reasons.

        Columns that are not among the `values` take typical ones, which are listed as `assumed`.

        >>> import leastwise as lw
        >>> model = lw.fit({"x": [1, 2, 3], "z": [4, 0, 5], "y": [7, 5, 12]}, "y")
        >>> found = model.what_if({"x": 3})
        >>> round(found["prediction"], 6), found["assumed"]
        (11.0, {'z': 4})
        """
        found, words, cautions = what_if(self._fit, values, level, ReadOptions())
        for caution in cautions:
            warn(caution)
        return Answer(found, words)

    @speaking_python()
    def forecast(
        self, n: int, data: Any = None, level: float = 0.9, **reading: Unpack[Reading]
    ) -> dict[str, list[Any]]:
        """The next `n` periods of a series by columns: the time, the forecast and its bounds.

        `data` gives the future values of columns that the model cannot make. Its rows that have a
        target are history, and the forecast then starts after the last of them.

        >>> import leastwise as lw
        >>> model = lw.fit({"year": [2021, 2022, 2023, 2024], "y": [3, 5, 7, 9]}, "y")
        >>> table = model.forecast(2)
        >>> table["year"], table["prediction"]
        ([2025, 2026], [11.0, 13.0])
        """
        with opened_if_given(self._fit, data, reading) as rows:
            table, notes = forecasts(self._fit, n, level, rows)
        if notes:
            warn(" ".join(notes))
        return table

    @speaking_python()
    def test(self, *hypotheses: str | Sequence[str]) -> dict[str, Any]:
        """One joint Wald test of hypotheses such as "a = 2*b" or "-a / b", or of a whole column.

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

    @speaking_python()
    def anova(self, larger: "Model | None" = None, *, type: int = 2) -> dict[str, Any]:
        """The test of each term, of type 2 or 3; or that of all which a `larger` model adds.

        >>> import leastwise as lw
        >>> model = lw.fit({"g": list("aabbcc"), "y": [1, 3, 4, 6, 7, 9]}, "y")
        >>> [term] = model.anova()["terms"]
        >>> term["df"], round(term["sum_sq"], 6), round(term["statistic"], 6)
        (2, 36.0, 9.0)
        """
        from leastwise.inference.contrasts.nested import analysis
        from leastwise.present.questions.contrasts import of_anova

        if not isinstance(larger, Model | None):
            raise UsageError("anova takes another fitted model, or a keyword such as type=3.")
        fit, found = analysis(self._fit, larger._fit if larger else None, type)
        found = with_texts(found, for_python)
        return Answer(found, of_anova(with_keywords(fit), found))

    @speaking_python()
    def means(self, column: str, within: str | None = None) -> dict[str, Any]:
        """The adjusted mean of each level of a column, and the corrected difference of each pair.

        >>> import leastwise as lw
        >>> model = lw.fit({"g": list("aabbcc"), "y": [1, 3, 4, 6, 7, 9]}, "y")
        >>> [(each["name"], round(each["mean"], 6)) for each in model.means("g")["means"]]
        [('a', 2.0), ('b', 5.0), ('c', 8.0)]
        """
        from leastwise.inference.contrasts.means import adjusted_means
        from leastwise.present.questions.contrasts import of_means

        found = adjusted_means(self._fit, column, within)
        return Answer(found, of_means(with_keywords(self._fit), found))

    def explain(
        self,
        data: Any,
        *,
        where: str | None = None,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> dict[str, Any]:
        """The model's columns ranked by importance, with their effects averaged over these rows.

        A weighted model weights the average by its column of weights, or by the values in
        `weights`.
        """
        opening = opened(self._fit, data, weights, reading, needs_weights=False, where=where)
        with opening as (table, runner):
            rows = given_rows(self._fit, table, runner, labelled=False)
            found = explain(self._fit, rows)
        return Answer(found, answers.of_explanation(self._fit, found))

    def evaluate(
        self,
        data: Any,
        *,
        threshold: float | None = None,
        where: str | None = None,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> dict[str, Any]:
        """The model's errors on new rows, beside those of a baseline.

        `data` is a table that holds the target, or a tuple (X, y). With two classes, a row is
        predicted to be in the modelled class if its probability is at least `threshold`. A weighted
        model needs its column of weights, or their values in `weights`.
        """
        with opened(self._fit, data, weights, reading, where=where) as (table, runner):
            rows = given_rows(self._fit, table, runner, labelled=True)
            found = evaluate(self._fit, rows, threshold)
        warn_of(found.findings)
        found = with_texts(found, for_python)
        return Answer(found, answers.of_evaluation(self._fit, found))

    def update(
        self,
        data: Any,
        *,
        skip_bad_rows: bool = False,
        allow: Names = None,
        weights: Any = None,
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
        with opened(self._fit, data, weights, reading) as (table, runner):
            fit = update(self._fit, table, runner, skip_bad_rows, allow)
        warn_of(fit.result.findings, fit.result)
        return Model(fit, Origin(absolute_paths(data), self._origin))

    @overload
    def plot(
        self,
        kind: None = None,
        *,
        data: Any = None,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> "dict[str, Figure]": ...

    @overload
    def plot(
        self,
        kind: PlotKind,
        *,
        data: Any = None,
        terms: Names = None,
        column: str | None = None,
        within: str | None = None,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> "Figure": ...

    @speaking_python()
    def plot(
        self,
        kind: PlotKind | None = None,
        *,
        data: Any = None,
        terms: Names = None,
        column: str | None = None,
        within: str | None = None,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> Any:
        """The Matplotlib figure of one kind, or a dict of all that apply.

        "coefficients", "forest", "event_study", "loss", "path" and "cv" need no rows. With `terms`,
        the names of some terms or columns, the first two show only those. "means" shows the
        adjusted means of a `column`, `within` any other.

        "time", "curve", "predicted", "residuals", "qq", "influence", "roc" and "calibration" need
        `data`: a table that holds the target, or a tuple (X, y) or (X, y, weights). "effect" shows
        the average prediction over `data` as one `column` changes, and "forecast" the next season
        of a series, after its past in `data`. `weights` is as in `evaluate`.
        """
        request = Request(kind, data, terms, column, within, weights, reading)
        return plotted(self._fit, request)

    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> None:
        """A step that writes a report on the model, as one self-contained HTML page.

        With `data`, given as in `plot`, the page also covers those rows.
        """
        from leastwise.present.report import report

        origin = self._origin
        check_no_input(os.fspath(path), [*absolute_paths(data), *origin.tables(), *origin.versions])
        if data is None:
            story = with_outlook(Story(self._fit), None, None)
        else:
            with opened(self._fit, data, weights, reading) as (table, runner):
                story = of_later_rows(self._fit, table, runner)
        if story.evaluation is not None:
            story = story._replace(evaluation=with_texts(story.evaluation, for_python))
        page = report(story._replace(fit=with_keywords(story.fit)), SUMMARY_ALL)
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

        A multinomial or ordinal model gives the likeliest class, or the probability of the class
        that `probability_of` names.
        """
        from leastwise.present.sql.export import to_sql

        return to_sql(self._fit, dialect, probability_of)

    def save(self, path: str | os.PathLike[str]) -> None:
        """A step that writes the model as JSON. If it fails, an existing file stays as it was.

        It never replaces a table that the model was fitted to. An updated model does not replace
        the file that it came from if that file has changed since, for example by another update.
        """
        self._origin.save(os.fspath(path), file.to_bytes(self._fit))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from leastwise.present.html import of_sections

        return of_sections(sections(self._fit, whole=False, in_python=True))

    # Hidden from type checkers, which would otherwise take any misspelt name for one of ours.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = f" Use {_OUR_NAMES[name]}." if name in _OUR_NAMES else ""
            raise AttributeError(f"A Model has no attribute {name!r}.{hint}", name=name, obj=self)
