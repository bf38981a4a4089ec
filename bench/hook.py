"""Times whole `acs hook` processes under the preset, beside `acs --version`."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 300


def main(command: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, project = Path(folder, "home"), Path(folder, "project")
        project.mkdir()
        home.mkdir()

        def run(words: list[str], event: object = None) -> tuple[float, bytes]:
            text, environment = (
                json.dumps(event).encode(),
                {"HOME": str(home), "PATH": "/usr/bin:/bin"},
            )
            start = time.perf_counter()
            done = subprocess.run(
                words, input=text, cwd=project, env=environment, capture_output=True, check=True
            )
            return time.perf_counter() - start, done.stdout

        run([command, "init", "--preset", "coding-agent"])
        run([command, "hook", "install", "claude"])
        hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
        call = {
            "session_id": "bench",
            "cwd": str(project),
            "hook_event_name": "PreToolUse",
            "tool_name": "Bash",
            "tool_input": {"command": "npm test 2>&1 | tail -20 > test.log && git status"},
            "tool_use_id": "call",
        }
        output = {"stdout": "PASS src/cart.test.js (12 tests)\n" * 60, "stderr": ""}
        result = call | {"hook_event_name": "PostToolUse", "tool_response": output}
        hook = [command, "hook", "claude"]
        cases = {
            "`acs --version`": ([command, "--version"], None),
            "A shell call": (hook, call),
            "Its 2 KB result": (hook, result),
            "The call, through the installed command line": (
                ["sh", "-c", hooks["PreToolUse"][0]["hooks"][0]["command"]],
                call,
            ),
        }
        times: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(ROUNDS):
            for name, (words, event) in cases.items():
                seconds, printed = run(words, event)
                if event and printed:
                    sys.exit(f"{name} was not allowed: {printed!r}")
                times[name].append(seconds)
    print("| Process | Median | Times `acs --version` |\n|---|---|---|")
    medians = [statistics.median(seconds) for seconds in times.values()]
    for name, median in zip(times, medians, strict=True):
        print(f"| {name} | {median * 1000:.1f} ms | {median / medians[0]:.2f} |")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
