"""leastwise fit"""

from leastwise.cli.common import Given, outputs, say_fit, take_reading
from leastwise.cli.progress import progress
from leastwise.fitting.fit import fit_table, running
from leastwise.fitting.options import Options, checked
from leastwise.model.api import expecting
from leastwise.model.file import to_bytes
from leastwise.tables.files import FileTable


def run(given: Given) -> None:
    files, as_json, reading = given.pop("files"), given.pop("json", False), take_reading(given)
    paths = [given.pop("output", None), given.pop("report", None)]
    if paths[1] is not None:
        given["diagnose"] = True
    options = checked(Options(**given))
    with outputs(paths, files) as (model, page):
        with (
            progress() as monitor,
            running(options, monitor) as runner,
            FileTable(files, expecting(reading, options)) as table,
        ):
            fit, points, _ = fit_table(table, options, runner, reading.na_values)
        if model is not None:
            model.write(to_bytes(fit))
        if page is not None:
            from leastwise.present.report import report

            page.write(report(fit, points).encode())
    say_fit(fit, as_json)
