"""Where the data leaves no safe choice, the fit stops, unless --allow names the cause."""

from leastwise.estimation.model_matrix import ModelMatrix
from leastwise.spec.model_spec import ModelSpec


def check_stops(spec: ModelSpec, matrix: ModelMatrix) -> None:
    """Refuse rows that have been summed once, if they show a cause that was not allowed."""
