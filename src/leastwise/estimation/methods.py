"""Picks the method that suits a model."""

from leastwise.estimation.irls import IRLS
from leastwise.estimation.least_squares import LeastSquares
from leastwise.estimation.method import Method
from leastwise.spec.model_spec import ModelSpec


def method_for(spec: ModelSpec) -> Method:
    """One pass serves a squared error; any other deviance takes a pass for each Newton step."""
    kind = LeastSquares if spec.family.quadratic else IRLS
    return kind(spec.family, spec.penalty, spec.solver)
