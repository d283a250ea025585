"""The manual's examples run, and print what it says."""

import doctest
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from oracles import COMMAND, ROOT

import leastwise
from leastwise import estimators
from leastwise.model import api, model

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, cli):
    text = page.read_text(encoding="utf-8")
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for example in block.split("$ ")[1:]:
            check_command(cli, *example.splitlines())
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


def in_a_shell(command):
    command = command.replace("leastwise", shlex.join(COMMAND))
    done = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
    return SimpleNamespace(status=done.returncode, out=done.stdout, err=done.stderr)


def check_command(cli, command, *shown):
    """The lines shown must be printed in this order; `...` stands for anything."""
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", command)
    needs_shell = re.search(r"[|<>()*$;&]", unquoted)  # a new process is slow to start
    done = in_a_shell(command) if needs_shell else cli(*shlex.split(command)[1:])
    assert bool(done.status) == any(line.startswith("error:") for line in shown), done.err
    printed = iter((done.out + done.err).splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, each) for each in printed), line


@pytest.mark.parametrize("module", [leastwise, api, model, estimators], ids=lambda m: m.__name__)
def test_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_every_finding_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    codes = set(re.findall(r'Finding\(\s*"([a-z-]+)"', source))
    manual = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    assert len(codes) > 15 and [code for code in codes if f"`{code}`" not in manual] == []
