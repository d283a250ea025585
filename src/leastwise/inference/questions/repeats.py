"""Exactly collinear columns, and columns whose change can leave a row with no prediction."""

import numpy as np

from leastwise.design.design import Design
from leastwise.inference.questions.contribution import Contribution
from leastwise.inference.questions.scanning import Scorable
from leastwise.inference.results.record import Fit

_MOST_COLUMNS = 500  # the widest penalised model that is searched for exact collinearity
_EXACT = 1e-9  # of the largest singular value, or of the largest weight in a combination


def repeating(fit: Fit, names: list[str], sample: Scorable) -> list[list[str]]:
    """The table's columns in groups, where columns in an exact linear relation share a group.

    Which of those a fit leaves out depends on their order, so only the whole group's importance
    means anything.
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
    """The model matrix's columns in each exact linear relation.

    A penalised fit saves no relations, so they are found from the null space of the sample.
    """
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
    """Whether a column is also among those that define the absorbed effects."""
    return design.effects is not None and any(name in e.columns for e in design.effects.each)


def is_guarded(design: Design, part: Contribution) -> bool:
    """Whether a change in these terms can alter what `judge` or `unseen_levels` say of a row."""
    names = set(part.design.columns)
    places = set(part.places.tolist())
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
