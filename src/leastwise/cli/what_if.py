"""The command `leastwise predict --set`."""

import re

from leastwise.checks import check_number, flag
from leastwise.cli.common import Given, read_models, say, say_json, take_reading
from leastwise.errors import UsageError, quoted
from leastwise.inference.questions.what_if import settable
from leastwise.inference.results.record import Fit
from leastwise.model.what_if import what_if
from leastwise.present.text import laid_out

_NOT_FOR_A_CASE = ("ahead", "output", "interval_kind", "within_range", "threshold", "strict")


def run(given: Given) -> int:
    """The command that prints the prediction for one case. It returns the exit status."""
    if given.get("files"):
        raise UsageError(
            "--set answers for one case, so it takes no file. Give each column its own --set."
        )
    for name in _NOT_FOR_A_CASE:
        if name in given:
            raise UsageError(f"{flag(name)} does not go with --set, so leave one of them out.")
    level = given.get("interval", 0.9)
    check_number("interval", level, 0, 1, kind="open")
    fit = read_models(given)
    if not isinstance(fit, Fit):
        raise UsageError(
            f"--set answers for one model, and {given['model']} holds {len(fit):,}. Predict a file "
            "of rows, or fit one group or target by itself."
        )
    values: dict[str, str] = {}
    for name, value in (_setting(fit, text) for text in given["set"]):
        if values.setdefault(name, value) != value:
            raise UsageError(f"{quoted(name)} is set twice. For several cases, predict a file.")
    found, sections, _ = what_if(fit, values, level, take_reading(given))
    if "json" in given:
        say_json(found)
    else:
        say(laid_out(sections))
    return 0


def _setting(fit: Fit, text: str) -> tuple[str, str]:
    """The column and the value of COL=VALUE, where either may itself hold an equals sign."""
    splits = [(text[: at.start()].strip(), text[at.end() :]) for at in re.finditer("=", text)]
    if not splits:
        raise UsageError(f"--set takes COL=VALUE, such as --set area=120, and not {quoted(text)}.")
    return next((each for each in splits if each[0] in settable(fit)), splits[0])
