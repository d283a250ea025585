"""The prediction for one case, with typical values for the columns that are not given."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Category, Input, columns_of, is_plain
from leastwise.inference.questions.contribution import ANY_OTHER
from leastwise.inference.results.intervals import Interval, weights_of_a_range, why_no_interval
from leastwise.inference.results.prediction import Scored, Scorer, Screened, in_own_units
from leastwise.inference.results.reasons import BASE, Reasons
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.cells.zones import in_zone
from leastwise.tables.table import Block, Labels

ROUNDS = 16  # in which the reasons are turned into changes of the prediction
_FAR = 5.0  # deviations from what the other columns imply, at which a value is out of step


class Case(NamedTuple):
    """One scored row, with its reasons as changes in the units of the prediction."""

    block: Block
    scored: Scored
    interval: Interval | None
    start: Array  # the prediction for the average row, with an entry for each class of several
    changes: dict[str, Array]  # likewise; that of the base is what a limit took off


def settable(fit: Fit) -> dict[str, Input]:
    """The columns that a case has: the model's inputs, and any weight that sets its range."""
    columns = {each.name: each for each in fit.design.inputs}
    if (weights := weights_of_a_range(fit)) is not None:
        columns.setdefault(weights, Input(weights, "number"))
    return columns


def typical_values(fit: Fit) -> dict[str, float | str]:
    """A typical value of each column that can be set.

    A model that drew no rows holds no medians. A number then takes its mean or, if only a function
    of it is a term, the middle of its range.
    """
    if fit.typical:
        return {name: fit.typical[name] for name in settable(fit)}
    design = fit.design
    assert fit.centres is not None and fit.ranges is not None
    middles = ((fit.ranges.low + fit.ranges.high) / 2).tolist()
    found: dict[str, float | str] = dict(zip(design.numeric_inputs, middles, strict=True))
    found |= {each.name: each.levels[0] for each in design.inputs if each.levels}
    for term, span in design.spans:
        mean = fit.centres.mean[span]
        if is_plain(term) and design.columns[name := design.sources([span.start])[0]].is_number:
            is_flag = np.isclose(fit.centres.spread[span] ** 2, mean * (1 - mean), rtol=1e-9)[0]
            if term[0].expression.name == name:  # type: ignore[union-attr]
                found[name] = float(round(mean[0]) if is_flag and not design.relations else mean[0])
        elif len(term) == 1 and isinstance(term[0], Category) and term[0].column in found:
            reference = design.references.get(term[0].column, term[0].levels[0])
            is_commoner = mean.max() > 1 - mean.sum()
            found[term[0].column] = term[0].levels[mean.argmax()] if is_commoner else reference
    blank = {name: 1.0 if each.is_number else ANY_OTHER for name, each in settable(fit).items()}
    return {name: found.get(name, otherwise) for name, otherwise in blank.items()}


def assumed_beside(fit: Fit, given: Block, names: Collection[str]) -> dict[str, float | str]:
    """The values of the columns that are not among the given `names`.

    They are the typical ones, but that nested categories go together. An outer category follows a
    settled inner one. An inner one that is not settled first takes a level within its settled outer
    ones. A group of random effects that nothing settles is a new one.
    """
    design = fit.design
    groups = {name for each in design.random for name in each.group.columns}
    follows = (each.outer for each in fit.nested or () if each.inner in names)
    new = groups.difference(names, follows, *map(columns_of, design.terms))
    nested = [each for each in fit.nested or () if not new & {each.inner, each.outer}]
    values = typical_values(fit)
    values |= {name: ANY_OTHER for name in new if not design.columns[name].is_number}
    settled = {name for each in nested for name in (each.inner, each.outer) if name in names}
    for name in settled:
        labels = labels_in(given, name)
        values[name] = labels.dictionary[labels.codes[0]].as_py() if labels.codes[0] >= 0 else ""
    for each in sorted(nested, key=lambda each: each.inner not in names):
        if each.inner not in settled:
            fitting = [level for level, _ in each.levels]
            for other in nested:
                if other.inner == each.inner and other.outer in settled:
                    within = {
                        level for level, outer in other.levels if outer == values[other.outer]
                    }
                    fitting = [level for level in fitting if level in within]
            if fitting and values[each.inner] not in fitting:
                values[each.inner] = fitting[0]
        if each.outer not in settled:
            values[each.outer] = dict(each.levels).get(str(values[each.inner]), values[each.outer])
        settled |= {each.inner, each.outer}
    return {name: value for name, value in values.items() if name not in names}


