"""How the effects hang together: their rank, the levels that are linked, and their nesting."""

from functools import cache, partial
from itertools import combinations

import numpy as np

from leastwise.fitting.effects.within import Within
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.effects.schur import Schur
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import Cells
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.cells.lookup import hashes

_GROUP_STEP = 7  # between the links of two groups: wide, beside the random values of `links`


class Graph:
    """Levels are linked by the rows that have both."""

    def __init__(self, within: Within) -> None:
        self._within, self._cells, self._sizes = within, within.cells, within.sizes
        self._components = cache(self._find_components)

    def _find_components(self, first: int, second: int) -> tuple[int, Array]:
        """Their number, and the one of each level of both effects.

        Each level of the larger effect stands for one of the smaller that it meets, which leaves a
        small graph. A share of the cells often shows that to be connected.
        """
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        small, large = sorted((first, second), key=self._sizes.__getitem__)
        met, count = np.zeros(self._sizes[large], np.int32), self._sizes[small]
        met[self._cells[large]] = self._cells[small]
        for step in (len(self._cells[0]) // (20 * count) | 1, 1):
            ends = self._cells[small][::step], met[self._cells[large][::step]]
            edges = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
            groups, labels = connected_components(edges, directed=False)
            if groups == 1 or step == 1:
                break
        both = labels, labels[met]
        return int(groups), np.concatenate(both if small == first else both[::-1])

    @property
    def groups(self) -> int:
        """Into how many disconnected groups the first two effects fall."""
        return self._components(0, 1)[0] if len(self._sizes) > 1 else 1

    def rank(self, effects: list[int]) -> int:
        """Of these with a constant: exact for two, and each further one adds its levels less 1.

        The two are those that repeat each other most, so that the order makes no difference.
        """
        groups = max((self._components(*pair)[0] for pair in combinations(effects, 2)), default=1)
        return 1 + sum(self._sizes[at] - 1 for at in effects) - (groups - 1)

    def links(self) -> Array | None:
        """Values that sum to zero over a row's levels just where the fit settles their sum.

        For two effects, they are the groups' numbers. With more, they are random values less
        their own fit, which leaves the part that no training row can see.
        """
        sizes, values = self._sizes, np.zeros(sum(self._sizes))
        if len(sizes) > 2:
            within, equations = self._within, self._within.unweighted
            if equations is None:
                ones = np.ones(self._cells.shape[1])
                equations = Schur(self._cells, ones, sizes, within.sample.rows.runner.map)
            values = equations.unseen_part(within.hard)
            each = np.split(values, np.cumsum(sizes)[:-1])
            if max(map(np.ptp, each)) < 1e-6:  # only the constant moves between them
                values[:] = 0.0
        if self.groups > 1:
            steps = np.repeat([_GROUP_STEP, -_GROUP_STEP], sizes[:2])
            values[: sizes[0] + sizes[1]] += self._components(0, 1)[1] * steps
        return values if values.any() else None


def nested_effects(rows: Dataset, clusters: tuple[str, ...]) -> list[int]:
    """The effects each of whose levels lies within one cluster. The first rows rule out most."""
    design, first = rows.reader.design, rows.first()
    assert design is not None and design.effects is not None and first is not None
    nested = []
    for at, effect in enumerate(design.effects.each):
        tasks = (partial(_pairs, at, column) for column in clusters)
        if set(clusters) & set(effect.columns) or any(
            _one_each(task(first)) and _one_each(rows.reduce(task, Cells.merge, "Nesting"))
            for task in tasks
        ):
            nested.append(at)
    return nested


def _pairs(effect: int, column: str, batch: Batch) -> Cells:
    assert batch.x.members is not None
    labels = labels_in(batch.block, column)
    clusters = (hashes(labels.dictionary) >> np.uint64(33)).astype(np.int32)[labels.codes]
    codes = np.array([batch.x.members.levels[batch.x.members.codes[:, effect]], clusters])
    return Cells([codes], [np.ones((len(clusters), 1))])


def _one_each(pairs: Cells) -> bool:
    (levels, clusters), _ = pairs.listed()
    last = np.zeros(levels.max() + 1, np.int32)
    last[levels] = clusters
    return bool(np.array_equal(last[levels], clusters))
