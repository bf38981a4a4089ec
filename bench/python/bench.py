"""Times `await evaluate_intervention_point` on one request and prints a line of JSON."""

import argparse
import asyncio
import json
import time
from pathlib import Path

from agent_control_specification import AgentControl


async def measure(control: AgentControl, text: bytes, seconds: float, is_fresh: bool) -> list[int]:
    request = json.loads(text)
    point, snapshot = request["intervention_point"], request["snapshot"]
    mode = request.get("mode", "enforce")
    samples: list[int] = []
    now = time.perf_counter_ns
    deadline = now() + seconds * 1e9
    while (started := now()) < deadline or len(samples) < 5:
        await control.evaluate_intervention_point(point, snapshot, mode)
        samples.append(now() - started)
        if is_fresh:
            snapshot = json.loads(text)["snapshot"]
    return sorted(samples)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("request", type=Path, help="a file with a request's JSON")
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--fresh", action="store_true", help="build the snapshot anew each time")
    arguments = parser.parse_args()

    control = AgentControl.from_path(arguments.manifest)
    text = arguments.request.read_bytes()
    await measure(control, text, arguments.seconds / 5, arguments.fresh)
    samples = await measure(control, text, arguments.seconds, arguments.fresh)
    result = await control.evaluate_intervention_point(**json.loads(text))
    figures = {
        "median_ns": samples[len(samples) // 2],
        "p99_ns": samples[len(samples) * 99 // 100],
        "decision": result.verdict.decision.value,
    }
    print(json.dumps(figures))


asyncio.run(main())
