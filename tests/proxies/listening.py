"""Runs the built command until a test ends."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

ACS = os.environ["ACS_COMMAND"]
CHAT, BANK = Path(__file__).parent / "chat", Path(__file__).parent / "bank"


@contextlib.contextmanager
def listening(command, *arguments, **variables):
    """Yields the process, with its `url`, and `log()` for its standard error so far."""
    with tempfile.TemporaryDirectory() as home, (Path(home) / "log").open("w") as log:
        process = subprocess.Popen(
            [ACS, command, "--listen", "127.0.0.1:0", *map(str, arguments)],
            env={"HOME": home, **variables},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        with process:
            try:
                process.log = (Path(home) / "log").read_text
                line = process.stdout.readline()
                assert line.startswith("listening on http://127.0.0.1:"), process.log()
                process.url = line.split()[-1]
                yield process
            finally:
                process.terminate()
        assert process.returncode == 0, process.log()


def decisions(audit_log, *members):
    lines = map(json.loads, audit_log.read_text().splitlines())
    flat = (line | line.get("attributes", {}) for line in lines if line["event"] == "decision")
    return [tuple(line.get(member) for member in members) for line in flat]
