"""Times `await evaluate_intervention_point` on one request and prints a line of JSON."""

import argparse
import asyncio
import json
import time
from pathlib import Path
from typing import Any

from agent_control_specification import AgentControl


async def measure(control: AgentControl, request: dict[str, Any], seconds: float) -> list[int]:
    point, snapshot = request["intervention_point"], request["snapshot"]
    mode = request.get("mode", "enforce")
    samples: list[int] = []
    now = time.perf_counter_ns
    deadline = now() + seconds * 1e9
    while (started := now()) < deadline or len(samples) < 5:
        await control.evaluate_intervention_point(point, snapshot, mode)
        samples.append(now() - started)
    return sorted(samples)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("request", type=Path, help="a file with a request's JSON")
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()

    control = AgentControl.from_path(arguments.manifest)
    request = json.loads(arguments.request.read_bytes())
    await measure(control, request, arguments.seconds / 5)
    samples = await measure(control, request, arguments.seconds)
    result = await control.evaluate_intervention_point(**request)
    figures = {
        "median_ns": samples[len(samples) // 2],
        "p99_ns": samples[len(samples) * 99 // 100],
        "decision": result.verdict.decision.value,
    }
    print(json.dumps(figures))


asyncio.run(main())
