"""The public class `Models`, and the function `load`."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import UsageError, did_you_mean, listing, quoted
from leastwise.inference.results.intervals import Interval
from leastwise.messages import for_python, speaking_python
from leastwise.model import file
from leastwise.model.atomic import replacing
from leastwise.model.forecasting import forecasts, stand_in
from leastwise.model.model import IntervalKind, Model
from leastwise.model.new_rows import (
    Asked,
    Floats,
    Reading,
    opened_if_given,
    scored_rows,
    scored_table,
    scorers_for,
)
from leastwise.model.overwriting import Origin, check_no_input
from leastwise.model.warning import warn
from leastwise.pipeline.many.result import Many
from leastwise.present.many.keys import Keys
from leastwise.present.many.summary import sections
from leastwise.present.many.table import table_of
from leastwise.present.text import Section, laid_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Models:
    """A model for each group, window or target, from `fit_each` or `load`.

    `models[key]` is one of them. A key is a group's value, a window's end or a target's name, or a
    tuple of several of those in that order. The result of `fit_each` keeps a copy of the columns
    that it used, from which it makes a `Model` when one is asked for. A saved file has none.
    """

    def __init__(self, many: Many, origin: Origin | None = None) -> None:
        self._many = many
        self._origin = origin or Origin()

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self._many)

    @property
    def terms(self) -> list[str]:
        """The terms that any of the fits has, in the order of the columns of `coef`."""
        return list(self._many.terms)

    def _by_term(self, name: str) -> Floats:
        values = self._many.by_term(name)
        values.flags.writeable = False
        return values

    @cached_property
    def coef(self) -> Floats:
        """The coefficients, with a row for each fit. NaN is a term that the fit does not have."""
        return self._by_term("coef")

    @cached_property
    def stderr(self) -> Floats:
        """The standard errors, in the shape of `coef`; NaN where there is none."""
        return self._by_term("stderr")

    @cached_property
    def p_value(self) -> Floats:
        """The two-sided p-values, in the shape of `coef`; NaN where there is none."""
        return self._by_term("p_value")

    @cached_property
    def ci_low(self) -> Floats:
        """The lower ends of the 95% confidence intervals, in the shape of `coef`."""
        return self._by_term("ci_low")

    @cached_property
    def ci_high(self) -> Floats:
        """The upper ends of the 95% confidence intervals, in the shape of `coef`."""
        return self._by_term("ci_high")

    @property
    def r2(self) -> Floats:
        """Each fit's R² on its training rows, as `Model.r2`; NaN for a fit that was not made."""
        return self._many.of_fits("r2")

    def keys(self) -> list[Any]:
        """The key of each fit, in the order of the rows of `coef`."""
        return self._keys.listed()

    def __len__(self) -> int:
        return len(self._many)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return self._keys.position(key) is not None

    @speaking_python()
    def __getitem__(self, key: object) -> Model:
        if (position := self._keys.position(key)) is None:
            first = self._keys.label(0)
            names = listing(self._keys.names)
            raise KeyError(f"No fit has the key {key!r}. A key is the {names}, such as {first}.")
        return Model(self._many.fit(position), Origin(self._origin.inputs))

    def table(self) -> dict[str, list[Any]]:
        """Every fit's coefficients by columns, for `pandas.DataFrame` or `polars.DataFrame`.

        The keys come first, and `rows`, `r2` and `status` last. A fit that could not be made has
        one row, whose status says why.
        """
        table = table_of(self._many, self._keys, 0, len(self))
        table["status"] = list(map(for_python, table["status"]))
        return {n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in table.items()}

    def _sections(self, whole: bool = False) -> list[Section]:
        return sections(self._many, for_python, whole, "table() has them all")

    def summary(self, *, all: bool = False) -> str:
        """The text that `leastwise fit` prints. With `all`, it lists every term of every fit."""
        return laid_out(self._sections(all))

    @speaking_python()
    def predict(
        self, data: Any, *, within_range: bool = False, **reading: Unpack[Reading]
    ) -> Floats:
        """Each row's prediction by the model of its own group; NaN where there is none.

        With several targets, there is a column for each. The rest is as in `Model.predict`.
        """
        return self._scored(data, None, within_range, reading)[0]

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
        """Lower and upper bounds in the shape of `predict`, as `Model.interval` gives them."""
        check_number("level", level, 0, 1, kind="open")
        _, lower, upper = self._scored(data, Interval(level, kind), within_range, reading)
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
        **reading: Unpack[Reading],
    ) -> dict[str, list[Any]]:
        """The columns of `Model.predict_table`. With several targets, each name ends in one."""
        asked = Asked(interval, interval_kind, why, within_range, threshold)
        return scored_table(self._many, data, asked, None, reading)

    def _scored(
        self, data: Any, interval: Interval | None, within_range: bool, reading: Reading
    ) -> list[Floats]:
        scorers = scorers_for(self._many, interval, within_range)
        by_target = scored_rows(scorers, data, None, reading)
        if not self._many.has_target_key:
            return by_target[0]
        if len({each[0].shape for each in by_target}) > 1:
            raise UsageError("These targets differ in their classes. Use models[key].predict.")
        return [np.stack(each, axis=1) for each in zip(*by_target, strict=True)]

    @speaking_python()
    def forecast(
        self, n: int, data: Any = None, level: float = 0.9, **reading: Unpack[Reading]
    ) -> dict[str, list[Any]]:
        """The table of `Model.forecast` for every fit, with the keys first."""
        with opened_if_given(stand_in(self._many), data, reading) as rows:
            table, notes = forecasts(self._many, n, level, rows)
        if notes:
            warn(" ".join(map(for_python, notes)))
        return table

    def plot(self, term: str, target: str | None = None) -> "Figure":
        """The Matplotlib figure of one term's coefficients, across the groups or over time.

        With several targets, `target` chooses the fits of one.
        """
        from leastwise.present.plots.of_many import variation_figure

        if term not in (terms := self._many.terms):
            hint = did_you_mean(str(term), terms)
            raise UsageError(
                f"No fit has the term {quoted(str(term))}.{hint} They are {listing(terms)}."
            )
        targets = self._many.targets
        if target is not None and target not in targets:
            raise UsageError(f"The targets are {listing(targets)}, and not {quoted(str(target))}.")
        return variation_figure(
            self._many, self._keys, term, None if target is None else targets.index(target)
        )

    def report(self, path: str | os.PathLike[str]) -> None:
        """A step that writes a report on the fits, as one self-contained HTML page."""
        from leastwise.present.many.report import report_of_many

        check_no_input(os.fspath(path), [*self._origin.tables(), *self._origin.versions])
        page = report_of_many(self._many, for_python)
        with replacing(path) as output:
            output.write(page.encode())

    @speaking_python()
    def save(self, path: str | os.PathLike[str]) -> None:
        """A step that writes the models of groups or targets as one JSON file, as `Model.save`."""
        self._origin.save(os.fspath(path), file.to_bytes(self._many))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from leastwise.present.html import of_sections

        return of_sections(self._sections())


def load(path: str | os.PathLike[str]) -> Any:
    """The `Model`, or the `Models`, in a file that `save` or `leastwise fit -o` wrote."""
    name = os.fspath(path)
    content = file.content_of(name)
    origin = Origin()
    origin.note(name, content)
    saved = file.any_from_bytes(content, name)
    return Models(saved, origin) if isinstance(saved, Many) else Model(saved, origin)
