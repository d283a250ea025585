"""The commands, and the arguments that are their own."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from leastwise._version import __version__
from leastwise.cli import compare, enter, export, fit, flags, predict, show
from leastwise.errors import UsageError, did_you_mean
from leastwise.spec.options import COLUMNS, MACHINES, MODEL, READING, SOLVER, TESTING, TRUST

_EXAMPLES = {
    "fit": """\
  leastwise fit houses.csv -y price -o model.json
  leastwise fit houses.csv --formula 'log(price) ~ area + district' --se hc3
  leastwise fit houses.csv -y price --penalty lasso --report report.html""",
    "predict": "  leastwise predict model.json new.csv --interval 0.95 -o scored.csv",
    "show": "  leastwise show model.json",
    "compare": "  leastwise compare houses.csv -y price --test-size 0.2",
    "enter": """\
  echo 3 1  1 3  2 5  3 7 | leastwise enter

The numbers are the count of samples m, the count of features n, and then
m rows, each of n features and the target.""",
    "export": "  leastwise export model.json --to sql --dialect sqlite",
}


class _Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Each command refuses its own extra words, so that the hint is among its own options."""
        given, extra = super().parse_known_args(self._with_values_attached(args), namespace)
        if extra:
            hint = self._hint(extra[0].partition("=")[0])
            raise UsageError(
                f"unrecognized arguments: {' '.join(extra)}.{hint} See: {self.prog} --help"
            )
        return given, extra

    def _with_values_attached(self, words: list[str]) -> list[str]:
        """argparse would take the value in `--na-values -999,-99` for an option."""
        takes_value = {name for a in self._actions if a.nargs != 0 for name in a.option_strings}
        joined: list[str] = []
        for word in words:
            if joined and joined[-1] in takes_value and re.match(r"-[\d.,]|--+,|---+$", word):
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        return joined

    def _hint(self, word: str) -> str:
        if not word.startswith("-"):
            return " Put commas between names, and quotes around a name or formula with spaces."
        for action in self._actions:
            if action.option_strings and word.lstrip("-") in (action.choices or ()):
                return f" Did you mean {action.option_strings[0]} {word.lstrip('-')}?"
        return did_you_mean(word, (name for a in self._actions for name in a.option_strings))

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def build_parser() -> argparse.ArgumentParser:
    """Flags that are not given stay out of the result, so the library's defaults apply."""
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
    flags.add(own, flags.of_topics(COLUMNS, MODEL, TESTING, SOLVER, TRUST))
    flags.add(own, [flags.SAVE, flags.REPORT, flags.JSON, *flags.of_topics(READING, MACHINES)])
    own = command("predict", "MODEL FILE [options]", "score each row of a file", predict.run)
    flags.add(own, [*flags.PREDICT, *flags.of_topics(READING), flags.of_option("threads")])
    own = command("show", "MODEL [--json]", "print the summary of a saved model", show.run)
    flags.add(own, [flags.JSON])
    own = command("compare", "FILE... [options]", "run every solver on one table", compare.run)
    flags.add(own, flags.of_topics(COLUMNS, MODEL, TESTING, SOLVER, without=["solver"]))
    flags.add(own, [flags.REPORT, flags.JSON, *flags.of_topics(READING, MACHINES)])
    command("enter", "", "type a small table at prompts, and get the equation", enter.run)
    own = command("export", "MODEL --to sql", "print the prediction as SQL", export.run)
    flags.add(own, flags.EXPORT)
    return parser
