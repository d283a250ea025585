"""leastwise fit"""

import os

from leastwise.cli.common import Given, outputs, say_fit, take_report
from leastwise.cli.progress import progress
from leastwise.errors import UsageError
from leastwise.model.file import to_bytes
from leastwise.passes.running import running
from leastwise.pipeline.fit import fit_table
from leastwise.spec.making import make_spec
from leastwise.spec.options import Options
from leastwise.tables.files.file_table import FileTable


def run(given: Given) -> None:
    """Fit, write the outputs that were asked for, and print the result."""
    files, as_json = given.pop("files"), given.pop("json", False)
    paths = [given.pop("output", None), take_report(given)]
    if paths[1] is not None:
        given["diagnose"] = True
    options = Options(**given)
    spec = make_spec(options)
    with outputs(paths, files) as (model, page):
        _check_names(files, paths[0], options.target or options.formula)
        with (
            progress() as monitor,
            running(options.threads, options.scheduler, monitor) as runner,
            FileTable(files, spec.reading) as table,
        ):
            fit, points, _ = fit_table(table, spec, runner)
        if model is not None:
            model.write(to_bytes(fit))
        if page is not None:
            from leastwise.present.report import report

            page.write(report(fit, points).encode())
    say_fit(fit, as_json)


def _check_names(files: list[str], output: str | None, target: str | None) -> None:
    if output is not None and output.lower().endswith((".csv", ".xlsx", ".parquet", ".html")):
        raise UsageError(
            "-o saves the model, as JSON, so give it a name such as model.json. "
            "predict writes scored rows, and --report a page."
        )
    last = files[-1]
    if len(files) > 1 and not target and last.isidentifier() and not os.path.exists(last):
        raise UsageError(f"There is no file {last}. If it is the target, write -y {last}.")
