"""The structure of the absorbed effects: their rank, their connected groups, and their nesting."""

from functools import cache, partial
from itertools import combinations

import numpy as np

from leastwise.fitting.effects.within import Within
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.effects.schur import Schur
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import Cells
from leastwise.tables.cells.labels import crossed_labels
from leastwise.tables.cells.lookup import hashes

# The gap between the values of two components in `Graph.links`. It is wide beside the random ones.
_GROUP_STEP = 7


class Graph:
    """The graph of the absorbed levels, in which a row links the levels that it has."""

    def __init__(self, within: Within) -> None:
        self._within = within
        self._cells = within.cells
        self._sizes = within.sizes
        self._components = cache(self._find_components)

    def _find_components(self, first: int, second: int) -> tuple[int, Array]:
        """The number of connected components of two effects, and the component of each level.

        Each level of the larger effect is replaced by one level of the smaller that shares a row
        with it, which leaves a small graph. A sample of the cells is tried first, because it is
        often enough to show that the graph is connected.
        """
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        small, large = sorted((first, second), key=self._sizes.__getitem__)
        met = np.zeros(self._sizes[large], np.int32)
        count = self._sizes[small]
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
        """The number of connected components of the first two effects."""
        return self._components(0, 1)[0] if len(self._sizes) > 1 else 1

    def rank(self, effects: list[int]) -> int:
        """The rank of these effects' dummies together with a constant.

        It is exact for two effects, and each further one is taken to add its number of levels less
        1. The two that are counted exactly are the pair with the most connected components, so the
        order of the effects makes no difference.
        """
        groups = max((self._components(*pair)[0] for pair in combinations(effects, 2)), default=1)
        return 1 + sum(self._sizes[at] - 1 for at in effects) - (groups - 1)

    def links(self) -> Array | None:
        """A value for each level, to test whether the sum of a new row's effects is identified.

        It is identified just where the values of the row's levels add up to zero. For two effects,
        the values are multiples of the components' numbers, with opposite signs. With more, they
        include a random vector x with D x = 0, for the dummies D. None means that every sum is
        identified.
        """
        sizes = self._sizes
        values = np.zeros(sum(self._sizes))
        if len(sizes) > 2:
            within = self._within
            equations = self._within.unweighted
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


def nested_effects(rows: Dataset, ways: tuple[tuple[str, ...], ...]) -> list[int]:
    """The positions of the effects that are nested in clusters: each level lies in one cluster.

    The first batch rules out most effects, which saves a pass over the rows.
    """
    design = rows.reader.design
    first = rows.first()
    assert design is not None and design.effects is not None and first is not None
    nested = []
    for at, effect in enumerate(design.effects.each):
        tasks = (partial(_pairs, at, way) for way in ways)
        if any(set(way) <= set(effect.columns) for way in ways) or any(
            _one_each(task(first)) and _one_each(rows.reduce(task, Cells.merge, "Nesting"))
            for task in tasks
        ):
            nested.append(at)
    return nested


def _pairs(effect: int, way: tuple[str, ...], batch: Batch) -> Cells:
    """The level of an effect and the hash of the cluster, for each row of a batch."""
    assert batch.x.members is not None
    labels = crossed_labels(batch.block, way)
    clusters = (hashes(labels.dictionary) >> np.uint64(33)).astype(np.int32)[labels.codes]
    codes = np.array([batch.x.members.levels[batch.x.members.codes[:, effect]], clusters])
    return Cells([codes], [np.ones((len(clusters), 1))])


def _one_each(pairs: Cells) -> bool:
    """True if each level occurs with only one cluster."""
    (levels, clusters), _ = pairs.listed()
    last = np.zeros(levels.max() + 1, np.int32)
    last[levels] = clusters
    return bool(np.array_equal(last[levels], clusters))
