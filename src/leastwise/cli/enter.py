"""The command `leastwise enter`, which fits a small table that is typed or piped in."""

import math
import sys
from collections.abc import Callable, Iterator

import numpy as np

from leastwise.cli.common import Given, check_report_name, outputs, say, take_report
from leastwise.cli.diverged import showing_divergence
from leastwise.cli.fit import fit_one
from leastwise.design.spec.making import make_spec
from leastwise.design.spec.options import Options
from leastwise.errors import DataError, counted, quoted
from leastwise.inference.results.record import Finding
from leastwise.messages import Mention, Message
from leastwise.passes.execution.running import running
from leastwise.present.cautions import as_items
from leastwise.present.summary.equation import equations
from leastwise.present.summary.working import working
from leastwise.present.text import laid_out
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.memory.frames import FrameTable
from leastwise.tables.table import ReadOptions

Parse = Callable[[str], float]


def _number(word: str) -> float:
    if not (is_plain(word) and math.isfinite(float(word))):
        raise DataError(f"{quoted(word)} is not a number")
    return float(word)


def _count(word: str) -> float:
    if not (word.isdecimal() and 1 <= float(word) <= 1e7):
        raise DataError(f"{quoted(word)} is not a whole number from 1 up")
    return float(word)


def _ask(prompt: str, count: int, parse: Parse) -> list[float]:
    """The `count` numbers of one line typed at a terminal. The prompt repeats after a typo."""
    while True:
        print(f"{prompt}: ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise DataError("The input ended before the table did.")
        try:
            if len(words := line.split()) != count:
                raise DataError(f"Expected {counted(count, 'number')}, and got {len(words)}")
            return [parse(word) for word in words]
        except DataError as error:
            print(f"{error}. Try again.", file=sys.stderr)


def _take(words: Iterator[str], prompt: str, count: int, parse: Parse) -> list[float]:
    """The next `count` numbers from a pipe, wherever its lines break."""
    values: list[float] = []
    try:
        while len(values) < count:
            if (word := next(words, None)) is None:
                raise DataError(
                    f"the input ended after {len(values)} of {counted(count, 'number')}"
                )
            values.append(parse(word))
    except DataError as error:
        raise DataError(f"{prompt}: {error}.") from None
    return values


def run(given: Given) -> None:
    """The command that reads a small table from prompts or a pipe, and prints its equation."""
    path = take_report(given)
    check_report_name(path)
    spec = make_spec(Options(target="y", family="linear", **given))
    with showing_divergence(spec.steps, path), outputs([path], []) as (page,):
        table = _table()
        with running() as runner:
            fit = fit_one(table, spec, runner, page)
    if fit.result.steps:
        say(laid_out(working(fit.result.steps)) + "\n")
    say(equations(fit, most_terms=None)[0])
    # Most remedies are options of fit, which this command does not have.
    findings = [Finding(f.code, f.columns, _without_remedy(f.message)) for f in fit.result.findings]
    if findings:
        print(laid_out([as_items("Findings", findings)]), file=sys.stderr)


def _table() -> FrameTable:
    """The table that is typed at prompts, or piped in."""
    typed = sys.stdin.isatty()
    words = iter([] if typed else sys.stdin.buffer.read().decode("utf-8-sig", "replace").split())

    def read(prompt: str, count: int, parse: Parse) -> list[float]:
        return _ask(prompt, count, parse) if typed else _take(words, prompt, count, parse)

    samples = int(read("Number of samples m", 1, _count)[0])
    features = int(read("Number of features n", 1, _count)[0])
    layout = f"{'x1' if features == 1 else f'x1 .. x{features}'} y"
    rows = [read(f"Row {row + 1} ({layout})", features + 1, _number) for row in range(samples)]
    if (extra := next(words, None)) is not None:
        raise DataError(f"{quoted(extra)} follows the last of the {samples} rows. Check m and n.")
    names = [*(f"x{position + 1}" for position in range(features)), "y"]
    return FrameTable(dict(zip(names, np.array(rows).T, strict=True)), ReadOptions())


def _without_remedy(message: str) -> str:
    """A finding's message up to the first sentence that says to use an option."""
    parts = Message(message).parts
    for at, part in enumerate(parts):
        if isinstance(part, Mention) and (before := Message(*parts[:at])).endswith(" Use "):
            return before.removesuffix(" Use ")
    return message
