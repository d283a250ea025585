"""The lines that tell what a fit chose, in the order in which a summary shows them."""

from leastwise.choices.columns import column_choices
from leastwise.choices.effects import effect_choices
from leastwise.choices.family import family_choices
from leastwise.choices.gaps import gap_choices
from leastwise.choices.mean import mean_choices
from leastwise.choices.split import split_choices
from leastwise.estimation.method import Fitted
from leastwise.results.record import Choice
from leastwise.spec.model_spec import ModelSpec


def choices_made(spec: ModelSpec, fitted: Fitted) -> list[Choice]:
    """The lines for every choice but that of standard errors, which comes with the errors."""
    design = fitted.sample.design
    frame = fitted.sample.matrix.frame
    return [
        *family_choices(spec, design),
        *gap_choices(spec, frame.dataset.table),
        *column_choices(frame),
        *split_choices(spec.split, frame),
        *mean_choices(spec, design),
        *effect_choices(fitted),
    ]
