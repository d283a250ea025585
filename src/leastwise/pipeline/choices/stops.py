"""The errors that stop a fit where the data leaves no safe choice, unless --allow names the cause.

The stop for a second table comes while the rows are read, in `passes/row_filter.py`.
"""

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError
from leastwise.fitting.adoption.starts import check_zero_starts
from leastwise.fitting.sample.model_matrix import ModelMatrix
from leastwise.inference.findings.instruments import endogenous_finding
from leastwise.inference.findings.missing_codes import missing_code_finding
from leastwise.inference.findings.repeats import repeated_files_finding
from leastwise.inference.results.record import Finding
from leastwise.messages import option

# For each cause, the opening of the sentence that says how to go on past it.
_GOING_ON = {
    "endogenous": "To fit the formula as written",
    "repeated-rows": "To count them twice",
    "missing-code": "If it is a measurement",
}


def check_stops(spec: ModelSpec, matrix: ModelMatrix) -> None:
    """A check, after the rows are first summed, that they show no cause which was not allowed."""
    check_zero_starts(matrix.frame.plan, matrix.extremes)
    if "endogenous" not in spec.allowed:
        stop_at(endogenous_finding(matrix.frame))
    if "repeated-rows" not in spec.allowed:
        frame = matrix.frame
        stop_at(repeated_files_finding(frame.dataset.table, matrix.counts.ends, frame.plan.request))
    if "missing-code" not in spec.allowed:
        stop_at(missing_code_finding(matrix, spec.family, only_certain=True))


def stop_at(finding: Finding | None) -> None:
    """A step that raises any finding as an error, and says how to go on past it."""
    if finding is not None:
        remedy = f"{_GOING_ON[finding.code]}, add " + option("allow", finding.code)
        raise DataError(finding.message + " " + remedy + ".")
