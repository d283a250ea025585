"""The way of --auto: choose without some rows to learn the error, then choose again with all."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from leastwise.choices.stops import check_stops
from leastwise.design.design import Category, Design, Term, columns_of_factor, has_spline
from leastwise.errors import DataError, FitError, listing
from leastwise.estimation.methods import method_for
from leastwise.passes.dataset import Dataset
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.runner import Runner
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.fit import Outcome, concluded, fit_table, frame_and_family
from leastwise.results.errors import errors_on, own_family
from leastwise.results.record import Automatic, Fit
from leastwise.selection.automatic.search import Chosen, search
from leastwise.selection.choice import Candidate
from leastwise.spec.model_spec import ModelSpec
from leastwise.tables.table import Table

_TEST_SIZE, _LEAST_ROWS = 0.2, 20
_LEVELS_IN_ALL = 1500
_NONE, _STRAIGHT = 0.1, 1.5  # effective degrees of freedom


def fit_any(table: Table, spec: ModelSpec, runner: Runner) -> Outcome:
    """`fit_table`, or under --auto the search. A hold-out of the user's own is never fitted to."""
    if not spec.auto:
        return fit_table(table, spec, runner)
    outcome, chosen, frame = _chosen(table, spec, runner)
    fit, trial, errors = outcome.fit, spec, list[float | None]([None] * 3)
    metric, held_out = "rmse" if own_family(fit).quadratic else fit.family.loss_name, 0
    if fit.result.rows.used >= _LEAST_ROWS or spec.split.test_size:
        if not spec.split.test_size:
            trial = replace(spec, split=replace(spec.split, test_size=_TEST_SIZE))
        held_out, errors = _held_out_errors(
            table, trial, runner, metric, (fit, frame) if trial is spec else None
        )
    pairs = [_label(term) for term, used in _freedom(chosen) if len(term) > 1 and used > _NONE]
    choices = list(_choices(fit, chosen, pairs))
    if held_out and not spec.split.ordered and _has_a_trend(fit):
        choices.append(
            "The rows held out lie among the others in time. For the error of a forecast, sort "
            "the rows by time and give --split ordered."
        )
    report = Automatic(choices, pairs, fit.design.target.smearing != 1, metric, held_out, *errors)
    return outcome._replace(
        fit=structs.replace(fit, result=structs.replace(fit.result, auto=report))
    )


def _chosen(table: Table, spec: ModelSpec, runner: Runner) -> tuple[Outcome, Chosen, ModelFrame]:
    frame, spec = frame_and_family(table, spec, runner)
    frame, method = _with_fewer_levels(frame), method_for(spec)
    chosen = search(method, frame, learn_design(frame, spec, 1))
    check_stops(spec, chosen.fitted.sample.matrix)
    return concluded(spec, Candidate(1, chosen.fitted, None, method)), chosen, frame


def _with_fewer_levels(frame: ModelFrame) -> ModelFrame:
    """The rarest are pooled, if the summary would be too large with all of them."""
    counts = sorted(
        n for name in frame.plan.categories for n in frame.training.levels[name].values()
    )
    if len(counts) <= _LEVELS_IN_ALL or (frame.policy.min_count or 0) > counts[-_LEVELS_IN_ALL]:
        return frame
    policy = replace(frame.policy, min_count=counts[-_LEVELS_IN_ALL] + 1)
    rules = replace(frame.dataset.reader.row_filter, policy=policy)
    return replace(frame, dataset=frame.dataset.changed(row_filter=rules))


def _held_out_errors(
    table: Table, spec: ModelSpec, runner: Runner, metric: str, known: tuple[Fit, ModelFrame] | None
) -> tuple[int, list[float | None]]:
    """How many rows were held out, and their errors with --auto, without, and by the mean."""
    spec, errors = replace(spec, diagnose=False), list[float | None]([None] * 3)
    try:
        if known is None:
            outcome, _, frame = _chosen(table, spec, runner)
            known = outcome.fit, frame
        fit, frame = known
        rows = frame.dataset.subset((HELD_OUT,))
        errors[0] = _error(fit, rows, metric)
        errors[2] = fit.result.baseline.test.get(metric) if fit.result.baseline else None
        plain = replace(
            spec,
            auto=False,
            roles=replace(spec.roles, seasons=False),
            rows=frame.policy,
            penalty=replace(spec.penalty, shrinks_all=False),
        )
        errors[1] = _error(fit_table(table, plain, runner).fit, rows, metric)
    except (DataError, FitError):  # as when the rows that are left have one class
        pass
    return known[0].result.rows.held_out if known else 0, errors


def _error(fit: Fit, rows: Dataset, metric: str) -> float | None:
    totals = errors_on(fit, rows)
    return None if totals is None else totals.metrics(own_family(fit))[metric]


def _has_a_trend(fit: Fit) -> bool:
    return bool(fit.predictor.limits and fit.predictor.limits.trends)


def _freedom(chosen: Chosen) -> list[tuple[Term, float]]:
    return [
        (term, float(chosen.freedom[at].sum())) for term, at in chosen.fitted.sample.design.spans
    ]


def _label(term: Term) -> str:
    return ":".join(columns_of_factor(factor)[0] for factor in term)


def _choices(fit: Fit, chosen: Chosen, pairs: list[str]) -> Iterator[str]:
    design, kinds = fit.design, dict[str, list[str]]()
    used = set[str]()
    for term, freedom in _freedom(chosen):
        if freedom > _NONE:
            used.update(columns_of_factor(factor)[0] for factor in term)
            if len(term) == 1:
                kinds.setdefault(_kind(term, freedom, design), []).append(_label(term))
    if design.target.smearing != 1:
        yield f"The log of the target, times {design.target.smearing:.4f} to predict its mean"
    for kind in _KINDS:
        if kind in kinds:
            yield f"{kind}: {listing(kinds[kind])}"
    if pairs:
        yield f"Pairs: {listing(pairs, 12)}"
    used.update(each.derived[1] for each in design.derived if each.derived and each.name in used)
    if idle := [e.name for e in design.inputs if e.name not in used | design.offset_inputs]:
        yield f"Next to no effect: {listing(idle)}"


_KINDS = (
    "Curves",
    "Nearly straight",
    "A trend that goes on",
    "Seasons",
    "Shrunken levels",
    "Marked gaps",
)


def _kind(term: Term, freedom: float, design: Design) -> str:
    if has_spline(term):
        return _KINDS[freedom < _STRAIGHT]
    derived = design.columns[_label(term)].derived is not None
    if isinstance(term[0], Category):
        return "Seasons" if derived else "Shrunken levels"
    return "Marked gaps" if derived else "A trend that goes on"