def completed(fit: Fit, given: Block, assumed: Mapping[str, float | str]) -> Block:
    """A block of one row, with the assumed values beside the given ones."""
    block = Block(1, dict(given.columns), given.faults, utc_offsets=dict(given.utc_offsets))
    columns = settable(fit)
    for name, value in assumed.items():
        source = columns[name]
        if isinstance(value, str) and source.form not in ("number", "date"):
            block.columns[name] = Labels(np.zeros(1, np.int32), from_strings([value]))
            continue
        values = np.array([float(value)])
        if zone := source.notation.zone if source.notation else "":
            values, offsets = in_zone(values, None, zone)
            block.utc_offsets |= {} if offsets is None else {name: offsets}
        block.columns[name] = values
    return block


def case_of(fit: Fit, block: Block, level: float) -> Case:
    """The prediction for a block of one row, with any interval that the model can give."""
    interval = None if why_no_interval(fit) else Interval(level, "prediction")
    reasons = Reasons(fit)
    scored = Scorer(fit, interval, "count", reasons).scored(block)
    assert scored.why is not None
    shares = {name: each[0] for name, each in scored.why.items()}
    shares[BASE] = shares[BASE] - reasons.base
    start, *changes = _changes(fit, reasons.base, np.array(list(shares.values())))
    return Case(block, scored, interval, start, dict(zip(shares, changes, strict=True)))


def _changes(fit: Fit, base: Array, shares: Array) -> list[Array]:
    """The prediction at the base, and then what each share adds to it.

    Where the prediction is not linear, what a share adds depends on those before it. So the shares
    are added a little at a time, forwards and backwards in turn. The changes add up exactly.
    """
    order = np.arange(len(shares))
    order = np.tile(np.append(order, order[::-1]), ROUNDS // 2)
    sums = base + np.cumsum(np.vstack([0 * base, shares[order] / ROUNDS]), axis=0)
    eta = sums + cut_points(fit) if fit.family.by_class else sums[:, 0]
    predictions = in_own_units(fit, fit.family.link.mean(eta)).reshape(len(sums), -1)
    changes = np.zeros((len(shares), predictions.shape[1]))
    np.add.at(changes, order, np.diff(predictions, axis=0))
    return [predictions[0], *changes]


def cut_points(fit: Fit) -> Array:
    """What each equation adds to its sum of reasons, which is 0 but in an ordinal model."""
    predictor = fit.estimate.predictor
    return np.asarray(np.ravel(predictor.anchor) - Reasons(fit).predictor.anchor)


def out_of_step(fit: Fit, case: Case, given: Collection[str]) -> dict[str, list[str]]:
    """The given numbers that are far from what the others imply, each with its assumed partners.

    For least squares, the classical covariance V is the inverse of the columns' own, up to a
    factor. With d the case less the mean row, column j lies (V d)_j sqrt(n / V_jj) / sigma
    deviations from its regression on the other columns. Other models have no such check.
    """
    design = fit.design
    predictor = fit.predictor
    errors = fit.result.standard_errors
    root = (
        predictor.vcov_root if errors and errors.kind == "classical" else predictor.classical_root
    )
    if not isinstance(root, np.ndarray) or not fit.is_least_squares or design.groupings:
        return {}
    if fit.centres is None or design.weights or not predictor.scale or not design.has_constant:
        return {}
    plain = {design.sources([at.start])[0]: at.start for term, at in design.spans if is_plain(term)}
    slopes = root[1:] * np.sqrt(fit.result.rows.used) / predictor.scale
    x = Screened(design, case.block).x
    away = x.sums_with(np.ones(1), fit.centres.mean)[1:]
    found: dict[str, list[str]] = {}
    for name in plain.keys() & set(given):
        if not (length := np.linalg.norm(slopes[plain[name]])):
            continue
        pulls = slopes @ slopes[plain[name]] / length
        alone = abs(away[plain[name]]) / fit.centres.spread[plain[name]]
        if abs(pulls @ away) > max(_FAR, 2 * alone):
            ties = np.abs(pulls) * fit.centres.spread  # how far one deviation of each moves it
            tied = [n for n, at in plain.items() if n not in given and ties[at] > 1]
            found |= {name: tied} if tied else {}
    return dict(sorted(found.items()))
