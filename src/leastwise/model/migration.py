"""The conversion of an older model file's content to the current format, one version at a time."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _from_format_1(content: Content) -> Content:
    """The content of a format 1 file, in format 2.

    Format 1 named its family only in the result, and took the dispersion from there too.
    """
    result = content["result"]
    scale = 1.0
    if result["family"] == "linear":
        scale = result["residual_sd"] or result["metrics"]["train"]["rmse"] or 0.0
    if content.keys() & {"family", "ranges", "centres"} or "scale" in content["predictor"]:
        raise ValueError("it has a field that its format does not")
    predictor = content["predictor"] | {"scale": scale}
    return content | {"family": {"name": result["family"]}, "predictor": predictor}


def _from_format_2(content: Content) -> Content:
    """The content of a format 2 file, in format 3.

    Format 3 reads some types of cells differently, so the model is marked to keep the old way.
    """
    return content | {"legacy": True}


# The step listed under a version converts content of that format to the next format.
_STEPS: dict[int, Callable[[Content], Content]] = {1: _from_format_1, 2: _from_format_2}
VERSION = max(_STEPS) + 1


def migrated(content: Content, version: int) -> Content:
    """A model file's content in the current format. A wrong field raises ValueError."""
    for step in range(version, VERSION):
        try:
            content = _STEPS[step](content)
        except (KeyError, TypeError):
            raise ValueError(f"a field of format {step} is missing or of the wrong type") from None
    return content
