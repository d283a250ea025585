"""The argument parser, with each command's operands, flags and examples."""

import argparse
import re
from typing import Any, NoReturn

from leastwise._version import __version__
from leastwise.cli import flags
from leastwise.design.parsing import idioms
from leastwise.design.spec.options import COLUMNS, MACHINES, MODEL, READING, SOLVER, TESTING, TRUST
from leastwise.errors import UsageError, did_you_mean
from leastwise.tables.names import from_system

_COMMON = ("-y", "-x", "--formula", "--family", "--auto", "--test-size", "-o", "--report", "--json")
_EXAMPLES = {
    "fit": """\
  leastwise fit houses.csv -y price -o model.json
  leastwise fit houses.csv --formula 'log(price) ~ area + district' --se hc3
  leastwise fit houses.csv -y price --penalty lasso --report report.html
  leastwise fit houses.csv -y price --by district --table slopes.xlsx""",
    "predict": """\
  leastwise predict model.json new.csv --interval 0.95 -o scored.csv
  leastwise predict model.json --set area=120 --set district=Hills
  leastwise predict model.json --ahead 12""",
    "explain": "  leastwise explain model.json houses.csv",
    "evaluate": "  leastwise evaluate model.json later.csv",
    "test": """\
  leastwise test model.json 'area = 2*age' district
  leastwise test model.json '-area / (2 * area^2)'

A hypothesis is any arithmetic of the terms. A column's name tests all of its terms.""",
    "anova": """\
  leastwise anova model.json --type 3
  leastwise anova small.json large.json""",
    "means": "  leastwise means model.json dose --within supplement --plot means.png",
    "tabulate": """\
  leastwise tabulate short.json long.json --keep area,age -o table.tex
  leastwise tabulate odds.json --ratios --labels 'age=Age (years)' -o table.docx""",
    "update": """\
  leastwise update model.json today.csv -o new.json

The model must have been fitted with --updatable.""",
    "show": "  leastwise show model.json",
    "compare": """\
  leastwise compare houses.csv -y price --test-size 0.2
  leastwise compare houses.csv -y price --learning-rate 0.01,0.1,1""",
    "enter": """\
  echo 3 1  1 3  2 5  3 7 | leastwise enter

The numbers are the count of samples m, the count of features n, and then
m rows, each of n features and the target.""",
    "export": "  leastwise export model.json --to sql --dialect sqlite",
}


