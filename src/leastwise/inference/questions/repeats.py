"""Columns that repeat each other, and columns whose change can cost a row its prediction."""

import numpy as np

from leastwise.design.design import Design
from leastwise.inference.questions.contribution import Contribution
from leastwise.inference.questions.scanning import Scorable
from leastwise.inference.results.record import Fit

_MOST_COLUMNS = 500  # of a penalised model, among which to look for exact repeats
_EXACT = 1e-9  # of the largest singular value, or of the largest weight in a combination


def repeating(fit: Fit, names: list[str], sample: Scorable) -> list[list[str]]:
    """The table's columns in groups. Those that an exact linear relation ties share a group.

    Which of them a fit leaves out rests on their order, so only the group's importance means
    anything.
    """
    design = fit.design
    ties = [
        design.sources(positions)
        for positions in _relations(fit, sample)
        # An interaction with an empty cell, or x + z + I(x + z), ties terms and not columns.
        if max(len(design.sources([at])) for at in positions) < len(design.sources(positions))
    ]
    if not design.relations:  # as in the model files of earlier formats
        ties += [each.columns for each in fit.result.findings if each.code == "collinear"]
    groups = {name: {name} for name in names}
    for tie in ties:
        joined = set[str]().union(*(groups[name] for name in tie if name in groups))
        groups |= dict.fromkeys(joined, joined)
    return list({id(each): sorted(each) for each in groups.values()}.values())


def _relations(fit: Fit, sample: Scorable) -> list[list[int]]:
    """The matrix's columns in each relation. A penalised fit saves none, so its rows are asked."""
    if not fit.result.alpha or fit.result.auto:
        return [list(each.positions) for each in fit.design.relations if each.positions]
    x = sample.x
    if x.width > min(_MOST_COLUMNS, x.rows // 2):
        return []
    dense = x.dense()
    values = dense - dense.mean(axis=0)
    sizes = np.linalg.norm(values, axis=0)
    # A level with few rows in a sample can repeat another by chance.
    usable = np.flatnonzero((sizes > 0) & (np.count_nonzero(dense, axis=0) >= 10))
    if not len(usable):
        return []
    _, singular, vectors = np.linalg.svd(values[:, usable] / sizes[usable], full_matrices=False)
    null = vectors[singular < _EXACT * singular[0]]
    linked = np.abs(null.T @ null) > _EXACT  # the projection has a block for each group
    return [usable[row].tolist() for row in np.unique(linked, axis=0) if row.any()]


def is_absorbed(design: Design, name: str) -> bool:
    """Whether a column is also one of those that the absorbed effects are of."""
    return design.effects is not None and any(name in e.columns for e in design.effects.each)


def is_guarded(design: Design, part: Contribution) -> bool:
    """Whether a change in these terms can alter what `judge` or `unseen_levels` say of a row."""
    names, places = set(part.design.columns), set(part.places.tolist())
    if any(places.intersection(each.positions) for each in design.relations):
        return True
    if any(names.intersection(each.columns) for each in design.crossings):
        return True
    if design.separated is not None and design.separated.direction[part.places].any():
        return True
    if (effects := design.effects) is None:
        return False
    marked = effects.separated or (effects.dropped is not None and effects.dropped.markers)
    return bool(marked) or any(is_absorbed(design, name) for name in names)
