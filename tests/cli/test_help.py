"""The help is short, all of it can be reached, and a slip is matched only to what is close."""

import re

import pytest
from oracles import HOUSES

from leastwise.cli.parser import build_parser

FAR = ["--robust", "--plot", "--set", "--size", "--model", "--header", "--log"]


@pytest.fixture
def help_of(cli, capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(*arguments):
        with pytest.raises(SystemExit, match="0"):
            cli(*arguments)
        return capfd.readouterr().out

    return printed


def commands():
    [found] = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    return found


def listed(text):
    return re.findall(r"^  (-[\w-]+)", text, re.MULTILINE)


def test_fit_shows_a_dozen_options(help_of):
    text = help_of("fit", "--help")
    assert len(text.splitlines()) <= 45
    assert listed(text)[:3] == ["-h", "--help-all", "-y"] and len(listed(text)) == 2 + 12


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_help_all_has_every_option(command, help_of):
    flags = [each.option_strings[0] for each in commands()[command]._actions if each.option_strings]
    assert sorted(listed(help_of(command, "--help-all"))) == sorted(flags)


def test_every_command_stands_under_an_aim(help_of):
    groups = re.findall(r"^to .*:\n((?:  .*\n)+)", help_of("--help"), re.MULTILINE)
    names = re.findall(r"^  (\w+)", "".join(groups), re.MULTILINE)
    assert len(groups) == 4 and sorted(names) == sorted(commands())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *(("--traget", "--target"), ("--jsno", "--json"), ("--weight", "--weights")),
        *(("--sep", "--separator"), ("--test_size", "--test-size"), ("--clusters", "--cluster")),
        *((word, None) for word in FAR),
    ],
)
def test_a_mistyped_option_is_matched_only_when_close(typed, meant, cli):
    done = cli("fit", HOUSES, typed)
    assert done.status == 2 and "--help-all" in done.err
    assert re.findall(r"Did you mean '(.*)'\?", done.err) == ([meant] if meant else [])
