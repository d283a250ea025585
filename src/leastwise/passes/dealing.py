"""The assignment of a frame's rows to the hold-out and the folds: by number, group or time."""

import heapq
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from leastwise.design.expression import Expression, Variable
from leastwise.design.spec.model_spec import SplitSpec
from leastwise.errors import DataError, counted, quoted
from leastwise.messages import option
from leastwise.passes.knots import distinct_values, rows_up_to
from leastwise.passes.model_frame import ModelFrame, with_split
from leastwise.passes.profile import profile_columns
from leastwise.passes.split import Split


def dealt(frame: ModelFrame, spec: SplitSpec) -> ModelFrame:
    """A counted frame with its hold-out and folds, and with the levels of its training rows."""
    if not spec.deals_rows:
        return frame
    frame = replace(with_split(frame, None), training=frame.whole)
    if spec.time is not None:
        frame = replace(frame, dataset=frame.dataset.with_dates(spec.time, cached=True))
    split = _hold_out(frame, spec)
    if spec.set_aside:
        split = replace(split, outer=_hold_out(frame, replace(spec, test_size=spec.set_aside)))
    frame = with_split(frame, split)
    if spec.test_size and (frame.whole.levels or frame.whole.effects or frame.imputes):
        rows = frame.dataset.subset(split.training_segments)
        frame = replace(frame, training=profile_columns(rows, frame.plan, frame.imputes)[1])
    if frame.plan.groups is None or not spec.folds:
        return frame
    return with_split(frame, _in_group_folds(frame, frame.plan.groups, split, spec))


def _hold_out(frame: ModelFrame, spec: SplitSpec) -> Split:
    """The split of a frame into training and held-out rows. Groups get their folds later."""
    assert frame.counts is not None
    split = Split.of(sum(frame.counts.kept), spec)
    if spec.time is not None:
        return _by_time(frame, spec.time, split, spec.folds_given)
    groups = frame.plan.groups
    if spec.scheme != "groups" or groups is None:
        return split
    sizes = frame.whole.levels[groups]
    if spec.test_size and len(sizes) < 2:
        raise DataError(
            f"{quoted(groups)} has one group, so none can be held out. Use "
            + option("split", "random")
            + "."
        )
    training = _training_groups(sizes, split.training, spec.seed) if spec.test_size else sizes
    rows = sum(sizes[name] for name in training)
    return replace(split, training=rows, groups=groups, group_folds=dict.fromkeys(training, 0))


def _training_groups(sizes: Mapping[str, int], wanted: int, seed: int) -> list[str]:
    """The groups to train on: the first of a shuffle, whose rows come nearest to `wanted`.

    At least one group is left to be held out.
    """
    names = sorted(sizes)
    order = np.random.default_rng(seed).permutation(len(names))
    totals = np.cumsum([sizes[names[at]] for at in order])[:-1]
    return [names[at] for at in order[: 1 + int(np.argmin(np.abs(totals - wanted)))]]


def _by_time(frame: ModelFrame, time: str, split: Split, folds_given: bool) -> Split:
    """The split with its cuts moved to the nearest boundaries between distinct times.

    It takes two passes. The split stays as it is, in the table's order, if some rows have no time
    or if the distinct times are too few for the folds. A chain of folds refuses too few times.
    """
    nodes: list[Expression] = [Variable(time)]
    [times] = distinct_values(frame.dataset, nodes)
    [(_, up_to)] = rows_up_to(frame.dataset, nodes, [times])
    periods = len(times) - bool(split.held_out)
    if split.chained and not folds_given:
        split = replace(split, fold_count=max(min(split.fold_count, periods - 1), 2))
    folds = len(split.training_segments)
    if periods < folds and split.scheme == "ordered":
        raise DataError(
            f"The rows with lags span {counted(len(times), 'period')} of {quoted(time)}, "
            "too few to test on later ones. Lower or leave out "
            + option("cv" if split.fold_count else "test_size")
            + (", or give " + option("alpha") if split.fold_count else "")
            + "."
        )
    if periods < folds or up_to[-1] < split.rows:
        return split
    last = max(int(np.argmin(np.abs(up_to[:periods] - split.training))), folds - 1)
    ends = np.searchsorted(up_to, up_to[last] * np.arange(1, folds + 1) / folds)
    # Each fold gets a period at least, however unevenly the rows are spread over them.
    spare = np.maximum.accumulate(ends - np.arange(folds))
    ends = np.clip(spare, 0, last - folds + 1) + np.arange(folds)
    if not split.held_out:
        return replace(split, time=time, cuts=times[ends[:-1]])
    return replace(split, training=int(up_to[last]), time=time, cuts=times[ends])


def _in_group_folds(frame: ModelFrame, groups: str, split: Split, spec: SplitSpec) -> Split:
    sizes = frame.training.levels[groups]
    folds = split.fold_count if spec.folds_given else max(min(split.fold_count, len(sizes)), 2)
    if len(sizes) < folds:
        raise DataError(
            f"{quoted(groups)} has {counted(len(sizes), 'group')}, too few for {folds} folds. "
            "Lower " + option("cv") + "."
        )
    group_folds = deal_groups(sizes, folds, spec.seed)
    return replace(split, fold_count=folds, groups=groups, group_folds=group_folds)


def deal_groups(sizes: Mapping[str, int], folds: int, seed: int) -> dict[str, int]:
    """The fold of each group, chosen so that the folds have about equal numbers of rows.

    The largest groups go first, with ties shuffled, and each goes to the fold with the fewest rows.
    """
    names = sorted(sizes)
    shuffle = np.random.default_rng(seed).permutation(len(names))
    loads = [(0, fold) for fold in range(folds)]
    found = {}
    for name in sorted((names[at] for at in shuffle), key=lambda name: -sizes[name]):
        load, found[name] = loads[0]
        heapq.heapreplace(loads, (load + sizes[name], found[name]))
    return found
