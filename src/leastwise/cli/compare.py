"""The command `leastwise compare`, which runs every solver on one table."""

from typing import Any

from leastwise.cli.common import Given, check_report_name, outputs, say, say_json, take_report
from leastwise.cli.progress import progress
from leastwise.design.spec.options import Options
from leastwise.model.file import to_plain
from leastwise.passes.execution.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.compare import Trial, compare, specs_to_compare
from leastwise.present.comparison import comparison
from leastwise.tables.files.file_table import FileTable


def run(given: Given) -> None:
    """The command that fits with each solver in turn, and prints how they compare."""
    files = given.pop("files")
    as_json = given.pop("json", False)
    report_path = take_report(given)
    rates = given.pop("learning_rate", [])
    options = Options(**given)
    specs = specs_to_compare(options, rates)
    with outputs([report_path], files) as (page,):
        check_report_name(report_path)
        with (
            progress() as monitor,
            running(options.threads, options.scheduler, monitor) as runner,
            FileTable(files, next(iter(specs.values())).reading) as table,
        ):
            trials = compare(rows_where(table, options.where, options.numeric), specs, runner)
        if page is not None:
            from leastwise.present.report import comparison_report

            page.write(comparison_report(trials).encode())
    if as_json:
        say_json([_as_object(trial, trials[0]) for trial in trials])
    else:
        say(comparison(trials))


def _as_object(trial: Trial, exact: Trial) -> dict[str, Any]:
    """The JSON object of one solver's trial.

    A solver that failed gets the same keys as a fit, with empty values where its results would be.
    """
    fit = trial.fit or exact.fit
    assert fit is not None
    result: dict[str, Any] = to_plain(fit.result)
    if trial.fit is None:
        result = dict.fromkeys(result) | {
            **{key: result[key] for key in ("target", "rows", "family", "notes")},
            "terms": [],
            "metrics": {"train": dict.fromkeys(result["metrics"]["train"]), "test": {}, "cv": {}},
            "solver": dict.fromkeys(result["solver"])
            | {"name": trial.solver, "converged": False}
            | {"history": trial.history, "learning_rate": trial.learning_rate},
            "findings": [{"code": "failed", "columns": [], "message": trial.error}],
        }
    return result | {"seconds": trial.seconds, "distance": trial.distance, "error": trial.error}
