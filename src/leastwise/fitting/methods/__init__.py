"""One method of fitting a file, and the choice of the one that suits a model."""

from pkgutil import resolve_name

from leastwise.design.plan import Plan
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.fitting.method import Method

_METHODS = {  # each one's module under estimation, and its class, which load only when needed
    "least-squares": "methods.least_squares:LeastSquares",
    "irls": "methods.irls:IRLS",
    "negative-binomial": "methods.negative_binomial:NegativeBinomialMethod",
    "firth": "methods.firth:Firth",
    "multinomial": "methods.multinomial:MultinomialMethod",
    "huber": "methods.huber:HuberMethod",
    "quantile": "methods.quantile:QuantileMethod",
    "effects": "effects.method:AbsorbingMethod",
    "instruments": "methods.two_stage:TwoStage",
}


def method_for(spec: ModelSpec, plan: Plan | None = None) -> Method:
    """The one that the family names, unless the plan has effects or instruments."""
    name = spec.family.method
    if plan is not None and (plan.effects or plan.endogenous):
        name = "instruments" if plan.endogenous else "effects"
    kind: type[Method] = resolve_name(f"leastwise.fitting.{_METHODS[name]}")
    return kind(spec.family, spec.penalty, spec.solver)
