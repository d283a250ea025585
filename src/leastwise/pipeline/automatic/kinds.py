"""The kinds of model that --auto chooses among: its search, and three simpler ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import ErrorsSpec, ModelSpec, RowSpec
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.automatic.search import Chosen, search
from leastwise.fitting.selection.cross_validation import Candidate
from leastwise.inference.results.errors import own_family
from leastwise.inference.results.margins import Losses, losses_on
from leastwise.passes.execution.runner import Runner
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.choices.stops import check_stops
from leastwise.pipeline.fit import Outcome, best_degree, concluded
from leastwise.pipeline.settling import settled
from leastwise.tables.table import Table

_LEVELS_IN_ALL = 1500
_LEAST_SCORED = 0.95

Kind = Literal["search", "curves", "plain", "mean"]
Starting = Callable[[ModelFrame, Design, ModelSpec], None]


class KindOfModel(NamedTuple):
    """A model of one kind, with the specification as it was settled."""

    outcome: Outcome
    spec: ModelSpec
    fitted: Fitted
    chosen: Chosen | None  # None for the plain model and the mean, which need no search

    @property
    def frame(self) -> ModelFrame:
        return self.fitted.sample.matrix.frame

    @property
    def metric(self) -> str:
        """The name of the error by which it is judged, in the target's own units."""
        fit = self.outcome.fit
        return "rmse" if own_family(fit).quadratic else fit.family.loss_name

    @property
    def training_error(self) -> float:
        """The metric on the training rows, in the target's own units."""
        result = self.outcome.fit.result
        return (result.own_units or result.metrics).train.get(self.metric) or 0.0

    def held_out_losses(self) -> Losses | None:
        """The losses on the held-out rows. None if the model can score too few of them."""
        fit = self.outcome.fit
        assert self.frame.split is not None
        found = losses_on(fit, self.frame.dataset.subset((HELD_OUT,)), self.frame.split)
        if found is None or found.rows < _LEAST_SCORED * fit.result.rows.held_out:
            return None  # an error on some of the rows cannot be set beside one on all
        return found


def fit_kind(
    table: Table,
    spec: ModelSpec,
    runner: Runner,
    kind: Kind,
    rows: RowSpec,
    starting: Starting | None = None,
) -> KindOfModel:
    """A fitted model of one kind.

    `rows` says how the search pooled rare levels, so that the plain model pools them alike.
    A search calls `starting` once its design is learned.
    """
    if kind in ("search", "curves"):
        chosen, spec = settled(table, spec, runner, partial(_search, kind == "curves", starting))
        best = Candidate(1, chosen.fitted, None, Fitter.of(spec))
        return KindOfModel(concluded(spec, best), spec, chosen.fitted, chosen)
    roles = replace(spec.roles, seasons=False)
    plain = replace(
        spec,
        auto=False,
        roles=replace(roles, features=()) if kind == "mean" else roles,
        rows=rows,
        penalty=replace(spec.penalty, shrinks_all=False),
        errors=ErrorsSpec("classical" if spec.split.is_trial else "auto"),
    )
    best, plain = settled(table, plain, runner, partial(best_degree, None))
    return KindOfModel(concluded(plain, best), spec, best.fitted, None)


def _search(modest: bool, starting: Starting | None, frame: ModelFrame, spec: ModelSpec) -> Chosen:
    frame = _with_fewer_levels(frame)
    fitter = Fitter.of(spec)
    design = learn_design(frame, spec, 1, fitter.check_size)
    if starting is not None:
        starting(frame, design, spec)
    chosen = search(fitter, frame, design, modest, is_trial=spec.split.is_trial)
    check_stops(spec, chosen.fitted.sample.matrix)
    return chosen


def _with_fewer_levels(frame: ModelFrame) -> ModelFrame:
    """The frame with its rarest levels pooled, if they would make the Gram matrix too large."""
    counts = sorted(
        n for name in frame.plan.categories for n in frame.training.levels[name].values()
    )
    if len(counts) <= _LEVELS_IN_ALL or (frame.policy.min_count or 0) > counts[-_LEVELS_IN_ALL]:
        return frame
    policy = replace(frame.policy, min_count=counts[-_LEVELS_IN_ALL] + 1)
    rules = replace(frame.dataset.reader.row_filter, policy=policy)
    return replace(frame, dataset=frame.dataset.changed(row_filter=rules))
