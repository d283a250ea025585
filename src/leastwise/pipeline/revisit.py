"""Diagnoses a saved fit on rows that are given later."""

from msgspec.structs import replace

from leastwise.design.expression import Variable, columns_in
from leastwise.diagnostics.checks import check_residuals
from leastwise.diagnostics.residuals import Points
from leastwise.findings.residuals import CODES, residual_findings
from leastwise.passes.batches import BatchReader
from leastwise.passes.dataset import Dataset
from leastwise.passes.row_filter import RowFilter, TargetRange
from leastwise.passes.runner import Runner
from leastwise.results.record import Fit
from leastwise.spec.model_spec import RowSpec
from leastwise.tables.names import Names
from leastwise.tables.table import Form, Table


def labelled_rows(fit: Fit, table: Table, runner: Runner) -> Dataset:
    """The rows of a table that have the target and that the model can score."""
    design, target = fit.design, fit.design.target
    roles: dict[str, Form] = dict.fromkeys(columns_in(target.expression), target.form)
    if design.weights is not None:
        roles[design.weights] = "number"
    forms = {each.name: each.form for each in design.inputs} | roles
    request, renamed = Names(table.names, table.name).request(forms)
    table.prepare(request)
    transforms = dict(design.transforms)
    if not isinstance(target.expression, Variable):
        transforms[target.expression] = target.name
    row_filter = RowFilter(
        request=request,
        required=frozenset(roles),
        transforms=transforms,
        weights=design.weights,
        policy=RowSpec("impute" if design.fills else "drop", skip_bad_rows=True),
        target_range=TargetRange.of(target.name, target.expression, fit.family),
        renamed=renamed,
    )
    return Dataset(table, runner, BatchReader(row_filter, design, foreign=True))


def revisit(fit: Fit, table: Table, runner: Runner) -> tuple[Fit, Points]:
    """A copy of the fit with these rows' diagnostics. Rows that it cannot score are passed over."""
    result = fit.result
    checked = check_residuals(
        fit.design,
        fit.estimate,
        labelled_rows(fit, table, runner),
        training_rows=result.rows.used,
        precise=result.solver.precision == "double-double",
        penalised=result.penalty != "none",
    )
    findings = [finding for finding in result.findings if finding.code not in CODES]
    findings += residual_findings(
        fit.design,
        fit.family,
        checked,
        errors=result.standard_errors,
        training_r2=result.metrics.train["r2"],
        separated=any(finding.code == "separation" for finding in result.findings),
        used_rows=result.rows.used,
    )
    notes = [*result.notes, f"Residual checks and plots are of the rows given later: {table.name}"]
    result = replace(result, findings=findings, notes=notes, diagnostics=checked.diagnostics)
    return replace(fit, result=result), checked.points
