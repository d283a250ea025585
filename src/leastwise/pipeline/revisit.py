"""Diagnoses a saved fit on rows that are given later."""

from functools import partial

from msgspec.structs import replace

from leastwise.design.priors import is_smooth
from leastwise.diagnostics.checks import check_residuals
from leastwise.diagnostics.classes import check_each_class
from leastwise.diagnostics.residuals import Points
from leastwise.findings.remedies import Remedies
from leastwise.findings.residuals import CODES, residual_findings
from leastwise.passes.execution.runner import Runner
from leastwise.results.record import Fit
from leastwise.results.rows import encoded_rows
from leastwise.tables.table import Table


def revisit(fit: Fit, table: Table, runner: Runner) -> tuple[Fit, Points]:
    """A copy of the fit with these rows' diagnostics. Rows that it cannot score are passed over."""
    result = fit.result
    check = partial(
        check_residuals,
        fit.design,
        training_rows=result.rows.used,
        precise=result.solver.precision == "double-double",
        penalised=result.penalty != "none"
        or bool(result.auto)
        or any(map(is_smooth, fit.design.terms)),  # whose smoothing is not saved
    )
    checked = check_each_class(check, fit.estimate, encoded_rows(fit, table, runner))
    findings = [finding for finding in result.findings if finding.code not in CODES]
    findings += residual_findings(fit, checked, Remedies())
    name = table.short_name(table.name)
    notes = [*result.notes, f"Residual checks and plots are of the rows given later: {name}"]
    result = replace(result, findings=findings, notes=notes, diagnostics=checked.diagnostics)
    return replace(fit, result=result), checked.points
