"""The typical row and the average row, against which a prediction's reasons are told."""

from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import evaluate
from leastwise.fitting.optimum import Fitted
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block

_MOST_INPUTS = 1000


def with_typical(fit: Fit, rows: Batch | None) -> Fit:
    """The fit with the median or the commonest level of each input, and any median weight.

    Columns that the model ties together take values that go together. Each level is the
    commonest that some row has beside the levels so far, and their numbers are the means in such
    rows.
    """
    design = fit.design
    if rows is None or len(design.inputs) > _MOST_INPUTS:
        return fit
    block = rows.block
    tied = _tied_columns(design)
    alike = np.ones(block.size, bool)
    typical: dict[str, float | str] = {}
    for each in design.inputs:
        if not each.is_number:
            labels = labels_in(block, each.name)
            counts = np.bincount(labels.codes)
            if each.name in tied:
                counts *= np.bincount(labels.codes[alike], minlength=len(counts)) > 0
            code = int(counts.argmax())
            typical[each.name] = labels.dictionary[code].as_py()
            alike &= (labels.codes == code) | (each.name not in tied)
    numbers = [each.name for each in design.inputs if each.name not in typical]
    for name in sorted(tied.intersection(numbers)):
        if _is_a_flag(values := block.numbers(name)):
            alike &= values == np.round(values[alike].mean())
    for name in numbers:
        typical[name] = _typical_number(block, name, alike if name in tied else None)
    if design.weights is not None:
        typical.setdefault(design.weights, _typical_number(block, design.weights, None))
    return structs.replace(fit, typical=typical)


def _tied_columns(design: Design) -> set[str]:
    """The columns whose values cannot be mixed freely, since some mixtures get no prediction."""
    tied = {name for crossing in design.crossings for name in crossing.columns}
    for relation in design.relations:
        tied.update(design.sources(list(relation.positions)))
    if design.effects is not None:
        tied.update(name for effect in design.effects.each for name in effect.columns)
    return tied


def _is_a_flag(values: Array) -> bool:
    return bool(np.all((values == 0) | (values == 1)))


def _typical_number(block: Block, name: str, among: Array | None) -> float:
    """A column's lower median, or its mean `among` some rows. Times are on their own clock."""
    values = block.on_clock(name)
    if among is not None:
        values = values[among]
        return float(values[0] + (values - values[0]).mean())
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def with_mean_offsets(fit: Fit, fitted: Fitted) -> Fit:
    """The fit with the training mean of each absorbed effect and each offset, if it has any.

    It takes a pass, unless the model has only effects and its levels' counts give their means.
    """
    design = fit.design
    effects = design.effects
    if fit.centres is None or not (design.offsets or effects):
        return fit
    if fit.result.rows.read > fitted.sample.matrix.counts.read:  # the first rows are gone
        return fit
    if effects is None or design.offsets or design.weights or fitted.rows_left_out:
        sums = fitted.sample.rows.sum(partial(_sum, design), "Averaging")
        means = (sums[:-1] / sums[-1]).tolist()
    else:
        assert effects.values is not None
        means = []
        values = np.split(effects.values, np.cumsum(effects.sizes)[:-1])
        for effect, own in zip(effects.each, values, strict=True):
            counted = fitted.sample.matrix.frame.training.effects[effect.columns]
            counts = counted.sums[0][:, 0]
            means.append(float(own[effect.levels.find(counted.names[0])] @ counts / counts.sum()))
    return structs.replace(fit, centres=structs.replace(fit.centres, offsets=means))


def _sum(design: Design, batch: Batch) -> Array:
    """One batch's weighted sums of each offset, then of each effect, then of 1."""
    columns = [evaluate(each.expression, batch.block) for each in design.offsets]
    if design.effects is not None:
        assert design.effects.values is not None and batch.x.members is not None
        columns += list(design.effects.values[batch.x.members.numbers().T])
    return np.asarray(np.array([*columns, np.ones(batch.block.size)]) @ batch.weights_or_ones)
