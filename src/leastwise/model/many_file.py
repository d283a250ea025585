"""The fits of groups or targets as the content of one model file."""

from typing import Any

import numpy as np

from leastwise.design.design import Input
from leastwise.inference.results.record import Finding, Fit
from leastwise.pipeline.many.result import Many
from leastwise.records import Record
from leastwise.tables.cells.labels import JOINT


class SavedFits(Record, frozen=True):
    """Many fits as they are saved. Those of one group stand together, in the order of `targets`."""

    title: str
    by: tuple[Input, ...]
    groups: list[list[str]]  # each one's level in each column of `by`
    targets: list[str]
    has_target_key: bool
    notes: list[str]
    cautions: list[Finding]
    models: list[dict[str, Any] | str]  # the content of each, or why it was not fitted


def as_saved(many: Many, contents: list[dict[str, Any] | None]) -> SavedFits:
    """The record to save, given the content of each fit that was made."""
    return SavedFits(
        many.title,
        many.by,
        [label.split(JOINT) if many.by else [] for label in many.labels],
        many.targets,
        many.has_target_key,
        many.notes,
        many.cautions,
        [many.statuses[at] if each is None else each for at, each in enumerate(contents)],
    )


def from_saved(saved: SavedFits, fits: list[Fit | str]) -> Many:
    """The fits of a saved record. It raises ValueError if its fields do not agree."""
    labels = [JOINT.join(each) for each in saved.groups]
    is_whole = len(fits) == len(labels) * len(saved.targets) and len(set(labels)) == len(labels)
    has_keys = all(len(each) == len(saved.by) for each in saved.groups)
    has_keys &= bool(saved.by or saved.has_target_key) and (
        saved.has_target_key or len(saved.targets) == 1
    )
    if not (is_whole and has_keys and any(isinstance(each, Fit) for each in fits)):
        raise ValueError("its groups and its models do not agree")
    for at, column in enumerate(saved.by):
        if column.form in ("date", "number"):
            np.array([each[at] for each in saved.groups], dtype=np.float64)
    keys = saved.by, labels, saved.targets, saved.has_target_key, np.arange(len(labels))
    many = Many(saved.title, *keys, notes=saved.notes, cautions=saved.cautions)
    many.add(enumerate(fits))
    return many
