"""The argument parser, with each command's operands, flags and examples."""

import argparse
import difflib
import re
from typing import Any, NoReturn

from leastwise._version import __version__
from leastwise.cli import flags
from leastwise.design.parsing import idioms
from leastwise.design.spec.options import COLUMNS, MACHINES, MODEL, READING, SOLVER, TESTING, TRUST
from leastwise.errors import UsageError, quoted
from leastwise.tables.names import from_system

# Each command with its help, under what one wants to do.
_COMMANDS = {
    "to make a model": {
        "fit": "fit a model and print its summary",
        "update": "add rows to a saved model",
    },
    "to see what it says": {
        "show": "print the summary of a saved model",
        "explain": "say what drives the target",
        "test": "test hypotheses about the terms",
        "anova": "test each term, or a larger model",
        "means": "compare the adjusted means of levels",
        "tabulate": "put models side by side",
    },
    "to use it on new rows": {
        "predict": "score a file or one case, or forecast",
        "evaluate": "measure the errors on new rows",
        "export": "print the prediction as SQL",
    },
    "to learn how a fit is found": {
        "enter": "type a small table, and get the equation",
        "compare": "run every solver on one table",
    },
}
# The flags that --help shows, for the commands that keep their others for --help-all.
_COMMON = {
    "fit": "-y -x --drop --formula --family --auto --cluster --by --test-size -o --report --json",
    "compare": "-y -x --formula --learning-rate --max-iter --no-scaling --test-size --report",
}
_FIRST_STEPS = """\
  leastwise fit houses.csv -y price -o model.json --report report.html
  leastwise predict model.json new.csv -o scored.csv"""
_EXAMPLES = {
    "fit": """\
  leastwise fit houses.csv -y price -o model.json
  leastwise fit houses.csv -y price --auto --report report.html
  leastwise fit houses.csv --formula 'log(price) ~ log(area) + district'
  leastwise fit houses.csv -y price -x area --by district""",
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
    "show": "  leastwise show model.json --all",
    "compare": """\
  leastwise compare houses.csv -y price --test-size 0.2
  leastwise compare houses.csv -y price --learning-rate 0.01,0.1,1""",
    "enter": """\
  echo 3 1  1 3  2 5  3 7 | leastwise enter

The numbers are the count of samples m, the count of features n, and then
m rows, each of n features and the target.""",
    "export": "  leastwise export model.json --to sql --dialect sqlite",
}


