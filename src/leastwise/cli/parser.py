"""The commands, and the arguments that are their own."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from leastwise._version import __version__
from leastwise.cli import compare, enter, export, fit, flags, predict, show
from leastwise.errors import UsageError, did_you_mean

_EXAMPLES = {
    "fit": """\
  leastwise fit houses.csv -y price -o model.json
  leastwise fit houses.csv --formula 'log(price) ~ area + district' --se hc3
  leastwise fit houses.csv -y price --penalty lasso --report report.html""",
    "predict": "  leastwise predict model.json new.csv --interval 0.95 -o scored.csv",
    "show": "  leastwise show model.json",
    "compare": "  leastwise compare houses.csv -y price --test-size 0.2",
    "enter": "  echo 3 1  1 3  2 5  3 7 | leastwise enter",
    "export": "  leastwise export model.json --to sql --dialect sqlite",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = ""
        if message.startswith("unrecognized arguments: --"):
            known = [f for each in _all(self) for a in each._actions for f in a.option_strings]
            word = message.split()[2].partition("=")[0]
            hint = did_you_mean(word, set(known) - {word})
        raise UsageError(f"{message}.{hint} See: {self.prog} --help")


def _all(parser: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    groups = [action.choices for action in parser._actions if isinstance(action.choices, dict)]
    return [parser, *(command for group in groups for command in group.values())]


def build_parser() -> argparse.ArgumentParser:
    # No abbreviations: a later flag could make one ambiguous, and break a script.
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = _Parser(
        prog="leastwise",
        description="Exact, fast regression that says what is wrong with the data.",
        epilog="examples:\n" + "\n".join(text.splitlines()[0] for text in _EXAMPLES.values()),
        **style,
    )
    parser.add_argument("--version", action="version", version=f"leastwise {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, operands: str, about: str, run: Callable[..., Any]) -> Any:
        own = commands.add_parser(
            name,
            help=about,
            usage=f"leastwise {name} {operands}",
            description=about[0].upper() + about[1:] + ".",
            epilog=f"examples:\n{_EXAMPLES[name]}",
            argument_default=argparse.SUPPRESS,
            **style,
        )
        own.set_defaults(command=run)
        if operands.startswith("MODEL"):
            own.add_argument("model", metavar="MODEL", help="a model saved by fit -o")
        if "FILE" in operands:
            about_files = "CSV, Parquet or Excel; - is standard input"
            own.add_argument("files", metavar="FILE", nargs="+", help=about_files)
        return own

    own = command("fit", "FILE... [options]", "fit a model and print its summary", fit.run)
    flags.add(own, flags.COLUMNS, flags.MODEL, flags.TESTING, flags.SOLVER, flags.TRUST)
    flags.add(own, flags.FIT_OUTPUT, flags.READING, flags.MACHINES)
    own = command("predict", "MODEL FILE [options]", "score each row of a file", predict.run)
    flags.add(own, flags.PREDICT_OUTPUT, flags.READING, flags.THREADS)
    own = command("show", "MODEL [--json]", "print the summary of a saved model", show.run)
    flags.add(own, ("output", [flags.JSON]))
    own = command("compare", "FILE... [options]", "run every solver on one table", compare.run)
    flags.add(own, flags.COLUMNS, flags.MODEL, flags.TESTING, flags.DESCENT)
    flags.add(own, ("output", [flags.REPORT, flags.JSON]), flags.READING, flags.MACHINES)
    command("enter", "", "type a small table at prompts, and get the equation", enter.run)
    own = command("export", "MODEL --to sql", "print the prediction as SQL", export.run)
    flags.add(own, flags.EXPORT)
    return parser
