"""The row summary that an updatable model saves: a Gram matrix with a column for every level."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.design.coding import make_terms, with_distinct_names
from leastwise.design.design import Design, Number, Term, width_of
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError
from leastwise.fitting.sample.model_matrix import Layout, ModelMatrix, read_matrix
from leastwise.inference.results.record import Fit, RowSummary
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.moments import Moments, choose_shift, leading_values
from leastwise.passes.beginnings import Beginning, beginnings
from leastwise.passes.model_frame import ModelFrame


def with_every_level(frame: ModelFrame, design: Design, degree: int) -> Design:
    """The design with a column for each reference level too, and with the same centres."""
    levels = {each.name: each.levels or () for each in design.categories}
    terms = make_terms(frame.plan, levels, {}, degree, every_level=True)
    width = sum(map(width_of, terms))
    limits.SUMMARY_TERMS.check(width, f"An updatable model of {width:,} terms")
    return replace(design, terms=centred_like(with_distinct_names(terms), design.terms))


def centred_like(terms: tuple[Term, ...], others: tuple[Term, ...]) -> tuple[Term, ...]:
    """The terms, each with the centre that it has among `others`.

    Only a number that is a term by itself is ever centred.
    """
    lone: dict[Term, Term] = {
        (replace(f, centre=0.0),): (f,) for f, *rest in others if isinstance(f, Number) and not rest
    }
    return tuple(lone.get(term, term) for term in terms)


def sum_rows(frame: ModelFrame, full: Design, shift: Array | None = None) -> ModelMatrix:
    """The model matrix of the design `full`, with its Gram matrix from one pass.

    The sums are in double-double, since rows still to come may make the problem ill-conditioned.
    """
    first = frame.dataset.encoded(full).first()
    assert first is not None
    if shift is None:
        shift = choose_shift(first.x, leading_values(first.x, first.y))
        for term, span in full.spans:  # a level's column must be zero in the rows that lack it
            shift[span] *= all(isinstance(factor, Number) for factor in term)
    elif not first.x.is_dense and shift[first.x.sparse_at].any():
        raise DataError("This model was fitted to a dense array, so give the new rows as one too.")
    return read_matrix(frame, Layout(full, shift, wide=False, precise=True))


def checksum(moments: Moments) -> float:
    """A number that identifies a set of rows, from their Gram matrix.

    It depends neither on the order of the rows, nor on levels that they do not have.
    """
    return float(np.trace(moments.products().hi) + moments.products().hi[-1].sum())


def saved(
    frame: ModelFrame, full: Design, moments: Moments, spec: ModelSpec, additions: list[float]
) -> RowSummary:
    """The row summary that saves these moments, which are of the design `full`."""
    plan = frame.plan
    products = moments.products()
    missing: Any = "error" if spec.rows.missing == "error" else "drop"
    return RowSummary(
        terms=full.terms,
        shift=moments.shift,
        products=products.hi,
        remainders=products.lo,
        log_weights=moments.log_weights,
        level_rows={name: dict(frame.training.levels[name]) for name in plan.categories},
        additions=additions,
        orders=plan.categories,
        references=plan.references,
        by_value=sorted(plan.by_value),
        standardize=spec.penalty.standardize,
        missing=missing,
        where=spec.rows.where,
    )


def moments_of(summary: RowSummary, rows: int) -> Moments:
    """The moments that a row summary holds. This is the inverse of `saved`."""
    products = Doubled(summary.products, summary.remainders)
    return Moments.of_products(rows, summary.shift, products, summary.log_weights)


def with_summary(fit: Fit, frame: ModelFrame, spec: ModelSpec) -> Fit:
    """A fit that was just made on this frame, with the row summary that `update` needs."""
    full = with_every_level(frame, fit.design, fit.result.degree)
    moments = sum_rows(frame, full).summaries[0]
    summary = saved(frame, full, moments, spec, [checksum(moments)])
    return replace(fit, summary=with_beginnings(summary, [], beginnings_of(frame)))


def beginnings_of(frame: ModelFrame) -> list[Beginning]:
    """The leading rows of each of the frame's files."""
    table = frame.dataset.table
    return list(beginnings(table, table.sections(), frame.plan.request))


def with_beginnings(summary: RowSummary, earlier: list[str], new: list[Beginning]) -> RowSummary:
    """The row summary with a key for the leading rows of each file, earlier or new.

    A new file is left out if another could begin with the same rows by chance.
    """
    keys = [*earlier, *(each.key for each in new if each.telling)]
    return replace(summary, beginnings=list(dict.fromkeys(keys)))
