"""Notes on a set of predictions, which the command line prints and Python issues as a warning."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from leastwise.errors import listing
from leastwise.inference.results.intervals import Interval, weights_column
from leastwise.inference.results.prediction import EXTRAPOLATED, Scored
from leastwise.inference.results.record import Fit
from leastwise.messages import option

_MOST_NOTES = 8


@dataclass
class Tally:
    """Counts of the scored rows that need a note, over all the blocks of one table."""

    fit: Fit
    interval: Interval | None
    rows: int = 0
    unscored: Counter[str] = field(default_factory=Counter)  # by the reason for no prediction
    separated: Counter[str] = field(default_factory=Counter)  # by column
    outside: Counter[str | None] = field(default_factory=Counter)
    new: Counter[str] = field(default_factory=Counter)  # by group of random effects
    held: int = 0
    weightless: int = 0  # rows with a prediction, whose interval lacks a weight
    has_weights: bool = False

    def add(self, scored: Scored) -> None:
        """A step that adds one block's rows to the counts."""
        self.rows += len(scored.status)
        if scored.new:
            self.new.update(scored.new)
        if len(scored.reasons) > 1:
            counts = np.bincount(scored.status[~scored.predicted]).tolist()
            for reason, count in zip(scored.reasons, counts, strict=False):
                if count:
                    self.unscored[reason] += count
            self.separated.update(scored.separated)
            self.outside.update(scored.outside)
            self.held += scored.held
        if scored.weights is not None:
            self.has_weights = True
            usable = np.isfinite(scored.weights) & (scored.weights > 0)
            self.weightless += int(np.sum(scored.predicted & ~usable))

    def notes(self) -> list[str]:
        """A paragraph for each thing that the reader has to know. Any may be a `Message`."""
        found = (
            self.about_weights(),
            self._outside(),
            self._held(),
            self._separated(),
            self._new(),
            self._none(),
        )
        return [note for note in found if note]

    def _share(self, rows: int) -> str:
        return f"{rows:,} of {self.rows:,} rows"

    def about_weights(self) -> str | None:
        """Any note on intervals whose rows lack a usable weight."""
        name = self.fit.design.weights
        if self.interval is None or self.interval.kind != "prediction" or name is None:
            return None
        if self.weightless:
            return f"No interval for {self._share(self.weightless)}, whose {name} is not above 0."
        if self.has_weights or not self.rows:
            return None
        assumed = f"The intervals are for new rows whose {name} is 1"
        if weights_column(self.fit, self.interval):
            return f"{assumed}, since these rows have no such column. Add it to use their own."
        is_older = not (self.fit.design.noise or self.fit.scatter)
        is_older = is_older and self.fit.family.weights_are_precisions
        return f"{assumed}. Fit the model again to use each row's own." if is_older else None

    def _outside(self) -> str | None:
        if not (rows := self.outside[None]):
            return None
        counts = self.outside.most_common()
        named = [f"{name} ({count:,})" for name, count in counts if name and count]
        return (
            f"outside-range: {self._share(rows)} lie well outside the training range of "
            f"{listing(named)}, where nothing supports the model. They are {EXTRAPOLATED}, and "
            + option("within_range", True)
            + " gives them no prediction."
        )

    def _held(self) -> str | None:
        if not self.held:
            return None
        return (
            f"Held back {self._share(self.held)}: their values lie past those of the training "
            "rows, and were taken only as far as those go."
        )

    def _separated(self) -> str | None:
        if not self.separated:
            return None
        named = listing([f"{name} ({count:,})" for name, count in self.separated.most_common()])
        return (
            f"separation: {self._share(self.separated.total())} are separated by {named}. The "
            "training rows set no bound on the coefficients that their predictions rest on, so "
            f"those may be far too sure{', and have no interval' if self.interval else ''}."
        )

    def _new(self) -> str | None:
        if not self.new:
            return None
        named = listing([f"{name} in {self._share(count)}" for name, count in self.new.items()])
        wider = ", and a wider interval" if self.interval else ""
        return (
            f"Training did not see the {named}. Such a row gets the average over the groups{wider}."
        )

    def _none(self) -> str | None:
        if not self.unscored:
            return None
        reasons = [f"{why} ({count:,})" for why, count in self.unscored.most_common()]
        note = f"No prediction for {self._share(self.unscored.total())}: {listing(reasons)}."
        if any(why.startswith("not estimable") for why in self.unscored):
            note += (
                " A row is not estimable if it breaks a relation among the columns that every "
                "training row keeps, since fits that are equally good then disagree on it."
            )
        lags = (lag.name for lag in (self.fit.series.lags if self.fit.series else ()))
        if any(f"missing value: {name}" in self.unscored for name in lags):
            note += (
                " A lag takes an earlier row of these or of the training rows. To feed forecasts "
                "forward, use the option ahead of predict or, in Python, forecast()."
            )
        return note


def notes_of(tallies: list[Tally]) -> list[str]:
    """The notes on the predictions of one target or several. A note that not all have names one."""
    if len(tallies) == 1:
        return tallies[0].notes()
    targets: dict[str, list[str]] = {}
    for tally in tallies:
        for note in tally.notes():
            targets.setdefault(note, []).append(tally.fit.result.target)
    return [
        note if len(names) == len(tallies) else f"Of {listing(names, 3)}: " + note
        for note, names in list(targets.items())[:_MOST_NOTES]
    ]
