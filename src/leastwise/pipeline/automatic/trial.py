"""The trial of the search: all of it again without a fifth of the rows, which then judge it."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import ModelSpec, SplitSpec
from leastwise.errors import DataError, FitError
from leastwise.fitting.fitter import Fitter
from leastwise.inference.results.margins import Losses
from leastwise.passes.execution.runner import Runner
from leastwise.passes.model_frame import ModelFrame
from leastwise.pipeline.automatic.kinds import Kind, KindOfModel, fit_kind
from leastwise.pipeline.choices.serial import time_column
from leastwise.pipeline.choices.split import judged_split, split_line
from leastwise.tables.table import Table

_TRIAL_SHARE = 0.2
_LEAST_ROWS = 20
_WORTH_A_THREAD = 20_000  # rows times columns


class Trial(NamedTuple):
    """The errors of some kinds of model on the same held-out rows."""

    losses: dict[Kind, Losses | None]
    baseline: float | None = None  # the error of always predicting the mean
    rows: int = 0
    line: str | None = None  # how the held-out rows were picked; None if at random
    # The search's training error over the plain model's, if the trial is to be weighed against it.
    edge: float = 1.0

    def error(self, kind: Kind) -> float | None:
        """The error of one kind of model, if it was measured."""
        losses = self.losses.get(kind)
        return None if losses is None else losses.error


class Trials:
    """The trial of one search, which may begin on another thread while the search still runs.

    The rows that it holds out depend on the search's residuals. So an early trial rests on a guess,
    and is used only if the guess proves right. It changes the time, and never the result.
    """

    def __init__(self, table: Table, runner: Runner) -> None:
        self._table = table
        self._runner = runner
        self._early: tuple[ModelSpec, Future[Trial]] | None = None

    def start(self, frame: ModelFrame, design: Design, spec: ModelSpec) -> None:
        """A step that begins the trial, if the passes leave a thread idle and no time is known."""
        runner = self._runner
        is_idle = runner.local and runner.threads > 1 and len(self._table.parts()) == 1
        if not is_idle or spec.split.is_trial or spec.split.test_size or self._early:
            return
        rows = frame.training.rows
        if rows < _LEAST_ROWS or rows * len(design.inputs) < _WORTH_A_THREAD or time_column(frame):
            return
        fitter = Fitter.of(spec)
        mean = fitter.fit(fitter.read(frame, structs.replace(design, terms=(), crossings=())), None)
        guess = _holding_out(spec, judged_split(mean, spec, trusts_residuals=False))
        self._early = guess, runner.beside(partial(_trial, self._table, guess))

    def of(self, model: KindOfModel) -> Trial:
        """The trial of the search that gave this model. It is empty if there can be none."""
        spec = model.spec
        if model.fitted.totals.rows < _LEAST_ROWS or spec.split.is_trial:
            return Trial({})
        spec = _holding_out(spec, judged_split(model.fitted, spec))
        if self._early is not None:
            guess, trial = self._early
            if trial.exception() is None and guess.split == spec.split:
                return trial.result()
        return _trial(self._table, spec, self._runner)


def _holding_out(spec: ModelSpec, split: SplitSpec) -> ModelSpec:
    """The specification that holds out a fifth of the training rows by this split's scheme."""
    outer = spec.split.test_size
    share = round(outer + (1 - outer) * _TRIAL_SHARE, 9)
    return replace(spec, split=replace(split, test_size=share, set_aside=outer, is_trial=True))


def _trial(table: Table, spec: ModelSpec, runner: Runner) -> Trial:
    """The held-out errors of the search and the plain model.

    The mean is fitted too if the search does worse than it, and curves alone if the search loses.
    """
    try:
        model = fit_kind(table, spec, runner, "search", spec.rows)
    except (DataError, FitError):  # as when the rows that are left have one class
        return Trial({})
    trial = scored(table, model, "search", runner)
    error = trial.error("search")
    if error is not None and trial.baseline is not None and error > trial.baseline:
        mean = _rival(table, model, "mean", runner)
        trial.losses["mean"] = mean and mean.held_out_losses()
    if winner(trial) != "search":
        curves = _rival(table, model, "curves", runner)
        trial.losses["curves"] = curves and curves.held_out_losses()
    return trial


def scored(table: Table, model: KindOfModel, kind: Kind, runner: Runner) -> Trial:
    """The errors of a model, and of the plain model, on the rows that the first holds out."""
    result = model.outcome.fit.result
    losses = {kind: model.held_out_losses()}
    edge = 1.0
    if kind != "plain":
        plain = _rival(table, model, "plain", runner)
        losses["plain"] = plain and plain.held_out_losses()
        if plain and model.spec.split.scheme == "serial" and model.spec.split.time is None:
            edge = min(model.training_error / (plain.training_error or 1.0), 1.0)
    baseline = result.baseline.test.get(model.metric) if result.baseline else None
    line = split_line(model.spec.split, model.frame)
    return Trial(losses, baseline, result.rows.held_out, line, edge)


def _rival(table: Table, beside: KindOfModel, kind: Kind, runner: Runner) -> KindOfModel | None:
    """Another kind of model, without the rows that `beside` holds out. None if it fails."""
    spec = replace(beside.spec, split=replace(beside.spec.split, is_trial=True))
    if spec.family.pilot() is not None:  # deviances compare only at one theta
        spec = replace(spec, family=beside.fitted.family)
    try:
        model = fit_kind(table, spec, runner, kind, beside.frame.policy)
    except (DataError, FitError):
        return None
    # A separated model predicts with certainty, so it is no rival however well it did.
    return None if model.fitted.separation else model


def winner(trial: Trial) -> Kind:
    """The search or, if another kind beats it by more than chance, the kind of least error.

    A table that is serial only in the order of its file may be no series, but one sorted by batch
    or by place. Its last rows then speak for new ones no more than the others do. So the search
    must lose on the last rows by a greater factor than it wins by on the others.
    """
    known = {kind: losses for kind, losses in trial.losses.items() if losses is not None}
    if "search" not in known or not any(map(known["search"].clearly_exceeds, known.values())):
        return "search"
    best = min(known, key=lambda kind: known[kind].mean)
    return best if known[best].error < trial.edge * known["search"].error else "search"
