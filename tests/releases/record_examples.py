"""Records the examples of a release's manual, with the coefficients that the release gave.

python tests/releases/record_examples.py CHECKOUT_OF_THE_RELEASE, with that release installed
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import leastwise

COMMAND = shlex.join([sys.executable, "-m", "leastwise"])


def recorded(example, folder):
    command, *shown = example.splitlines()
    typed = command.replace("leastwise", COMMAND)
    found = {"command": command, "shown": shown}
    if re.match("leastwise (fit|update) ", command):
        typed += " --json"
    done = subprocess.run(typed, shell=True, cwd=folder, capture_output=True, text=True)
    if typed.endswith("--json") and done.stdout:
        terms = json.loads(done.stdout)["terms"]
        found["terms"] = {each["name"]: [each["coef"], each["stderr"]] for each in terms}
    elif re.match("leastwise predict ", command) and done.stdout:
        header, *rows = (line.split(",") for line in done.stdout.splitlines())
        found["predictions"] = [float(row[header.index("prediction")] or "nan") for row in rows]
    return found


checkout = Path(sys.argv[1])
pages = {}
for page in sorted([checkout / "README.md", *checkout.glob("docs/*.md")]):
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"```console\n(.*?)```", text, re.DOTALL)
    python = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(checkout / "examples", Path(folder, "examples"))
        commands = [recorded(each, folder) for block in blocks for each in block.split("$ ")[1:]]
    if commands or python:
        pages[page.name] = {"commands": commands, "python": python}
lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in pages.items())
Path(__file__).with_name(f"{leastwise.__version__}.json").write_text(
    "{" + ",\n".join(lines) + "}\n"
)
