"""Checks that memory, threads and file descriptors stay flat under long use. Needs Linux."""

import argparse
import asyncio
import contextlib
import gc
import itertools
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from agent_control_specification import AgentControl, stream_model

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO = EXAMPLES / "demo/manifest.yaml"
PROMPT = {"messages": [{"role": "user", "content": "Hello"}]}
CHUNK = b'data: {"choices":[{"index":0,"delta":{"content":"%s"}}]}\n\n' % (b"a few words " * 10)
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


async def model(_request: object) -> AsyncIterator[bytes]:
    for _ in range(4):
        yield CHUNK
    yield b"data: [DONE]\n\n"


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


async def main(folder: Path) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=1_000_000)
    parser.add_argument("--runtimes", type=int, default=10_000)
    parser.add_argument("--abandoned", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=50_000)
    parser.add_argument("--streams", type=int, default=20_000)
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

    log, turns = folder / "audit.jsonl", itertools.count()
    # Sessions expire within the run, so a store that kept them would grow.
    in_memory, on_disk = (
        AgentControl.from_path(
            EXAMPLES / "support-agent/manifest.yaml",
            session_store=store,
            session_ttl_seconds=1,
            audit_log=log,
        )
        for store in ("memory", folder / "sessions")
    )
    streaming = AgentControl.from_path(
        EXAMPLES / "python-streaming/manifest.yaml", stream_release="incremental"
    )

    async def converse() -> None:
        turn = next(turns)
        chat = (in_memory if turn % 4 else on_disk).with_session(f"chat-{turn}")
        await chat.run_tool("fetch_page", snapshot, lambda _: "page")
        if turn % 100 == 0:
            log.unlink()  # This is a rotation, which also keeps the file small.

    async def stream() -> None:
        stops_early = next(turns) % 2
        async with contextlib.aclosing(await stream_model(streaming, PROMPT, model)) as pieces:
            async for _ in pieces:
                if stops_early:
                    break

    async def reload() -> None:
        in_memory.reload()
        await converse()

    outcomes = [
        await stays_flat("evaluations", sizes.evaluations, evaluate),
        await stays_flat("runtimes", sizes.runtimes, load),
        await stays_flat("abandoned evaluations", sizes.abandoned, abandon),
        await stays_flat("audited sessions", sizes.sessions, converse),
        await stays_flat("incremental streams", sizes.streams, stream),
        await stays_flat("reloads", sizes.runtimes, reload),
    ]
    return all(outcomes)


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(0 if asyncio.run(main(Path(scratch))) else 1)