class _ShortHelp(argparse.Action):
    """An action that prints the help of the common options alone, and exits."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        for group in parser._action_groups[2:]:  # the first two are argparse's own
            for action in () if group.title == flags.COMMON else group._group_actions:
                action.help = argparse.SUPPRESS
        parser.print_help()
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """A parser that raises UsageError, with a hint where it has one, in place of exiting."""

    @property
    def _see_help(self) -> str:
        has_more = self.prog.split()[-1] in _COMMON
        return f"See: {self.prog} {'--help-all' if has_more else '--help'}"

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
            raise UsageError(f"unrecognized arguments: {' '.join(extra)}.{hint} {self._see_help}")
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
        near = _nearest_flag(word, [name for a in self._actions for name in a.option_strings])
        return f" Did you mean {quoted(near)}?" if near else ""

    def error(self, message: str) -> NoReturn:
        family = re.match(r"argument --family: invalid choice: '?([\w-]+)", message)
        if family and family[1] in idioms.FAMILIES:
            raise UsageError(idioms.FAMILIES[family[1]] + ".")
        raise UsageError(f"{message}. {self._see_help}")


def _nearest_flag(word: str, known: list[str]) -> str | None:
    """The flag that a word abbreviates or misspells by a letter or so; None if there is none."""
    typed = word.lstrip("-").lower().replace("_", "-")
    # A flag is never offered for its opposite, as --no-header would be for --header.
    names = {flag.lstrip("-"): flag for flag in known}
    names = {
        n: flag for n, flag in names.items() if typed not in (f"no-{n}", n.partition("no-")[2])
    }
    if typed in names:
        return names[typed]
    near = [name for name in names if len(typed) > 2 and name.startswith(typed)]
    if not near and len(typed) > 3:
        longer = [name for name in names if len(name) > 3]
        near = [name for name in longer if sorted(name) == sorted(typed)]
        near = near or difflib.get_close_matches(typed, longer, n=1, cutoff=0.82)
    return names[near[0]] if len(near) == 1 else None


def _overview() -> str:
    """The opening of the program's help, with its commands in groups."""
    groups = (
        "\n".join([f"{aim}:", *(f"  {name:<10}{about}" for name, about in commands.items())])
        for aim, commands in _COMMANDS.items()
    )
    return "\n\n".join(["Exact, fast regression that says what is wrong with the data.", *groups])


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
        usage="leastwise COMMAND ...",
        description=_overview(),
        epilog=f"examples:\n{_FIRST_STEPS}",
        add_help=False,
        **style,
    )
    commands = parser.add_subparsers(
        prog="leastwise", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    general = parser.add_argument_group("options")
    general.add_argument(
        "-h", "--help", action="help", help="show this help; a command has its own"
    )
    general.add_argument("--version", action="version", version=f"leastwise {__version__}")

    def command(name: str, operands: str, run: str) -> Any:
        """The parser of a new command.

        `run` is "module:function" within this package. It is a name, so that only the module of the
        chosen command is imported.
        """
        [about] = (group[name] for group in _COMMANDS.values() if name in group)
        subparser = commands.add_parser(
            name,
            add_help=name not in _COMMON,
            usage=f"leastwise {name} {operands}",
            description=about[0].upper() + about[1:] + ".",
            epilog=f"examples:\n{_EXAMPLES[name]}",
            argument_default=argparse.SUPPRESS,
            **style,
        )
        if name in _COMMON:
            subparser.add_argument(
                "-h", "--help", action=_ShortHelp, nargs=0, help="show the common options"
            )
            subparser.add_argument("--help-all", action="help", help="show every option")
        else:
            subparser.add_argument("--help-all", action="help", help=argparse.SUPPRESS)
        subparser.set_defaults(command=f"leastwise.cli.{run}")
        if operands.startswith("MODEL "):
            subparser.add_argument("model", metavar="MODEL", help="a model saved by fit -o")
        if "FILE" in operands:
            about_files = "CSV, Excel, Parquet and others, or a folder; - is standard input"
            count = "*" if "[FILE]" in operands else "+"
            subparser.add_argument("files", metavar="FILE", nargs=count, help=about_files)
        return subparser

    subparser = command("fit", "FILE... [options]", "fit:run")
    of_fit = flags.of_topics(COLUMNS, MODEL, TESTING, SOLVER, TRUST, READING, MACHINES)
    of_fit += [*flags.MANY, flags.SAVE, flags.REPORT, flags.JSON, flags.TABLE, flags.ALL]
    flags.add(subparser, flags.common_first(of_fit, *_COMMON["fit"].split()))
    subparser = command("predict", "MODEL [FILE] [options]", "predict:run")
    flags.add(subparser, [*flags.PREDICT, *flags.of_topics(READING), flags.of_option("threads")])
    of_rows = [flags.JSON, *flags.of_topics(READING), flags.of_option("threads")]
    subparser = command("explain", "MODEL FILE...", "saved:run_explain")
    flags.add(subparser, [flags.of_option("where"), *of_rows])
    subparser = command("evaluate", "MODEL FILE...", "saved:run_evaluate")
    flags.add(subparser, [flags.of_option("where"), flags.THRESHOLD, *of_rows])
    subparser = command("test", "MODEL HYPOTHESIS...", "saved:run_test")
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
        "contrasts:run_anova",
    )
    subparser.add_argument("larger", metavar="LARGER", nargs="?", help="a model that contains it")
    flags.add(subparser, [flags.TYPE, flags.DOCUMENT, flags.JSON])
    subparser = command(
        "means",
        "MODEL COL [options]",
        "contrasts:run_means",
    )
    subparser.add_argument("column", metavar="COL", type=from_system, help="a category")
    flags.add(subparser, [flags.WITHIN, flags.DOCUMENT, flags.PLOT, flags.JSON])
    subparser = command("tabulate", "MODEL... [options]", "saved:run_tabulate")
    subparser.add_argument("models", metavar="MODEL", nargs="+", help="models saved by fit -o")
    flags.add(subparser, flags.TABULATE)
    subparser = command("update", "MODEL FILE... -o NEW", "update:run")
    flags.add(subparser, [flags.SAVE, flags.ALL, flags.of_option("allow"), *of_rows])
    subparser = command("show", "MODEL [options]", "saved:run_show")
    flags.add(subparser, [flags.ALL, flags.PLOT, flags.JSON])
    not_compared = ["solver", "learning_rate", "absorb", "auto", "updatable", "steps"]
    subparser = command("compare", "FILE... [options]", "compare:run")
    compared = flags.of_topics(
        COLUMNS, MODEL, TESTING, SOLVER, READING, MACHINES, without=not_compared
    )
    compared += [flags.RATES, flags.REPORT, flags.JSON]
    flags.add(subparser, flags.common_first(compared, *_COMMON["compare"].split()))
    subparser = command("enter", "[options]", "enter:run")
    flags.add(subparser, [*flags.of_topics(SOLVER), flags.REPORT])
    subparser = command("export", "MODEL --to sql", "saved:run_export")
    flags.add(subparser, flags.EXPORT)
    return parser
