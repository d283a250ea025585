"""Held-out rows as `predict` takes them: separated rows count, and inestimable ones do not."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.estimability import LIMIT_ETA, judge
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.sample.model_matrix import ModelMatrix
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.split import HELD_OUT


def is_judged(matrix: ModelMatrix, rows: Dataset) -> bool:
    """Whether these are the held-out rows of a fit that leaves some predictions unsettled."""
    design = matrix.layout.design
    # Under effects, the rows that lack a fitted level are left out as they are read.
    if rows.reader.segments != (HELD_OUT,) or design.effects is not None:
        return False
    return bool(design.relations) or design.separated is not None


def as_predicted(rows: Dataset, predictor: LinearPredictor) -> Dataset:
    """The rows that have a prediction. An offset takes each separated one to its limit."""
    design = rows.reader.design
    assert design is not None
    unmarked = rows.encoded(structs.replace(design, separated=None))
    return unmarked.transformed(partial(_judged, design, predictor))


def _judged(design: Design, predictor: LinearPredictor, batch: Batch) -> Batch:
    judged = judge(design, batch.block, batch.x)
    if judged.sides.any():
        slopes = predictor(replace(batch.x, offset=None)).reshape(batch.x.rows)
        offset = 0.0 if batch.x.offset is None else batch.x.offset
        offset = np.where(judged.sides == 0, offset, judged.sides * LIMIT_ETA - slopes)
        batch = replace(batch, x=replace(batch.x, offset=offset))
    unscored = np.any([np.zeros(batch.x.rows, bool), *judged.unscored.values()], axis=0)
    return batch.take(np.flatnonzero(~unscored))
