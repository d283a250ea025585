"""The commands `leastwise anova` and `leastwise means`."""

from collections.abc import Callable
from typing import Any

from leastwise.cli.common import Given, outputs, read_model, say_answer, write_figure
from leastwise.inference.contrasts.means import adjusted_means
from leastwise.inference.contrasts.nested import analysis
from leastwise.inference.results.record import Fit
from leastwise.model import file
from leastwise.present.documents.sections import as_file
from leastwise.present.questions.contrasts import of_anova, of_means
from leastwise.present.text import Section


def run_anova(given: Given) -> None:
    """The command that tests each term of a saved model, or one model against a larger."""
    larger = file.read(given["larger"]) if "larger" in given else None
    fit, found = analysis(read_model(given), larger, given.get("type", 2))
    _answer(given, fit, found, of_anova)


def run_means(given: Given) -> None:
    """The command that gives a saved model's adjusted means, and their differences."""
    fit = read_model(given)
    found = adjusted_means(fit, given["column"], given.get("within"))
    if "plot" in given:
        from leastwise.present.plots.of_means import means_figure

        write_figure(means_figure(fit, found), given["plot"], [given["model"]])
    _answer(given, fit, found, of_means)


def _answer(
    given: Given, fit: Fit, found: Any, worded: Callable[[Fit, Any], list[Section]]
) -> None:
    """A step that prints an answer, after writing it to the file of -o, if one is named."""
    if (path := given.get("output")) is not None:
        content = as_file(worded(fit, found), path)
        models = [given[name] for name in ("model", "larger") if name in given]
        with outputs([path], models) as [output]:
            assert output is not None
            output.write(content)
    say_answer(given, fit, found, worded)