class _Parser(argparse.ArgumentParser):
    """A parser that raises UsageError, with a hint where it has one, in place of exiting."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """The parsed arguments, with any unrecognised word refused.

        Each command refuses such words itself, so that the hint is drawn from that command's flags.
        """
        given, extra = super().parse_known_args(self._with_values_attached(args), namespace)
        # Before Python 3.12, argparse gives up on an optional operand at the first flag.
        if len(extra) == 1 and "[FILE]" in (self.usage or "") and not getattr(given, "files", None):
            if extra[0] == "-" or not extra[0].startswith("-"):
                given.files = [extra.pop()]
        if extra:
            hint = self._hint(extra[0].partition("=")[0])
            raise UsageError(
                f"unrecognized arguments: {' '.join(extra)}.{hint} See: {self.prog} --help"
            )
        return given, extra

    def _with_values_attached(self, words: list[str]) -> list[str]:
        """The words, with each value that starts with a dash joined to its flag by "=".

        Otherwise argparse would take the value in `--na-values -999,-99` for a flag.
        """
        takes_value = {name for a in self._actions if a.nargs != 0 for name in a.option_strings}
        joined: list[str] = []
        for word in words:
            if joined and joined[-1] in takes_value and re.match(r"-[\d.,]|--+,|---+$", word):
                joined[-1] += f"={word}"
            elif self.prog.endswith(" test") and re.match(r"-[^-]", word) and word != "-h":
                joined.append(f" {word}")  # a hypothesis such as -a/b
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
        family = re.match(r"argument --family: invalid choice: '?([\w-]+)", message)
        if family and family[1] in idioms.FAMILIES:
            raise UsageError(idioms.FAMILIES[family[1]] + ".")
        raise UsageError(f"{message}. See: {self.prog} --help")


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line.

    Flags that are not given stay out of its result, so that the library's defaults apply.
    """
    # No abbreviations: a later flag could make one ambiguous, and break a script.
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = _Parser(
        prog="leastwise",
        description="Exact, fast regression that says what is wrong with the data.",
        epilog="examples:\n" + "\n".join(text.splitlines()[0] for text in _EXAMPLES.values()),
        add_help=False,  # so that the commands come first
        **style,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    general = parser.add_argument_group("options")
    general.add_argument(
        "-h", "--help", action="help", help="show this help; a command has its own"
    )
    general.add_argument("--version", action="version", version=f"leastwise {__version__}")

    def command(name: str, operands: str, about: str, run: str) -> Any:
        """The parser of a new command.

        `run` is "module:function" within this package. It is a name, so that only the module of the
        chosen command is imported.
        """
        subparser = commands.add_parser(
            name,
            help=about,
            usage=f"leastwise {name} {operands}",
            description=about[0].upper() + about[1:] + ".",
            epilog=f"examples:\n{_EXAMPLES[name]}",
            argument_default=argparse.SUPPRESS,
            **style,
        )
        subparser.set_defaults(command=f"leastwise.cli.{run}")
        if operands.startswith("MODEL "):
            subparser.add_argument("model", metavar="MODEL", help="a model saved by fit -o")
        if "FILE" in operands:
            about_files = "CSV, Excel, Parquet and others, or a folder; - is standard input"
            count = "*" if "[FILE]" in operands else "+"
            subparser.add_argument("files", metavar="FILE", nargs=count, help=about_files)
        return subparser

    subparser = command("fit", "FILE... [options]", "fit a model and print its summary", "fit:run")
    of_fit = flags.of_topics(COLUMNS, MODEL, TESTING, SOLVER, TRUST, READING, MACHINES)
    flags.add(
        subparser,
        flags.common_first(
            [*flags.MANY, *of_fit, flags.SAVE, flags.REPORT, flags.JSON, flags.TABLE], *_COMMON
        ),
    )
    subparser = command(
        "predict", "MODEL [FILE] [options]", "score a file or one case, or forecast", "predict:run"
    )
    flags.add(subparser, [*flags.PREDICT, *flags.of_topics(READING), flags.of_option("threads")])
    of_rows = [flags.JSON, *flags.of_topics(READING), flags.of_option("threads")]
    subparser = command(
        "explain", "MODEL FILE...", "say what drives the target", "saved:run_explain"
    )
    flags.add(subparser, [flags.of_option("where"), *of_rows])
    subparser = command(
        "evaluate", "MODEL FILE...", "measure the errors on new rows", "saved:run_evaluate"
    )
    flags.add(subparser, [flags.of_option("where"), flags.THRESHOLD, *of_rows])
    subparser = command(
        "test", "MODEL HYPOTHESIS...", "test hypotheses about the terms", "saved:run_test"
    )
    subparser.add_argument(
        "hypotheses",
        metavar="HYPOTHESIS",
        nargs="+",
        type=from_system,
        help="all are tested at once",
    )
    flags.add(subparser, [flags.JSON])
    subparser = command(
        "anova",
        "MODEL [LARGER] [options]",
        "test each term, or a larger model",
        "contrasts:run_anova",
    )
    subparser.add_argument("larger", metavar="LARGER", nargs="?", help="a model that contains it")
    flags.add(subparser, [flags.TYPE, flags.DOCUMENT, flags.JSON])
    subparser = command(
        "means",
        "MODEL COL [options]",
        "compare the adjusted means of levels",
        "contrasts:run_means",
    )
    subparser.add_argument("column", metavar="COL", type=from_system, help="a category")
    flags.add(subparser, [flags.WITHIN, flags.DOCUMENT, flags.PLOT, flags.JSON])
    subparser = command(
        "tabulate", "MODEL... [options]", "put models side by side", "saved:run_tabulate"
    )
    subparser.add_argument("models", metavar="MODEL", nargs="+", help="models saved by fit -o")
    flags.add(subparser, flags.TABULATE)
    subparser = command("update", "MODEL FILE... -o NEW", "add rows to a saved model", "update:run")
    flags.add(subparser, [flags.SAVE, flags.of_option("allow"), *of_rows])
    subparser = command(
        "show", "MODEL [options]", "print the summary of a saved model", "saved:run_show"
    )
    flags.add(subparser, [flags.ALL, flags.PLOT, flags.JSON])
    not_compared = ["solver", "learning_rate", "absorb", "auto", "updatable", "steps"]
    subparser = command(
        "compare", "FILE... [options]", "run every solver on one table", "compare:run"
    )
    flags.add(subparser, flags.of_topics(COLUMNS, MODEL, TESTING, SOLVER, without=not_compared))
    flags.add(subparser, [flags.RATES, flags.REPORT, flags.JSON])
    flags.add(subparser, flags.of_topics(READING, MACHINES))
    subparser = command(
        "enter", "[options]", "type a small table, and get the equation", "enter:run"
    )
    flags.add(subparser, [*flags.of_topics(SOLVER), flags.REPORT])
    subparser = command(
        "export", "MODEL --to sql", "print the prediction as SQL", "saved:run_export"
    )
    flags.add(subparser, flags.EXPORT)
    return parser
