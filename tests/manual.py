"""The running of a manual's examples."""

import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from oracles import COMMAND, ROOT


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_example(cli, command):
    """The outcome of a command. For speed it runs in this process, unless it needs a shell."""
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", command)
    if command.startswith("leastwise ") and not re.search(r"[|<>()*$;&]", unquoted):
        return cli(*shlex.split(command)[1:])
    command = command.replace("leastwise", shlex.join(COMMAND))
    done = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
    return SimpleNamespace(status=done.returncode, out=done.stdout, err=done.stderr)


def is_shown(line, printed):
    """Whether a line of the manual is among those printed; `...` stands for anything."""
    pattern = ".*".join(map(re.escape, line.split("...")))
    return any(re.fullmatch(pattern, each) for each in printed)
