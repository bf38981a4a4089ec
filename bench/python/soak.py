"""Checks that memory, threads and file descriptors stay flat under long use. Needs Linux."""

import argparse
import asyncio
import gc
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from agent_control_specification import AgentControl

DEMO = Path(__file__).parents[2] / "examples/demo/manifest.yaml"
ANNOTATED = """
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: test, verdict: {decision: allow}}}
annotators: {slow: {type: classifier}}
intervention_points:
  input: {policy_target: $, policy: {id: p}, annotations: {slow: {from: $}}}
"""
# Two garbage collectors and Go's thread pool move the figures this much without a leak.
ALLOWED_GROWTH = {"resident_kib": 64 * 1024, "threads": 4 + (os.cpu_count() or 1), "descriptors": 0}


class Silent:
    async def dispatch(self, *_: object) -> None:
        await asyncio.Event().wait()


def usage() -> dict[str, int]:
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident_kib": pages * os.sysconf("SC_PAGE_SIZE") // 1024,
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


async def stays_flat(name: str, count: int, step: Callable[[], Awaitable[None]]) -> bool:
    for _ in range(count // 4):
        await step()
    before = usage()
    for _ in range(count - count // 4):
        await step()
    growth = {key: value - before[key] for key, value in usage().items()}
    flat = all(growth[key] <= limit for key, limit in ALLOWED_GROWTH.items())
    print(f"{'flat' if flat else 'GREW'}: {count} {name}, growth {growth}")
    return flat


async def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=1_000_000)
    parser.add_argument("--runtimes", type=int, default=10_000)
    parser.add_argument("--abandoned", type=int, default=100_000)
    parser.add_argument("--snapshot-bytes", type=int, default=2000)
    sizes = parser.parse_args()
    snapshot = {"tool_call": {"name": "refund", "args": {"note": "x" * sizes.snapshot_bytes}}}
    demo, annotated = AgentControl.from_path(DEMO), AgentControl.from_native(ANNOTATED, Silent())

    async def evaluate(control: AgentControl = demo) -> None:
        result = await control.evaluate_intervention_point("pre_tool_call", snapshot)
        assert result.policy_input["tool"]["name"] == "refund"

    async def load() -> None:
        await evaluate(AgentControl.from_path(DEMO))

    async def abandon() -> None:
        task = asyncio.create_task(annotated.evaluate_intervention_point("input", snapshot))
        await asyncio.sleep(0)
        assert task.cancel()
        await asyncio.wait([task])

    outcomes = [
        await stays_flat("evaluations", sizes.evaluations, evaluate),
        await stays_flat("runtimes", sizes.runtimes, load),
        await stays_flat("abandoned evaluations", sizes.abandoned, abandon),
    ]
    return all(outcomes)


sys.exit(0 if asyncio.run(main()) else 1)
