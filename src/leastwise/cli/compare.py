"""leastwise compare"""

from typing import Any

from leastwise.cli.common import Given, outputs, say, say_json, take_reading, take_report
from leastwise.cli.progress import progress
from leastwise.fitting.compare import Trial, compare, for_solver
from leastwise.fitting.fit import running
from leastwise.fitting.options import Options
from leastwise.model.api import expecting
from leastwise.model.file import to_plain
from leastwise.present.summary import comparison
from leastwise.tables.files.file_table import FileTable


def run(given: Given) -> None:
    files, as_json, reading = given.pop("files"), given.pop("json", False), take_reading(given)
    report_path = take_report(given)
    options = for_solver(Options(**given), "gd")
    with outputs([report_path], files) as (page,):
        with (
            progress() as monitor,
            running(options, monitor) as runner,
            FileTable(files, expecting(reading, options)) as table,
        ):
            trials = compare(table, options, runner, reading)
        if page is not None:
            from leastwise.present.report import comparison_report

            page.write(comparison_report(trials).encode())
    if as_json:
        say_json([_as_object(trial, trials[0]) for trial in trials])
    else:
        say(comparison(trials))


def _as_object(trial: Trial, exact: Trial) -> dict[str, Any]:
    """A failed solver has the keys of a fit, with nothing in those that it would have filled."""
    fit = trial.fit or exact.fit
    assert fit is not None
    result: dict[str, Any] = to_plain(fit.result)
    if trial.fit is None:
        result = dict.fromkeys(result) | {
            **{key: result[key] for key in ("target", "rows", "family", "notes")},
            "terms": [],
            "metrics": {"train": dict.fromkeys(result["metrics"]["train"]), "test": {}, "cv": {}},
            "solver": dict.fromkeys(result["solver"])
            | {"name": trial.solver, "converged": False, "history": []},
            "findings": [{"code": "failed", "columns": [], "message": trial.error}],
        }
    return result | {"seconds": trial.seconds, "distance": trial.distance, "error": trial.error}
