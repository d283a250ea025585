"""A fit as a Python caller should read it."""

from msgspec.structs import replace

from leastwise.inference.results.record import Fit
from leastwise.inference.results.texts import with_texts
from leastwise.messages import for_python


def with_keywords(fit: Fit) -> Fit:
    """The fit with the options in every message of its result spelt as keywords."""
    return replace(fit, result=with_texts(fit.result, for_python))
