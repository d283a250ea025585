"""The what-if panel of one model, as the report's template takes it."""

import base64
import hashlib
import math
from importlib.resources import files
from typing import Any, NamedTuple

from leastwise.design.design import Design, Input
from leastwise.design.expression import levels_in
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.contribution import ANY_OTHER
from leastwise.inference.questions.what_if import ROUNDS, cut_points, typical_values
from leastwise.inference.results.extrapolation import allowed_range, far_future
from leastwise.inference.results.intervals import weights_of_a_range
from leastwise.inference.results.reasons import Reasons, why_no_reasons
from leastwise.inference.results.record import Fit
from leastwise.present.panel.javascript import as_json, functions_of
from leastwise.present.panel.ranges import COVERAGE, rule_for
from leastwise.present.questions.effects import outcome
from leastwise.present.questions.what_if import range_words
from leastwise.present.summary import quality
from leastwise.present.text import rounded, safe
from leastwise.tables.cells.labels import JOINT
from leastwise.tables.cells.zones import fixed_offset

_MOST_INPUTS = 300
_MOST_COEFFICIENTS = 10_000  # with the absorbed levels
_SHOWN = 8  # the controls that are not folded away


class Control(NamedTuple):
    """An input of the panel. `at` is its place in a row."""

    at: int
    name: str
    kind: str  # "select", "number", "date" or "datetime-local"
    levels: list[str]


class Panel(NamedTuple):
    """The controls, the most important first, and the script with the hash that lets it run."""

    first: list[Control]
    rest: list[Control]
    subject: str
    notes: list[str]
    script: str  # which holds no markup, and so goes into the page as it is
    digest: str


def panel_of(fit: Fit, ranked: list[str]) -> Panel | None:
    """The panel, with the `ranked` columns first. None for a model too large or too old for one."""
    design = fit.design
    size = len(fit.result.terms) + sum(len(each.levels) for each in design.groupings)
    if (
        not 0 < len(design.inputs) <= _MOST_INPUTS
        or size > _MOST_COEFFICIENTS
        or why_no_reasons(fit)
    ):
        return None
    typical = typical_values(fit)
    inputs = [_described(fit, each, typical[each.name]) for each in design.inputs]
    names = [each.name for each in design.inputs]
    weights = weights_of_a_range(fit)
    weight = None if weights in names else float(typical[weights]) if weights else 1.0
    base = Reasons(fit).base
    rule = rule_for(fit, float(base[0]), weight)
    data = {
        "inputs": inputs,
        "nested": [
            {"inner": names.index(e.inner), "outer": names.index(e.outer), "levels": e.levels}
            for e in fit.nested or ()
        ],
        "fromZero": bool(fit.scatter and fit.scatter.from_zero),
        "base": base.tolist(),
        "cutPoints": cut_points(fit).tolist(),
        "rounds": ROUNDS,
        "range": rule,
        "weight": weight,
        "weightAt": names.index(weights) if weights in names else None,
        "isChance": predicts_chances(fit),
        "classes": list(map(safe, fit.result.classes or ())),
        "rangeWords": range_words(fit, COVERAGE),
    }
    fixed = files("leastwise.present").joinpath("templates/panel.js").read_text("utf-8")
    functions = functions_of(fit, with_columns=bool(rule and rule["root"]))
    script = f"\n{fixed}\nstart({as_json(data)}, {functions});\n"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    places = {name: at for at, name in enumerate(names)}
    order = (places[name] for name in dict.fromkeys([*ranked, *names]) if name in places)
    controls = [Control(at, names[at], inputs[at]["kind"], inputs[at]["levels"]) for at in order]
    notes = [] if rule else ["The page has no range for this model's predictions."]
    if rule and weights and weight is not None:
        notes.append(f"The range is for a case whose {weights} is {rounded(weight, 6)}.")
    subject = f"the likeliest {quality.own_name(fit)}" if fit.result.classes else outcome(fit)
    return Panel(controls[:_SHOWN], controls[_SHOWN:], subject, notes, script, digest)


def _described(fit: Fit, source: Input, typical: float | str) -> dict[str, Any]:
    """An input for the script: its kind and typical value, and its levels or its ranges."""
    found: dict[str, Any] = {"name": safe(source.name), "typical": typical, "levels": []}
    if not source.is_number:
        levels = _levels(fit.design, source, str(typical))
        return found | {"kind": "select", "levels": levels}
    assert fit.ranges is not None
    at = fit.design.numeric_inputs.index(source.name)
    low = float(fit.ranges.low[at])
    high = float(fit.ranges.high[at])
    is_whole = all(float(each).is_integer() for each in (low, high, typical))
    step = 10.0 ** math.floor(math.log10((high - low) / 100 or 1.0))
    kind = "number"
    if source.form == "date":
        kind = "date" if is_whole else "datetime-local"
        step = 1.0 if is_whole else 1 / 1440
    if zone := source.notation.zone if source.notation else "":
        found["zone"] = zone if fixed_offset(zone) is None else fixed_offset(zone)
    allowed = [each if math.isfinite(each) else None for each in allowed_range(fit, at)]
    step = max(step, 1.0) if is_whole else step
    if math.isfinite(far := far_future(fit, at)):
        found["farFuture"] = far
    return found | {"kind": kind, "low": low, "high": high, "step": step, "allowed": allowed}


def _levels(design: Design, source: Input, typical: str) -> list[str]:
    """The levels that a column may take: a category's, an effect's, or those that a test names."""
    levels = list(source.levels or ())
    effects = design.effects
    dropped = effects.dropped.each if effects and effects.dropped else ()
    for effect in () if levels else (*design.groupings, *dropped):
        if source.name in effect.columns:
            at = effect.columns.index(source.name)
            cells = effect.levels.names.to_pylist()
            levels += (each.split(JOINT, len(effect.columns) - 1)[at] for each in cells)
    if not levels:
        tests = (test for node in design.transforms for test in levels_in(node))
        levels = [*(each.level for each in tests if each.column == source.name), ANY_OTHER]
    return list(dict.fromkeys([*levels, typical]))
