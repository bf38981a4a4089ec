"""Answers the steps of a paused evaluation: annotators, host policies and I/O."""

from __future__ import annotations

import asyncio
import contextlib
import os
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ._background import in_background
from ._concurrency import call_host
from ._json import decode, encode, explain
from ._runtime import Handle
from ._types import JsonObject

Callbacks = Mapping[str, Callable[..., Any]]
"""A step's `need` to the host function that serves it."""

PAUSED = b'{"need":'


async def answer_steps(handle: Handle, answer: bytes, callbacks: Callbacks) -> bytes:
    """Answers each step until the evaluation ends, and returns the last answer.

    May raise AgentControlError.
    """
    ahead: dict[str, asyncio.Task[JsonObject]] = {}
    try:
        while answer.startswith(PAUSED):
            step = decode(answer)
            try:
                answer = await _answer(handle, step, callbacks, ahead)
            except BaseException:
                handle.call(b"cancel", encode({"id": step["id"]}))
                raise
    finally:
        for task in ahead.values():
            task.cancel()
    return answer


async def _answer(
    handle: Handle,
    step: JsonObject,
    callbacks: Callbacks,
    ahead: dict[str, asyncio.Task[JsonObject]],
) -> bytes:
    if step["need"] == "io":
        return await in_background(handle.library, handle.id, b"answer", answer_with_env(step))
    callback, hold = callbacks[step["need"]], partial(_hold, handle, step["id"])
    for later in step.get("ahead", ()):
        ahead[later["name"]] = asyncio.create_task(_ask(callback, later, lambda _: None))
    if step.get("was_ahead"):
        # It has kept its own time.
        hold(True)
        outcome = await ahead.pop(step["name"])
        hold(False)
    else:
        outcome = await _ask(callback, step, hold)
    return handle.call(b"answer", encode({"id": step["id"], **outcome}))


def _hold(handle: Handle, step_id: int, held: bool) -> None:
    handle.call(b"hold", encode({"id": step_id, "held": held}))


def answer_with_env(step: JsonObject) -> bytes:
    """Returns the answer to an `io` step. A variable's bytes need not be UTF-8."""
    names = [name for name in step["env"] if name in os.environ]
    readable = {name: os.environ[name].encode(errors="replace") for name in names}
    return encode({"id": step["id"], "env": readable})


async def _ask(
    callback: Callable[..., Any], step: JsonObject, hold: Callable[[bool], None]
) -> JsonObject:
    members = ("name", "config", "input") if step["need"] == "annotator" else ("invocation",)
    lane = id(getattr(callback, "__self__", callback)), step.get("name")
    outcome = await call_host(
        callback, *map(step.get, members), timeout=step["timeout_ms"] / 1000, lane=lane, hold=hold
    )
    if outcome.timed_out or _reports_timeout(outcome.error):
        return {"failure": "timed_out"}
    if outcome.error is not None:
        return {"failure": "failed", "detail": _describe(outcome.error)}
    try:
        return {"output": encode(outcome.value).decode()}
    except Exception as error:
        return {"failure": "failed", "detail": f"its output is not JSON: {explain(error)}"}


def _reports_timeout(error: BaseException | None) -> bool:
    with contextlib.suppress(Exception):
        return "runtime_error:annotation_timeout" in str(error)
    return False


def _describe(error: BaseException) -> str:
    """Names an exception's type and place. Its text could quote the snapshot."""
    places = [
        f" at {frame.f_code.co_filename!r}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return f"it raised {type(error).__qualname__}{''.join(places[-1:])}"
