"""leastwise update"""

from leastwise.cli.common import Given, check_model_name, outputs, read_model, rows_for, say_fit
from leastwise.model.file import to_bytes
from leastwise.pipeline.updating.update import summary_of, update


def run(given: Given) -> None:
    """The output may be the model itself, which is replaced only once all has gone well."""
    fit, path = read_model(given), given.get("output")
    summary_of(fit)
    with outputs([path], given["files"]) as (model,):
        check_model_name(path)
        with rows_for(fit, given) as (table, runner):
            fit = update(fit, table, runner, given.get("skip_bad_rows", False), given.get("allow"))
        if model is not None:
            model.write(to_bytes(fit))
    say_fit(fit, given.get("json", False))
