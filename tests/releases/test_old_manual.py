"""The examples of 1.1.0's manual still run, and give its numbers after the changelog's steps."""

import doctest
import json
import re
from pathlib import Path

import numpy as np
import pytest
from manual import in_a_copy, is_shown, run_example  # noqa: F401
from numpy.testing import assert_allclose

import leastwise as lw

PAGES = json.loads(Path(__file__).with_name("1.1.0.json").read_text())


def upgraded(command):
    """The command with the options that the changelog names for 1.1.0's results."""
    if command.startswith("leastwise fit ") and "--auto" not in command:
        command += " --missing drop" + " --family linear" * ("--family" not in command)
        if re.search("--test-size|--penalty", command) and "--split" not in command:
            command += " --split random"
        if not re.search("--se |--penalty", command):
            command += " --se hc1" if "--cluster" in command else " --se classical"
    return f"{command} --all" if re.match("leastwise (fit|update) ", command) else command


@pytest.mark.parametrize("page", PAGES)
def test_they_run_as_they_were_typed(page, cli):
    for example in PAGES[page]["commands"]:
        fails = any(line.startswith("error:") for line in example["shown"])
        assert bool(run_example(cli, example["command"]).status) == fails, example["command"]
    python = doctest.DocTestParser().get_doctest(PAGES[page]["python"], {}, page, None, None)
    assert not doctest.DocTestRunner().run(python).failed


@pytest.mark.parametrize("page", [name for name, each in PAGES.items() if each["commands"]])
def test_they_give_the_old_numbers(page, cli):
    for example in PAGES[page]["commands"]:
        command = upgraded(example["command"])
        if "terms" in example and "--auto" not in command:  # whose step is to keep the saved model
            unsaved = re.sub(r" (-o|--report) \S+", "", command)
            terms = json.loads(run_example(cli, f"{unsaved} --json").out)["terms"]
            assert [each["name"] for each in terms] == list(example["terms"])
            figures = np.array([[each["coef"], each["stderr"]] for each in terms], float)
            assert_allclose(figures, np.array([*example["terms"].values()], float), rtol=1e-7)
        done = run_example(cli, command)
        printed = (done.out + done.err).splitlines()
        assert [line for line in example["shown"] if not is_shown(line, printed)] == [], command
        if "predictions" in example:
            header, *rows = (line.split(",") for line in done.out.splitlines())
            found = np.array([float(row[header.index("prediction")] or "nan") for row in rows])
            smearing = lw.load(command.split()[2]).to_dict().get("smearing", 1.0)
            assert_allclose(found / smearing, example["predictions"], rtol=1e-12)
