"""Times one request through one of Microsoft's APIs, with whichever package provides it."""

import asyncio
import json
import sys
import time
from pathlib import Path

SECONDS = 1.0


async def main(version: str, manifest: str, request_file: str, *flags: str) -> None:
    text = await asyncio.to_thread(Path(request_file).read_bytes)
    request = json.loads(text)
    point, snapshot = request["intervention_point"], request["snapshot"]
    if version == "0.4":
        from agent_control_spec import ActivatedPolicy

        policy = ActivatedPolicy(manifest)
    else:
        from agent_control_specification import AgentControl

        control = AgentControl.from_path(manifest)

    now = time.perf_counter_ns
    for seconds in (SECONDS / 5, SECONDS):
        samples: list[int] = []
        deadline = now() + seconds * 1e9
        while (started := now()) < deadline or len(samples) < 5:
            if version == "0.4":
                verdict = policy.evaluate(point, snapshot)
            else:
                verdict = (await control.evaluate_intervention_point(point, snapshot)).verdict
            samples.append(now() - started)
            if flags == ("--fresh",):
                snapshot = json.loads(text)["snapshot"]
    samples.sort()
    failed = (verdict.reason or "").startswith("runtime_error:")
    figures = {
        "median_ns": samples[len(samples) // 2],
        "p99_ns": samples[len(samples) * 99 // 100],
        "decision": verdict.reason if failed else verdict.decision.value,
    }
    print(json.dumps(figures))


asyncio.run(main(*sys.argv[1:]))
