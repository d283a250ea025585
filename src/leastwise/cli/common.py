"""The helpers that the commands share, for reading options, guarding outputs and printing."""

import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from leastwise.cli.progress import progress
from leastwise.design.spec.options import READING_KEYWORDS, Options, checked
from leastwise.errors import DataError, UsageError
from leastwise.inference.results.record import Fit
from leastwise.model.atomic import replacing
from leastwise.model.file import any_from_bytes, content_of, read, to_plain
from leastwise.model.new_rows import reading_for, rows_for_model
from leastwise.model.overwriting import check_no_input, input_files, is_open_as, is_same_file
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.pipeline.many.result import Many
from leastwise.present.summary.sections import summary
from leastwise.present.text import Section, laid_out, paragraph
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.files.folders import is_named_as_table
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions, Table

Given = dict[str, Any]  # the arguments that the user gave, by their Python names


def take_reading(given: Given) -> ReadOptions:
    """The options for reading files, checked and removed from `given`."""
    return read_options(**{name: given.pop(name) for name in READING_KEYWORDS if name in given})


def take_report(given: Given) -> str | None:
    """The report's path, if any, removed from `given`. Endings such as .pdf are refused."""
    path: str | None = given.pop("report", None)
    if path is not None and path.lower().endswith((".pdf", ".docx", ".png")):
        raise UsageError("--report writes HTML, so end its name in .html. A browser prints it.")
    return path


def check_report_name(path: str | None) -> None:
    """A check that --report does not name a table, as it may after a shell expands *.csv."""
    if path is not None and is_named_as_table(path):
        raise UsageError(f"--report writes HTML, and {path} is a table's name. End it in .html.")


def check_apart(paths: list[str | None], inputs: list[str]) -> None:
    """A check that no output, standard output included, is an input, and that outputs differ."""
    named = [path for path in paths if path is not None]
    for position, path in enumerate(named):
        check_no_input(path, inputs)
        if any(is_same_file(path, other) for other in named[:position]):
            raise DataError(f"Two outputs are both {path}. Choose another name for one.")
    if stat.S_ISREG(os.fstat(1).st_mode):
        for path in input_files(inputs):
            if is_open_as(path, 1):
                raise DataError(f"Standard output goes to the input {path}. Send it elsewhere.")


@contextmanager
def outputs(paths: list[str | None], inputs: list[str]) -> Iterator[list[BinaryIO | None]]:
    """An open file for each output path, and None for each path that is None.

    The files are opened before the work, so that a bad path costs no time. They replace any old
    files only once the block ends without an error.
    """
    check_apart(paths, inputs)
    with ExitStack() as stack:
        files = [None if path is None else stack.enter_context(replacing(path)) for path in paths]
        yield files
        for file in filter(None, files):
            file.flush()  # a full disk must show before any of them replaces an old file


def read_model(given: Given) -> Fit:
    """The saved model that a command was given."""
    return read(_model_path(given))


def read_models(given: Given) -> Fit | Many:
    """The saved model that a command was given, or the models of many groups or targets."""
    path = _model_path(given)
    return any_from_bytes(content_of(path), path)


def _model_path(given: Given) -> str:
    model: str = given["model"]
    files = given.get("files") or [""]
    if files[0].lower().endswith(".json") and not model.lower().endswith(".json"):
        raise UsageError("The model comes first, and then the file of rows.")
    return model


def check_model_name(path: str | None) -> None:
    """A check that the path for a saved model is not named like a table or an HTML page."""
    if path is not None and (is_named_as_table(path) or path.lower().endswith(".html")):
        raise UsageError(
            "-o saves the model, as JSON, so give it a name such as model.json. "
            "predict writes scored rows, and --report a page."
        )


@contextmanager
def rows_for(fit: Fit, given: Given) -> Iterator[tuple[Table, Runner]]:
    """The table of the files given with a saved model, read as in training, and a runner."""
    reading = reading_for(fit, take_reading(given), given.get("where"))
    threads = checked(Options(threads=given.get("threads"))).threads
    with (
        progress() as monitor,
        running(threads, monitor=monitor) as runner,
        FileTable(given["files"], reading) as table,
    ):
        yield rows_for_model(fit, table, given.get("where")), runner


def say(text: str) -> None:
    """A step that prints text, escaping what the terminal's encoding cannot show."""
    encoding = sys.stdout.encoding
    if not "²".encode(encoding, "ignore"):
        text = text.replace("R²", "R2")
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def tell(message: str) -> None:
    """A step that prints a note on standard error, wrapped for a terminal."""
    print("\n".join(paragraph(message)), file=sys.stderr)


def say_json(value: Any) -> None:
    """A step that prints a record as JSON, with all its digits."""
    print(json.dumps(to_plain(value), indent=1))


def say_answer(
    given: Given, fit: Fit, found: Any, worded: Callable[[Fit, Any], list[Section]]
) -> None:
    """A step that prints a result, as JSON or as the text that `worded` makes of it."""
    if given.get("json"):
        say_json(found)
    else:
        say(laid_out(worded(fit, found)))


def write_figure(figure: Any, path: str, inputs: list[str]) -> None:
    """A step that writes a figure, in the format that its path's ending names."""
    from leastwise.present.plots.style import as_image

    ending = os.path.splitext(path)[1].lower()
    if ending not in (".png", ".svg", ".pdf"):
        raise UsageError("--plot writes a picture, so end its name in .png, .svg or .pdf.")
    with outputs([path], inputs) as [output]:
        assert output is not None
        output.write(as_image(figure, ending[1:]))


def say_fit(found: Fit | Many, as_json: bool, whole: bool = False) -> None:
    """A step that prints the summary of one model or many, or their JSON object."""
    if isinstance(found, Many):
        _say_many(found, as_json, whole)
    elif as_json:
        say_json(found.result)
    else:
        say(summary(found, whole))


def _say_many(many: Many, as_json: bool, whole: bool) -> None:
    from leastwise.present.many.keys import Keys
    from leastwise.present.many.summary import sections
    from leastwise.present.many.table import table_of

    if as_json:
        say_json(table_of(many, Keys(many), 0, len(many)))
    else:
        say(laid_out(sections(many, str, whole, "fit --table FILE writes them all")))
