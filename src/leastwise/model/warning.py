"""The cautions of the command line, as warnings for a Python caller."""

import inspect
import warnings

from leastwise.errors import LeastwiseWarning
from leastwise.inference.results.record import Finding, Result
from leastwise.messages import for_python
from leastwise.present.cautions import ranked


def warn_of(findings: list[Finding], result: Result | None = None) -> None:
    """A step that issues a warning for each kind of finding that may change the conclusion."""
    for finding in ranked(findings, result).grave:
        warn(f"{finding.code}: {for_python(finding.message)}")


def warn(message: str) -> None:
    """A step that issues a `LeastwiseWarning`, pointing at the line that called into leastwise."""
    level = 1
    frame = inspect.currentframe()
    while frame is not None and _is_ours(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
        level += 1
    warnings.warn(message, LeastwiseWarning, stacklevel=level)


def _is_ours(module: str) -> bool:
    """Whether a module is part of leastwise, or holds the decorators of its public functions."""
    return module.partition(".")[0] in ("leastwise", "contextlib")
