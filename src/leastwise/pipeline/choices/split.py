"""The choice of how rows are held out and dealt into folds, where --split is left open.

The groups of --groups or --cluster stay whole. Otherwise the rows are dealt at random, and the fit
shows whether they are serially correlated. If they are, the last rows are held out, and each fold
is a stretch of neighbours. A scheme is not used if it would hold out whole levels of a category or
an absorbed effect, since the model could not score those rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.design.spec.model_spec import ModelSpec, SplitSpec
from leastwise.fitting.optimum import Fitted
from leastwise.inference.diagnostics.assumptions import clipped
from leastwise.inference.results.record import Choice
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.model_frame import ModelFrame
from leastwise.pipeline.choices.serial import Serial, plain_residuals, serial_orders, time_column
from leastwise.tables.cells.labels import crossed_labels
from leastwise.tables.table import Block

_RUNS = 50  # the fewest runs that a table is cut into
_RUNS_A_LEVEL = 5
_MOSTLY = 0.7  # the share of steps between neighbours that go forward in time, in a panel
_TREND = 0.3  # standard deviations of the target for each standard deviation of time
_MOST_UNSEEN = 0.5  # the share of held-out rows that may have an unseen level


def with_groups(frame: ModelFrame, spec: ModelSpec) -> tuple[ModelFrame, ModelSpec]:
    """The frame and the specification, with any column whose groups the split keeps whole.

    The frame must not have had its first pass yet.
    """
    plan = frame.plan
    if spec.split.scheme != "auto" or not (spec.split.deals_rows or spec.auto):
        return frame, spec
    levels = {name for columns in _level_columns(frame) if len(columns) == 1 for name in columns}
    for name in [plan.groups] if plan.groups else plan.cluster_columns:
        if name not in levels or (plan.groups and not spec.split.test_size):
            split = replace(spec.split, scheme="groups")
            return replace(frame, plan=replace(plan, groups=name)), replace(spec, split=split)
    return without_whole_groups(frame, spec)


def cannot_score_held_out(frame: ModelFrame) -> bool:
    """Whether most of the held-out rows have a level that no training row has."""
    if frame.split is None or not frame.split.held_out:
        return False
    for columns in _level_columns(frame):
        if columns in frame.whole.effects:
            whole = frame.whole.effects[columns]
            training = frame.training.effects[columns]
            names = whole.names[0].to_pylist()
            known = set(training.names[0].to_pylist())
            rows = dict(zip(names, whole.sums[0][:, 0].tolist(), strict=True))
        else:
            rows = dict(frame.whole.levels[columns[0]])
            known = set(frame.training.levels[columns[0]])
        unseen = sum(count for level, count in rows.items() if level not in known)
        if unseen > _MOST_UNSEEN * frame.split.held_out:
            return True
    return False


def without_whole_groups(frame: ModelFrame, spec: ModelSpec) -> tuple[ModelFrame, ModelSpec]:
    """The frame and the specification to use when groups cannot be held out whole.

    The groups of --groups still stay whole in the folds.
    """
    if spec.roles.groups is not None:
        return frame, replace(spec, split=replace(spec.split, scheme="random"))
    frame = replace(frame, plan=replace(frame.plan, groups=None))
    return frame, replace(spec, split=replace(spec.split, scheme="auto"))


def _level_columns(frame: ModelFrame) -> list[tuple[str, ...]]:
    """The columns of each absorbed effect, and each category that cannot score an unseen level."""
    categories = () if frame.policy.min_count else frame.plan.categories
    return [*frame.plan.effects, *((name,) for name in categories)]


def _level_codes(frame: ModelFrame, block: Block) -> Iterator[Array]:
    for columns in _level_columns(frame):
        yield np.unique(crossed_labels(block, columns).codes, return_inverse=True)[1]


def judged_split(fitted: Fitted, spec: ModelSpec, trusts_residuals: bool = True) -> SplitSpec:
    """The split with "auto" replaced by the scheme that a fit's residuals call for.

    Unless it `trusts_residuals`, it takes them not to be serial.
    """
    split = spec.split
    if split.scheme != "auto":
        return split
    frame = fitted.sample.matrix.frame
    time = time_column(frame)
    residuals = plain_residuals(fitted, time)
    block = residuals.batch.block
    longest = fitted.totals.rows // _RUNS
    orders = serial_orders(residuals, time) if trusts_residuals else ()
    serial = next((each for each in orders if each.alike), None)
    if serial is None and spec.auto and _has_a_trend(fitted) and time is not None:
        serial = Serial(time, "the model is one of a trend in time")
    if serial is None and spec.auto:
        # A flexible model can learn repeated rows by heart, and leave no trace in its residuals.
        target = replace(residuals, values=clipped(residuals.batch.y - residuals.batch.y.mean()))
        if any(each.alike for each in serial_orders(target, None)):
            return _in_runs(split, longest, "neighbouring rows have similar targets")
    if serial is None:
        return replace(split, scheme="random", reason="the rows are not serial")
    if time is not None and not np.isnan(times := block.numbers(time)).any():
        in_time = block.take(np.argsort(times, kind="stable"))
        is_panel = frame.plan.time is not None or np.mean(np.diff(times) > 0) > _MOSTLY
        if (serial.column or is_panel) and not _shortest_stretch(frame, in_time):
            return replace(split, scheme="serial", time=time, reason=serial.reason)
    if stretch := _shortest_stretch(frame, block):
        return _in_runs(split, min(longest, stretch // _RUNS_A_LEVEL), serial.reason)
    return replace(split, scheme="serial", reason=serial.reason)


def _has_a_trend(fitted: Fitted) -> bool:
    """Whether --auto found a time trend that it extrapolates, large enough to matter."""
    predictor = fitted.estimate.predictor
    trends = list(predictor.limits.trends) if predictor.limits else []
    spread = fitted.sample.columns.spread
    return bool(np.any(np.abs(predictor.coef[trends]) * spread[trends] > _TREND * spread[-1]))


def _shortest_stretch(frame: ModelFrame, block: Block) -> int:
    """The mean number of rows in a level, for the finest category or effect that sorts the rows.

    It is 0 if the rows are sorted by none.
    """
    stretches = []
    for codes in _level_codes(frame, block):
        levels = int(codes.max()) + 1
        if np.count_nonzero(np.diff(codes)) < 1.5 * (levels - 1):
            stretches.append(block.size // levels)
    return min(stretches, default=0)


def _in_runs(split: SplitSpec, run: int, reason: str) -> SplitSpec:
    if run < 2:
        return replace(split, scheme="random", reason="the levels are too short for runs")
    return replace(split, scheme="runs", run=run, reason=reason)


def split_choices(spec: SplitSpec, frame: ModelFrame) -> list[Choice]:
    """The line that reports a split which is not random."""
    if (line := split_line(spec, frame)) is None:
        return []
    columns = [name for name in (frame.plan.groups, spec.time) if name]
    return [Choice("split", columns, line)]


def split_line(spec: SplitSpec, frame: ModelFrame) -> str | None:
    """A sentence on what was held out or kept together, why, and how to choose otherwise."""
    split = frame.split
    if split is not None and spec.ordered and spec.time is not None:
        done = [f"held out the last periods of {spec.time}"] if split.held_out else []
        done += ["checked each fold by a fit to earlier periods"] if split.fold_count else []
        line = f"{' and '.join(done)}, since {spec.reason}"
        return line[0].upper() + line[1:]
    if split is None or spec.scheme not in ("groups", "serial", "runs"):
        return None
    if spec.scheme == "groups":
        if not split.held_out and frame.plan.groups not in frame.plan.cluster_columns:
            return None  # the user asked for these folds, so nothing was chosen
        held = f"whole groups of {frame.plan.groups}"
        folds = held
    elif spec.scheme == "runs":
        held = f"runs of {split.run:,} neighbouring rows"
        folds = held
    else:
        held = "the last rows" + (f" in the order of {split.time}" if split.time else "")
        folds = "neighbouring rows"
    done = []
    if split.held_out:
        done.append(f"held out {held}")
    if split.fold_count:
        done.append(f"made the folds of {folds}")
    reason = spec.reason or "the rows of one may be alike"
    line = f"{' and '.join(done)}, since {reason}; "
    return line[0].upper() + line[1:] + option("split", "random") + " deals rows at random"
