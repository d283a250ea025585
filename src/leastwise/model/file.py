"""The model file: versioned JSON that is validated, and never executed."""

import hashlib
import json
import os
from typing import Any

import msgspec
import numpy as np

from leastwise import limits
from leastwise._version import __version__
from leastwise.design.design import Category, Design, columns_of_factor, width_of
from leastwise.design.expression import depth
from leastwise.errors import DataError
from leastwise.fitting.record import Fit, Result
from leastwise.solvers.families import FAMILIES
from leastwise.tables.source import cannot_read
from leastwise.tables.table import NUMERIC_FORMS

FORMAT = "leastwise-model"
VERSION = 1
_CONTENT = ("design", "predictor", "result")


def to_plain(value: Any) -> Any:
    """Dicts, lists and Python's own scalars, as JSON would give them."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda array: array.tolist()))


def checksum(document: dict[str, Any]) -> str:
    """Of the content's values, so that indenting the file or writing 1.0 as 1 changes nothing."""
    content = msgspec.json.encode([document[key] for key in _CONTENT])
    values = json.loads(content, parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def to_bytes(fit: Fit) -> bytes:
    content = to_plain(fit)
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    return msgspec.json.encode({**header, "checksum": checksum(content), **content}) + b"\n"


def read(path: str | os.PathLike[str]) -> Fit:
    name = os.fspath(path)
    try:
        limits.MODEL_BYTES.check(os.path.getsize(name), name)
        with open(name, "rb") as file:
            data = file.read(limits.MODEL_BYTES.most)
    except OSError as error:
        raise cannot_read(name, error) from None
    return from_bytes(data, name)


def from_bytes(data: bytes, name: str) -> Fit:
    try:
        document = msgspec.json.decode(data.decode("utf-8-sig"))
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise DataError(f"{name} is damaged, or is not a leastwise model file.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a leastwise model file. Save one with: fit -o MODEL")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{name} has model format {version}, which is newer than leastwise {__version__} "
            f"reads (up to {VERSION}). Upgrade leastwise."
        )
    try:
        _require(version == VERSION, "it has no valid version")
        fit = msgspec.convert(
            document, Fit, str_keys=True, dec_hook=lambda _, values: _array(values)
        )
        _require(document.get("checksum") == checksum(document), "its checksum does not match")
        _check_design(fit.design)
        _check_shapes(fit)
        _check_result(fit.result)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise DataError(f"{name} is damaged or was edited: {error}. Fit the model again.") from None
    return fit


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _array(values: Any) -> Any:
    if values is None:
        return None
    array = np.array(msgspec.convert(values, list[float | list[float]]), dtype=np.float64)
    _require(np.isfinite(array).all(), "a number is not finite")
    return array


def _check_design(design: Design) -> None:
    inputs = {each.name: each for each in design.inputs}
    limits.TERMS.check(sum(map(width_of, design.terms)), "its design")
    limits.FORMULA_DEPTH.check(depth(design.target.expression), "its target")
    for each in design.inputs:
        numeric = each.form in NUMERIC_FORMS
        _require(each.fill is None or isinstance(each.fill, str) != numeric, "a fill is wrong")
    categories = {each.name for each in design.categories}
    for crossing in design.crossings:
        count = len(crossing.columns)
        limits.INTERACTING_CATEGORIES.check(count, "a crossing")
        _require(count and categories.issuperset(crossing.columns), "a crossing is wrong")
        _require(all(len(each) == count for each in crossing.seen), "a crossing is wrong")
    if design.array_width is not None:
        _require(len(inputs) <= design.array_width, "its array's width is wrong")
    for term in design.terms:
        _require(term and width_of(term), "a term is empty")
        for factor in term:
            sources = [inputs.get(name) for name in columns_of_factor(factor)]
            if isinstance(factor, Category):
                known = sources[0] is not None and sources[0].levels
                _require(known and set(factor.levels) <= set(known), "a level is unknown")
            else:
                limits.FORMULA_DEPTH.check(depth(factor.expression), "a term")
                numbers = all(each and each.form in NUMERIC_FORMS for each in sources)
                _require(sources and numbers, "a term's column is unknown")


def _check_shapes(fit: Fit) -> None:
    predictor, result, width = fit.predictor, fit.result, len(fit.design.names)
    _require(np.shape(predictor.coef) == np.shape(predictor.shift) == (width,), "terms are missing")
    _require(len(result.terms) == width + fit.design.intercept, "terms are missing")
    if predictor.root is not None:
        _require(
            predictor.root.ndim == 2 and len(predictor.root) == width + 1, "errors are missing"
        )
    _require(result.family in FAMILIES, "its family is unknown")
    _require(FAMILIES[result.family].binary == bool(fit.design.target.classes), "classes are wrong")


def _check_result(result: Result) -> None:
    """Fields that the summary reads together must agree."""
    rows, train, errors = result.rows, result.metrics.train, result.standard_errors
    _require(0 < rows.read == rows.used + rows.held_out + rows.dropped, "its row counts are wrong")
    _require({"mse", "rmse", "r2"} <= train.keys(), "its scores are missing")
    _require((train["mse"] or 0.0) >= 0, "its mean squared error is negative")
    _require(result.residual_sd is None or result.df_residual, "its degrees of freedom are missing")
    _require(result.penalty == "none" or result.l1_ratio is not None, "its l1 ratio is missing")
    _require(not errors or errors.cluster is None or errors.clusters, "its clusters are missing")
    solver = result.solver
    _require(solver.learning_rate is None or solver.history, "its loss history is missing")
