"""How the slopes of a logistic model with absorbed effects were freed of their bias.

`estimation.effects.short_groups` makes the choice, since the fit rests on it.
"""

from leastwise.errors import listing
from leastwise.estimation.method import Fitted
from leastwise.results.record import Choice


def effect_choices(fitted: Fitted) -> list[Choice]:
    """The line that tells of the correction, if there was one."""
    absorption = fitted.optimum.absorption
    design = fitted.sample.design
    if absorption is None or absorption.correction is None or design.effects is None:
        return []
    correction = absorption.correction
    effects = design.effects.each
    if correction.conditioned is None:
        how = f"have an analytic correction for the effects of {listing([e.name for e in effects])}"
    else:
        name = effects[correction.conditioned].name
        how = f"are from the conditional likelihood within each {name}"
        if correction.weights == "rows":
            how += f", which counts by its mean {design.weights}"
    dummies = " + ".join(":".join(f"C({name})" for name in each.columns) for each in effects)
    message = (
        f"Slopes {how}, since estimating an effect for each level biases them away from zero; "
        f"{dummies} as terms gives the uncorrected ones"
    )
    return [Choice("absorb", fitted.sample.matrix.frame.plan.absorbed, message)]
