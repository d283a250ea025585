"""Diagnoses a saved fit on rows that are given later."""

import msgspec

from leastwise.design.expression import Variable, columns_in
from leastwise.fitting.diagnostics import CODES, diagnose
from leastwise.fitting.gate import Gate
from leastwise.fitting.record import Fit
from leastwise.fitting.residuals import Points
from leastwise.fitting.rows import Reader, Rows
from leastwise.fitting.runner import Runner
from leastwise.tables.names import Names
from leastwise.tables.table import Form, Table


def revisit(fit: Fit, table: Table, runner: Runner) -> tuple[Fit, Points]:
    """A copy of the fit with these rows' diagnostics. Rows that it cannot score are passed over."""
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
    policy = "impute" if design.fills else "drop"
    gate = Gate(request, frozenset(roles), transforms, design.weights, policy, True, renamed)
    findings = [finding for finding in fit.result.findings if finding.code not in CODES]
    notes = [
        *fit.result.notes,
        f"Residual checks and plots are of the rows given later: {table.name}",
    ]
    result = msgspec.structs.replace(fit.result, findings=findings, notes=notes)
    copy = Fit(design, fit.predictor, result)
    return copy, diagnose(copy, Rows(table, runner, Reader(gate, design, foreign=True)), seed=0)
