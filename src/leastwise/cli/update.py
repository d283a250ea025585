"""leastwise update"""

from contextlib import ExitStack

from leastwise.cli.common import Given, check_model_name, outputs, read_model, rows_for, say_fit
from leastwise.errors import DataError
from leastwise.inference.results.record import Fit
from leastwise.model import file
from leastwise.model.atomic import locked
from leastwise.model.new_rows import reading_for
from leastwise.model.overwriting import is_same_file
from leastwise.pipeline.updating.update import summary_of, update
from leastwise.tables.table import ReadOptions


def run(given: Given) -> None:
    """Add rows to a saved model. Updates that replace the model itself take turns.

    The turn starts once the rows are at hand, so that a slow pipe holds up no other update. It
    ends once the new model is in place.
    """
    fit, path = read_model(given), given.get("output")
    summary_of(fit)
    in_place = path is not None and is_same_file(path, given["model"])
    with ExitStack() as turn, outputs([path], given["files"]) as (model,):
        check_model_name(path)
        with rows_for(fit, given) as (table, runner):
            if in_place:
                turn.enter_context(locked(given["model"]))
                before = file.content_of(given["model"])
                fit = _latest(fit, before, given["model"])
            fit = update(fit, table, runner, given.get("skip_bad_rows", False), given.get("allow"))
        if model is not None:
            model.write(file.to_bytes(fit))
        if in_place and file.content_of(given["model"]) != before:  # by a writer that took no turn
            raise _replaced(given["model"])
    say_fit(fit, given.get("json", False))


def _latest(opened_for: Fit, content: bytes, path: str) -> Fit:
    """The model as the updates before this one have left it. It must read rows in the same way."""
    fit = file.from_bytes(content, path)
    if reading_for(fit, ReadOptions()) != reading_for(opened_for, ReadOptions()):
        raise _replaced(path)
    return fit


def _replaced(path: str) -> DataError:
    return DataError(
        f"{path} was replaced during this update, so no rows were added. Run it again."
    )
