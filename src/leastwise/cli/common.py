"""What the commands share: reading options, guarding outputs, and printing."""

import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from leastwise.cli.progress import progress
from leastwise.design.spec.options import READING_KEYWORDS, Options, checked
from leastwise.errors import DataError, UsageError
from leastwise.inference.results.record import Fit
from leastwise.model.atomic import replacing
from leastwise.model.file import read, to_plain
from leastwise.model.new_rows import reading_for, rows_for_model
from leastwise.model.overwriting import check_no_input, input_files, is_open_as, is_same_file
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.present.summary import summary
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.files.folders import is_named_as_table
from leastwise.tables.reading import read_options
from leastwise.tables.table import ReadOptions, Table

Given = dict[str, Any]


def take_reading(given: Given) -> ReadOptions:
    """Remove the reading options from what was given, and check them."""
    return read_options(**{name: given.pop(name) for name in READING_KEYWORDS if name in given})


def take_report(given: Given) -> str | None:
    """Remove the report's path from what was given, and check its ending."""
    path: str | None = given.pop("report", None)
    if path is not None and path.lower().endswith((".pdf", ".docx", ".png")):
        raise UsageError("--report writes HTML, so end its name in .html. A browser prints it.")
    return path


def check_report_name(path: str | None) -> None:
    """Refuse a table's name, which a shell gives --report from a pattern such as *.csv."""
    if path is not None and is_named_as_table(path):
        raise UsageError(f"--report writes HTML, and {path} is a table's name. End it in .html.")


def check_apart(paths: list[str | None], inputs: list[str]) -> None:
    """No output may be an input, or another output."""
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
    """Opened before the work, so that a bad path costs no time; put in place only after it."""
    check_apart(paths, inputs)
    with ExitStack() as stack:
        files = [None if path is None else stack.enter_context(replacing(path)) for path in paths]
        yield files
        for file in filter(None, files):
            file.flush()  # a full disk must show before any of them replaces an old file


def read_model(given: Given) -> Fit:
    """The saved model that a command was given."""
    model, files = given["model"], given.get("files", [""])
    if files[0].lower().endswith(".json") and not model.lower().endswith(".json"):
        raise UsageError("The model comes first, and then the file of rows.")
    return read(model)


def check_model_name(path: str | None) -> None:
    """A name that promises a table or a page is a mistake."""
    if path is not None and (is_named_as_table(path) or path.lower().endswith(".html")):
        raise UsageError(
            "-o saves the model, as JSON, so give it a name such as model.json. "
            "predict writes scored rows, and --report a page."
        )


@contextmanager
def rows_for(fit: Fit, given: Given) -> Iterator[tuple[Table, Runner]]:
    """The files that were given beside a saved model, read as its training rows were."""
    reading = reading_for(fit, take_reading(given), given.get("where"))
    threads = checked(Options(threads=given.get("threads"))).threads
    with (
        progress() as monitor,
        running(threads, monitor=monitor) as runner,
        FileTable(given["files"], reading) as table,
    ):
        yield rows_for_model(fit, table, given.get("where")), runner


def say(text: str) -> None:
    """Print, in what the terminal's encoding can show."""
    encoding = sys.stdout.encoding
    if not "²".encode(encoding, "ignore"):
        text = text.replace("R²", "R2")
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def say_json(value: Any) -> None:
    """Print a record as JSON, with all its digits."""
    print(json.dumps(to_plain(value), indent=1))


def say_fit(fit: Fit, as_json: bool, whole: bool = False) -> None:
    """Print a model's summary, or its JSON object."""
    if as_json:
        say_json(fit.result)
    else:
        say(summary(fit, whole))
