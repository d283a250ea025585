"""Where the data leaves no safe choice, the fit stops, unless --allow names the cause.

The stop for a second table comes while the rows are read, in `passes/row_filter.py`.
"""

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError
from leastwise.fitting.sample.model_matrix import ModelMatrix
from leastwise.inference.findings.instruments import endogenous_finding
from leastwise.inference.findings.missing_codes import missing_code_finding
from leastwise.inference.findings.repeats import repeated_files_finding
from leastwise.inference.results.record import Finding

# What a user who allows each cause accepts.
_GOING_ON = {
    "endogenous": "To fit the formula as written",
    "repeated-rows": "To count them twice",
    "missing-code": "If it is a measurement",
}


def check_stops(spec: ModelSpec, matrix: ModelMatrix) -> None:
    """Refuse rows that have been summed once, if they show a cause that was not allowed."""
    if "endogenous" not in spec.allowed:
        stop_at(endogenous_finding(matrix.frame))
    if "repeated-rows" not in spec.allowed:
        stop_at(repeated_files_finding(matrix))
    if "missing-code" not in spec.allowed:
        stop_at(missing_code_finding(matrix, only_certain=True))


def stop_at(finding: Finding | None) -> None:
    """Raise the error for a finding, if there is one, with the way to go on past it."""
    if finding is not None:
        raise DataError(f"{finding.message} {_GOING_ON[finding.code]}, add --allow {finding.code}.")
