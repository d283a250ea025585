"""Regression that is exact, fast, and says what is wrong with the data.

>>> import leastwise as lw
>>> lw.fit([[1], [2], [3]], [3, 5, 7]).coef["x0"]
2.0
"""

from typing import TYPE_CHECKING, Any

from leastwise._version import __version__
from leastwise.errors import DataError, FitError, LeastwiseError, LeastwiseWarning, UsageError

if TYPE_CHECKING:
    from leastwise.model.api import fit, fit_each
    from leastwise.model.model import Model
    from leastwise.model.models import Models, load
    from leastwise.model.tabulating import tabulate

__all__ = [
    "DataError",
    "FitError",
    "LeastwiseError",
    "LeastwiseWarning",
    "Model",
    "Models",
    "UsageError",
    "__version__",
    "fit",
    "fit_each",
    "load",
    "tabulate",
]


# Hidden from type checkers, which would otherwise take any misspelt name for one of ours.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """NumPy and Arrow load on first use, so the command line can catch Ctrl-C at once."""
        if name not in __all__:
            raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
        if name == "tabulate":  # whose writers of documents a fit should not wait for
            from leastwise.model.tabulating import tabulate

            return tabulate
        from leastwise.model import api, model, models

        return next(getattr(each, name) for each in (model, models, api) if hasattr(each, name))


def __dir__() -> list[str]:
    return sorted(__all__)
