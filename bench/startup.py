"""Prints the time from import to first decision, the memory then, and the installed size."""

import asyncio
import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

name, manifest, request_file = sys.argv[1:]
request = json.loads(Path(request_file).read_bytes())
arguments = request["intervention_point"], request["snapshot"]

started = time.perf_counter()
package = importlib.import_module(name)
if name == "agent_control_spec":
    decide = package.ActivatedPolicy(manifest).evaluate
else:
    control, loop = package.AgentControl.from_path(manifest), asyncio.new_event_loop()

    def decide(*request: object) -> object:
        return loop.run_until_complete(control.evaluate_intervention_point(*request))


def resident_megabytes() -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) * 1024 / 1e6


decide(*arguments)
figures = {
    "first_decision_ms": (time.perf_counter() - started) * 1e3,
    "first_mb": resident_megabytes(),
}
while time.perf_counter() < started + 1.5:
    decide(*arguments)
files = [file for file in Path(package.__path__[0]).rglob("*") if file.is_file()]
figures |= {"busy_mb": resident_megabytes(), "size_mb": sum(f.stat().st_size for f in files) / 1e6}
print(json.dumps(figures))
