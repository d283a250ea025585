"""The flags of the commands. A fit's flags are made from the table in `design.spec.options`."""

import argparse
from collections.abc import Iterable
from typing import Any, NamedTuple

from leastwise.checks import flag
from leastwise.design.spec.options import CHOICES, OPTIONS, SWITCHES
from leastwise.tables.names import from_system

COMMON = "common options"
_OUTPUT = "output"
_MANY = "many fits"


class Flag(NamedTuple):
    """The arguments of argparse's `add_argument`, and the heading that they go under."""

    topic: str
    names: list[str]
    settings: dict[str, Any]


class _Joined(argparse.Action):
    """An action that joins a repeated flag's values: `--drop a --drop b` is `--drop a,b`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, values if earlier is None else f"{earlier},{values}")


def of_option(name: str) -> Flag:
    """The flag that sets this option."""
    option = OPTIONS[name]
    names = [option.short, flag(name)] if option.short else [flag(name)]
    settings: dict[str, Any] = {"help": option.help.replace("%", "%%"), "dest": name}
    if name == "diagnose":  # on by default for a small table, so it needs a --no- form too
        settings["action"] = argparse.BooleanOptionalAction
    elif SWITCHES.get(name):
        names = [flag(f"no_{name}")]
        settings["action"] = "store_false"
    elif name in SWITCHES:
        settings["action"] = "store_true"
    elif name in CHOICES:
        settings |= {"choices": CHOICES[name], "type": str.lower}
        if option.metavar:  # too many to stand beside the flag
            settings["metavar"] = option.metavar
            settings["help"] += f": {', '.join(CHOICES[name])}"
    else:
        settings |= {"metavar": option.metavar, "type": option.parse or from_system}
        if option.metavar == "A,B" or name == "bounds":
            settings["action"] = _Joined
    return Flag(option.topic, names, settings)


def of_topics(*topics: str, without: Iterable[str] = ()) -> list[Flag]:
    """The flags of all the options under these headings."""
    wanted = (name for name, option in OPTIONS.items() if option.topic in topics)
    return [of_option(name) for name in wanted if name not in without]


def common_first(flags: list[Flag], *names: str) -> list[Flag]:
    """The flags, with the named ones moved to the front under the heading `COMMON`."""
    common = [each._replace(topic=COMMON) for n in names for each in flags if n in each.names]
    return common + [each for each in flags if not set(each.names) & set(names)]


def add(parser: argparse.ArgumentParser, flags: Iterable[Flag]) -> None:
    """A step that adds these flags to a command's parser, each under its heading."""
    groups: dict[str, Any] = {}
    for topic, names, settings in flags:
        if topic not in groups:
            groups[topic] = parser.add_argument_group(topic)
        groups[topic].add_argument(*names, **settings)


def window(text: str) -> int | str:
    """The rows of a window, or "all". argparse names this function when it complains."""
    return "all" if text.lower() == "all" else int(text)


def rates(text: str) -> list[float]:
    """The learning rates of a list with commas. argparse names this function when it complains."""
    return list(dict.fromkeys(map(float, text.split(","))))


def _output(names: str, help: str, **settings: Any) -> Flag:
    return Flag(_OUTPUT, names.split(), {"help": help, **settings})


# These flags say what a command does with its result. They are not options of a model.
JSON = _output("--json", "print JSON in place of the summary", action="store_true")
REPORT = _output("--report", "write a page with plots", metavar="FILE.html")
SAVE = _output("-o --output", "save the model", metavar="MODEL")
TABLE = _output("--table", "write the coefficients, as .csv, .xlsx or .parquet", metavar="FILE")
MANY = [
    Flag(
        _MANY,
        ["--by"],
        {
            "help": "a fit for each group of these columns",
            "metavar": "A,B",
            "action": _Joined,
            "type": from_system,
        },
    ),
    Flag(
        _MANY,
        ["--window"],
        {
            "help": "a fit for each run of N rows, or of all rows so far",
            "metavar": "N|all",
            "type": window,
        },
    ),
]
RATES = Flag(
    "learning rates",
    ["--learning-rate"],
    {
        "help": "a rate for every gradient solver, or several to run gd at each",
        "metavar": "R,...",
        "type": rates,
    },
)
ALL = _output("--all", "print every statistic and check, and fold nothing", action="store_true")
PLOT = _output("--plot", "write the figure, as .png, .svg or .pdf", metavar="FILE")
DOCUMENT = _output("-o --output", "also write the tables, as .docx or .tex", metavar="FILE")
TYPE = _output("--type", "of the tests (default: 2)", choices=(2, 3), type=int)
WITHIN = _output(
    "--within", "take the means at each level of this column", metavar="COL", type=from_system
)
THRESHOLD = _output(
    "--threshold",
    "the probability from which a row is the modelled class (default: 0.5)",
    metavar="T",
    type=float,
)
TABULATE = [
    _output(
        "-o --output", "write a file: .docx, .xlsx, .tex, .md, .html, .csv or .txt", metavar="FILE"
    ),
    _output(
        "--to",
        "the format of text (default: by the file's ending, or text)",
        choices=("text", "markdown", "latex", "html", "csv"),
        type=str.lower,
    ),
    _output(
        "--keep",
        "the terms or columns to show (default: all)",
        metavar="A,B",
        action=_Joined,
        type=from_system,
    ),
    _output("--ratios", "give odds or rate ratios, with intervals", action="store_true"),
    _output(
        "--labels",
        "names to show for terms, columns, targets or models",
        metavar="a=A,b=B",
        action="append",
        type=from_system,
    ),
    _output("--digits", "decimal places (default: 3 significant digits)", metavar="N", type=int),
    _output("--stars", "p-values for the stars, or none (default: 0.05,0.01,0.001)", metavar="P,Q"),
]
PREDICT = [
    _output("-o --output", "a .csv, .tsv, .xlsx or .parquet file (default: print)", metavar="OUT"),
    _output(
        "--ahead", "forecast the next N periods; FILE may give their columns", metavar="N", type=int
    ),
    _output(
        "--set",
        "answer for one case, with typical values for the other columns; may be repeated",
        metavar="COL=VALUE",
        action="append",
        type=from_system,
    ),
    _output("--why", "add each column's share of each prediction", action="store_true"),
    _output("--interval", "add bounds at this level, such as 0.95", metavar="LEVEL", type=float),
    _output(
        "--interval-kind",
        "for a new row, or for the mean",
        choices=("prediction", "confidence"),
        type=str.lower,
    ),
    _output(
        "--within-range", "give rows outside the training range no prediction", action="store_true"
    ),
    THRESHOLD,
    _output("--strict", "exit with 1 if any row has no prediction", action="store_true"),
    _output("--json", "with --set, print JSON in place of words", action="store_true"),
]
EXPORT = [
    _output("--to", "the language", choices=("sql",), type=str.lower),
    _output(
        "--dialect",
        "the database (default: duckdb)",
        choices=("duckdb", "sqlite", "postgres"),
        type=str.lower,
    ),
    _output(
        "--probability-of", "for a model of several classes (default: the class)", metavar="CLASS"
    ),
]
