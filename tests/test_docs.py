"""The manual's examples run, and print what it says.

To draw the guides' pictures again: DRAW_PICTURES=1 pytest tests/test_docs.py
"""

import doctest
import os
import re
import shutil
from pathlib import Path

import pytest
from manual import in_a_copy, is_shown, run_example  # noqa: F401
from oracles import ROOT

import leastwise
from leastwise import estimators
from leastwise.model import api, model

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, cli):
    text = page.read_text(encoding="utf-8")
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for example in block.split("$ ")[1:]:
            check_command(cli, *example.splitlines())
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed
    if page.name == "guides.md":
        check_pictures(page, text)
    for path, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def check_command(cli, command, *shown):
    """The lines shown must be printed in this order."""
    done = run_example(cli, command)
    assert bool(done.status) == any(line.startswith("error:") for line in shown), done.err
    printed = iter((done.out + done.err).splitlines())
    for line in shown:
        assert is_shown(line, printed), line


def check_pictures(page, text):
    """Each guide ends in a picture, which its own examples have just drawn."""
    for guide in text.split("\n## ")[1:]:
        [picture] = re.findall(r"\]\((pictures/\S+)\)$", guide.strip())
        drawn = Path(picture).name
        assert Path(drawn).exists()
        if os.environ.get("DRAW_PICTURES"):
            shutil.copy(drawn, page.parent / picture)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("module", [leastwise, api, model, estimators], ids=lambda m: m.__name__)
def test_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_every_finding_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    codes = set(re.findall(r'Finding\(\s*"([a-z-]+)"', source))
    manual = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    assert len(codes) > 15 and [code for code in codes if f"`{code}`" not in manual] == []
