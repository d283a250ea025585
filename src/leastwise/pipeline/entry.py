"""The way into the pipeline for one model of a user's table."""

from msgspec import UNSET, structs

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.passes.execution.runner import Runner
from leastwise.pipeline.automatic.fit import fit_model
from leastwise.pipeline.fit import Outcome
from leastwise.pipeline.series.backtest import backtest, backtest_findings
from leastwise.pipeline.series.history import series_of
from leastwise.pipeline.series.lags import with_lags
from leastwise.tables.table import Table


def fit_any(table: Table, spec: ModelSpec, runner: Runner, backtests: bool = True) -> Outcome:
    """The outcome of any fit. That of a series also has its history and, if wanted, a backtest."""
    table, spec = with_lags(table, spec, runner)
    outcome = fit_model(table, spec, runner)
    if (series := series_of(outcome.draft, table, spec, runner)) is None:
        return outcome
    fit = structs.replace(outcome.fit, series=series)
    found = backtest(fit, table, spec, runner) if backtests else None
    findings = [*fit.result.findings, *backtest_findings(found)]
    result = structs.replace(fit.result, backtest=found or UNSET, findings=findings)
    return outcome._replace(draft=structs.replace(fit, result=result))
