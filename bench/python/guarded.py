"""Times an allowed `run_tool`, with both of its points, and prints a line of JSON."""

import asyncio
import json
import sys
import time
from pathlib import Path
from typing import Any

from agent_control_specification import AgentControl

SECONDS = 1.0


async def measure(control: AgentControl, snapshot: dict[str, Any]) -> dict[str, object]:
    call, now = snapshot.pop("tool_call"), time.perf_counter_ns
    for seconds in (SECONDS / 5, SECONDS):
        samples: list[int] = []
        deadline = now() + seconds * 1e9
        while (started := now()) < deadline or len(samples) < 5:
            done = await control.run_tool(
                call["name"], call["args"], len, tool_call_id=call["id"], snapshot=snapshot
            )
            samples.append(now() - started)
    samples.sort()
    return {
        "median_ns": samples[len(samples) // 2],
        "p99_ns": samples[len(samples) * 99 // 100],
        "decision": done.pre_tool_call_result.verdict.decision.value,
    }


manifest, request = sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes())
print(json.dumps(asyncio.run(measure(AgentControl.from_path(manifest), request["snapshot"]))))
