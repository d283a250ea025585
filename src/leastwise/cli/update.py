"""The command `leastwise update`."""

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
    """The command that adds rows to a saved model.

    An update that replaces the model's file locks it, so that such updates run one at a time. The
    lock is taken once the rows are at hand, so that a slow pipe holds up no other update. It is
    released once the new model is in place.
    """
    fit = read_model(given)
    path = given.get("output")
    summary_of(fit)
    in_place = path is not None and is_same_file(path, given["model"])
    with ExitStack() as lock, outputs([path], given["files"]) as (model,):
        check_model_name(path)
        with rows_for(fit, given) as (table, runner):
            if in_place:
                lock.enter_context(locked(given["model"]))
                before = file.content_of(given["model"])
                fit = _latest(fit, before, given["model"])
            fit = update(fit, table, runner, given.get("skip_bad_rows", False), given.get("allow"))
        if model is not None:
            model.write(file.to_bytes(fit))
        # A writer that takes no lock may have replaced the file meanwhile.
        if in_place and file.content_of(given["model"]) != before:
            raise _replaced(given["model"])
    say_fit(fit, given.get("json", False), given.get("all", False))


def _latest(opened_for: Fit, content: bytes, path: str) -> Fit:
    """The model in `content`, which other updates may have changed since the rows were opened.

    It is refused unless it reads rows in the same way as the model that they were `opened_for`.
    """
    fit = file.from_bytes(content, path)
    if reading_for(fit, ReadOptions()) != reading_for(opened_for, ReadOptions()):
        raise _replaced(path)
    return fit


def _replaced(path: str) -> DataError:
    return DataError(
        f"{path} was replaced during this update, so no rows were added. Run it again."
    )
