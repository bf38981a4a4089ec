"""Follows each page that has a console block as a reader would, in an empty folder.

A code block is saved if the line before it ends in a file name, as in "`a.json`:".
The commands of a console block are run, and must print exactly what it shows. The folder gets
a copy of `examples/` if a command names it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"(?:`(?P<file>[\w/.-]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```$", re.M | re.S
)
PAGES = [page for page in sorted(ROOT.glob("docs/**/*.md")) if b"```console" in page.read_bytes()]


def run_console(text, folder):
    """Returns what the terminal would show, had each command been typed in turn."""
    commands = re.findall(r"^\$ (.*)$", text, re.M)
    # Showing the prompt must leave $? as the last command set it.
    script = 'prompt() { local code=$?; echo "\\$ $1"; return $code; }\n' + "".join(
        f'prompt "${{{number}}}"\n{command}\n' for number, command in enumerate(commands, 1)
    )
    path = [str(ROOT / "build"), str(Path(sys.executable).parent), os.environ["PATH"]]
    return subprocess.run(
        ["bash", "-c", script, "bash", *commands],
        cwd=folder,
        env={**os.environ, "PATH": os.pathsep.join(path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=120,
    ).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs_as_written(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    if re.search(r"^\$ .*\bexamples/", text, re.M):
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = list(BLOCK.finditer(text))
    assert any(block["language"] == "console" for block in blocks)
    for block in blocks:
        if block["language"] == "console":
            assert run_console(block["text"], tmp_path) == block["text"]
        elif block["file"]:
            target = tmp_path / block["file"]
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(block["text"], encoding="utf-8")
