"""How columns of digits are read: as quantities, as codes or as dates."""

from leastwise.passes.model_frame import ModelFrame
from leastwise.results.record import Choice


def column_choices(frame: ModelFrame) -> list[Choice]:
    """A line for each kind of column that was read otherwise than as plain numbers."""
    return []
