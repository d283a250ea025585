"""The model file: versioned JSON that is validated, and never executed.

A large matrix is saved in binary form, as `Packed`, because writing it as decimal text would take
longer than the fit.
"""

import hashlib
import json
import os
from typing import Any

import msgspec
import numpy as np

from leastwise import limits
from leastwise._version import __version__
from leastwise.errors import DataError, UsageError
from leastwise.families import FAMILIES, Family
from leastwise.inference.results.record import Fit
from leastwise.inference.results.texts import with_restored_messages, with_saved_messages
from leastwise.messages import Message
from leastwise.model.consistency import check_consistency
from leastwise.model.many_file import SavedFits, as_saved, from_saved
from leastwise.model.migration import VERSION, migrated
from leastwise.numerics.arrays import Array
from leastwise.pipeline.many.result import Many
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.lookup import Levels
from leastwise.tables.source import cannot_read

LEAST_CELLS = 10_000  # a matrix with at least this many cells is saved as `Packed`
FORMAT = "leastwise-model"
_FIRST_WITH_MANY = 3  # the format
_HEADER = ("format", "version", "written_by", "checksum")
_CONTENT = (
    "design",
    "family",
    "predictor",
    "result",
    "ranges",
    "centres",
    "summary",
    "scatter",
    "typical",
    "nested",
    "labels",
    "landscapes",
    "series",
    "legacy",
    "messages",
    "each",
)


class Packed(msgspec.Struct, forbid_unknown_fields=True):
    """A large matrix as bytes, which JSON holds as Base64.

    Zeros are left out, since they make up half of a triangular matrix.
    """

    rows: int
    columns: int
    present: bytes  # a bit for each cell, row by row, the highest bit of a byte first
    values: bytes  # of the cells that are present, as little-endian float64


def pack(matrix: Array) -> Packed:
    """The packed form of a matrix, which keeps every bit of its nonzero values."""
    present = matrix != 0
    values = matrix[present].astype("<f8").tobytes()
    return Packed(len(matrix), matrix.shape[1], np.packbits(present).tobytes(), values)


def unpack(packed: Packed) -> Array:
    """The matrix that was packed. It raises ValueError if the fields do not agree."""
    bits = np.unpackbits(np.frombuffer(packed.present, np.uint8)).view(bool)
    present = bits[: packed.rows * packed.columns].reshape(packed.rows, packed.columns)
    values = np.frombuffer(packed.values, "<f8")
    if len(values) != np.count_nonzero(present):
        raise ValueError("a matrix has lost or gained values")
    matrix = np.zeros(present.shape)
    matrix[present] = values
    return matrix


