"""A second look at the two levels that a category's sentence compares.

If giving every row either level is far from the data, the sentence compares each level's own rows.
If some rows cannot take one of the two, it is measured over those that can take both.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.inference.questions.answers import Claim, Effect
from leastwise.inference.questions.averages import Average, Response, Rows
from leastwise.inference.questions.effects import Finished, Gap, Levels, Slope
from leastwise.inference.questions.scanning import Scorable, scan
from leastwise.inference.questions.support import Support
from leastwise.numerics.arrays import Array, add_each
from leastwise.passes.dataset import Dataset


class Pair(NamedTuple):
    """The results that replace a category's first ones."""

    effects: list[Effect]
    claims: list[Claim]
    confounded: list[str]


class _Look(NamedTuple):
    """A category to look at again, with the claim that was first made of it."""

    kind: Levels
    claim: Claim
    confounded: list[str]


def confounded(support: Support, kind: Levels, claim: Claim) -> list[str]:
    """The numbers through which either level of a claim is far from the data."""
    ends = (support.confounders(kind.column, level or "") for level in (claim.high, claim.low))
    return list(dict.fromkeys(name for each in ends for name in each))


def settled_pairs(
    response: Response,
    rows: Dataset,
    support: Support,
    kinds: Sequence[Slope | Gap | Levels],
    finished: list[Finished],
    weight: float,
) -> dict[int, Pair]:
    """The new results of the categories that need any, by their place in `kinds`.

    It takes one pass, or none if no category needs a second look.
    """
    looks = {}
    for at, (kind, (_, claims)) in enumerate(zip(kinds, finished, strict=True)):
        if isinstance(kind, Levels) and claims:
            far = confounded(support, kind, claims[0])
            if far or kind.ranks_only:
                looks[at] = _Look(kind, claims[0], far)
    if not looks:
        return {}
    sums = scan(response.fit, rows, partial(_sums, response, list(looks.values())), add_each).result
    reach = float(np.ptp(support.predictions, axis=0).max())
    pairs = {}
    for (at, (kind, claim, far)), total in zip(looks.items(), sums, strict=True):
        effects = finished[at].effects
        if far:  # an effect beyond the whole range of the predictions is extrapolation alone
            effects = [Effect(e.name, None) if abs(e.effect or 0) > reach else e for e in effects]
            pairs[at] = Pair(effects, _as_they_are(kind, total, weight), far)
            continue
        classes = response.fit.result.classes
        place = classes.index(claim.of_class) if classes else 0
        average = response.average(total, None)
        high, low = (claim.low, claim.high) if average.value[place] < 0 else (claim.high, claim.low)
        claims = [
            replace(claim, amount=abs(each.amount), share=each.share, high=high, low=low)
            for each in kind.source.claim("pair", claim.column, average, weight, place)
        ]
        pairs[at] = Pair(effects, claims, [])
    return pairs


def _sums(response: Response, looks: list[_Look], found: Scorable) -> list[Any]:
    rows = Rows(response, found)
    sums = list[Any]()
    for kind, claim, far in looks:
        if far:
            sums.append(_by_level(rows, kind.column.places(found.block, kind.levels), kind.levels))
            continue
        varying = kind.source.varying(rows)
        blocks = (
            kind.column.held_at(found.block, level or "") for level in (claim.high, claim.low)
        )
        high, low = map(varying.setting, blocks)
        sums.append(varying.difference(high, low))
    return sums


def _by_level(rows: Rows, places: Array, levels: list[str]) -> Array:
    """A matrix with a row for each level: the weight of its rows, then their total predictions."""
    columns = np.column_stack([np.ones(len(places)), rows.predictions()]).T * rows.found.weights
    return np.column_stack([np.bincount(places + 1, c, len(levels) + 1)[1:] for c in columns])


def _as_they_are(kind: Levels, sums: Array, weight: float) -> list[Claim]:
    """The claim about the levels whose own rows have the highest and the lowest predictions."""
    means = sums[:, 1:] / sums[:, :1]
    if np.isfinite(means[:, 0]).sum() < 2:
        return []
    spans = np.nanmax(means, axis=0) - np.nanmin(means, axis=0)
    at = int(np.argmax(spans))
    average = Average.without_errors(spans, weight)
    high, low = (kind.levels[int(end(means[:, at]))] for end in (np.nanargmax, np.nanargmin))
    claims = kind.source.claim("as-is", kind.column.name, average, weight, at)
    return [replace(each, high=high, low=low) for each in claims]