def to_plain(value: Any) -> Any:
    """A record as dicts, lists and Python scalars, just as its JSON would decode."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_encode))


def checksum(document: dict[str, Any]) -> str:
    """The SHA-256 of a model file's content.

    It depends on the values alone, so indenting the file or writing 1.0 as 1 does not change it.
    """
    content = msgspec.json.encode([_abridged(document[key]) for key in _CONTENT if key in document])
    values = json.loads(content, parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _abridged(part: Any) -> Any:
    """A field of the content, with the values of any packed `root` replaced by their SHA-256.

    That spares the checksum three copies of a large matrix.
    """
    match part:
        case {"root": {"values": str(values)} as root}:
            return part | {"root": root | {"values": hashlib.sha256(values.encode()).hexdigest()}}
    return part


def to_bytes(saved: Fit | Many) -> bytes:
    """One model, or those of many groups or targets, as a file of the current format."""
    if isinstance(saved, Many):
        fits = saved.records("saved")
        contents = [None if fit is None else to_plain(with_saved_messages(fit)) for fit in fits]
        content = {"each": to_plain(as_saved(saved, contents))}
    else:
        content = to_plain(with_saved_messages(saved))
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    return msgspec.json.encode({**header, "checksum": checksum(content), **content}) + b"\n"


def read(path: str | os.PathLike[str]) -> Fit:
    """The model in a file of any format up to the current one."""
    return from_bytes(content_of(os.fspath(path)), os.fspath(path))


def content_of(path: str) -> bytes:
    """The bytes of a model file."""
    try:
        limits.MODEL_BYTES.check(os.path.getsize(path), path)
        with open(path, "rb") as file:
            return file.read(limits.MODEL_BYTES.most)
    except OSError as error:
        raise cannot_read(path, error) from None


def from_bytes(data: bytes, name: str) -> Fit:
    """The one model in a file's bytes. `name` is the file's name in messages."""
    if isinstance(saved := any_from_bytes(data, name), Many):
        raise UsageError(
            f"{name} holds {len(saved):,} models, and this takes one. show and predict take them "
            "all. For one group or target, fit it by itself or, in Python, use load(path)[key]."
        )
    return saved


def any_from_bytes(data: bytes, name: str) -> Fit | Many:
    """The model or the models in a file's bytes, migrated and checked."""
    document = _document(data, name)
    version = document.get("version")
    try:
        if type(version) is not int or version < 1:
            raise ValueError("it has no valid version")
        content = {key: value for key, value in document.items() if key not in _HEADER}
        each = None
        if content.keys() == {"each"} and version >= _FIRST_WITH_MANY:
            each = msgspec.convert(content["each"], SavedFits)
        fits = [
            one if isinstance(one, str) else _converted(one, version)
            for one in (each.models if each else [content])
        ]
        if document.get("checksum") != checksum(document):
            raise ValueError("its checksum does not match")
        fits = [one if isinstance(one, str) else _checked(one) for one in fits]
        saved = fits[0] if each is None else from_saved(each, fits)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        if "unknown field" in str(error):
            raise DataError(
                f"{name} has a field that leastwise {__version__} does not know, and that could "
                f"change its predictions ({error}). Upgrade leastwise, or fit the model again."
            ) from None
        raise DataError(f"{name} is damaged or was edited: {error}. Fit the model again.") from None
    assert not isinstance(saved, str)
    return saved


def _converted(content: dict[str, Any], version: int) -> Fit:
    return msgspec.convert(migrated(content, version), Fit, str_keys=True, dec_hook=_decode)


def _checked(fit: Fit) -> Fit:
    check_consistency(fit)
    return with_restored_messages(fit)


def _document(data: bytes, name: str) -> dict[str, Any]:
    """The JSON object of a model file, which must not be of a newer format than this one."""
    try:
        document = msgspec.json.decode(data.decode("utf-8-sig"))
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise DataError(f"{name} is damaged, or is not a leastwise model file.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a leastwise model file. fit -o and Model.save write one.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{name} has model format {version}, which is newer than leastwise {__version__} "
            f"reads (up to {VERSION}). Upgrade leastwise."
        )
    return document


def _encode(value: Any) -> Any:
    """A form that msgspec can write, for a message, a family, levels or an array."""
    if isinstance(value, Message):
        return str(value)
    if isinstance(value, Family):
        return {"name": value.name, **value.parameters}
    if isinstance(value, Levels):
        return value.names.to_pylist()
    if value.ndim == 2 and value.size >= LEAST_CELLS:
        return pack(value)
    return value.tolist()


def _decode(kind: type, value: Any) -> Any:
    """The family, levels or array that a saved value stands for."""
    if kind is Family:
        return _family(value)
    if kind is Levels:
        return Levels(from_strings(msgspec.convert(value, list[str])))
    if value is None:
        return None
    if isinstance(value, dict):
        array = unpack(msgspec.convert(value, Packed))
    else:
        array = np.array(msgspec.convert(value, list[float | list[float]]), dtype=np.float64)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array


def _family(saved: Any) -> Family:
    parameters = dict(msgspec.convert(saved, dict[str, Any]))
    kind = FAMILIES.get(str(parameters.pop("name", None)))
    if kind is None:
        raise ValueError("its family is unknown")
    if unknown := parameters.keys() - set(kind.parameter_names):
        raise ValueError(f"unknown field `{min(unknown)}`")
    try:
        return kind(**parameters)
    except TypeError:
        raise ValueError("a parameter of its family is of the wrong type") from None
