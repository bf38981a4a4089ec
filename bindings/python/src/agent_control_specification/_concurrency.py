"""Runs host code so that it cannot stall the event loop, starve a pool or hold up exit."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

_T = TypeVar("_T")
_IDLE_SECONDS = 5.0

# Each job gives back how to report its outcome.
_Job = Callable[[], Callable[[], object]]


class _Workers:
    """Daemon threads without a limit. An idle one is reused, and ends after a while."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle: list[queue.SimpleQueue[_Job]] = []
        self._lock = threading.Lock()

    def submit(self, job: _Job) -> None:
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="libacs", daemon=True).start()
        inbox.put(job)

    def _work(self, inbox: queue.SimpleQueue[_Job]) -> None:
        while True:
            try:
                report = inbox.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            # Idle before reporting, so that the caller's next job finds this thread.
            with self._lock:
                self._idle.append(inbox)
            report()
            del report


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.reset)


@dataclass
class Outcome:
    """How a call ended. It is a value because a future cannot carry every exception."""

    value: Any = None
    error: BaseException | None = None
    timed_out: bool = False

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def _start(work: Callable[[], Any], report: Callable[[Outcome], object]) -> None:
    context = contextvars.copy_context()

    def job() -> Callable[[], object]:
        try:
            outcome = Outcome(context.run(work))
        except BaseException as error:
            outcome = Outcome(error=error)
        return lambda: report(outcome)

    _workers.submit(job)


async def _outcome_in_thread(work: Callable[[], Any]) -> Outcome:
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Outcome] = loop.create_future()

    def settle(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def report(outcome: Outcome) -> None:
        with contextlib.suppress(RuntimeError):  # The loop closed first.
            loop.call_soon_threadsafe(settle, outcome)

    _start(work, report)
    return await future


async def in_thread(work: Callable[[], _T]) -> _T:
    """Awaits blocking work, which sees the caller's context variables."""
    value: _T = (await _outcome_in_thread(work)).unwrap()
    return value


async def call_host(callback: Callable[..., Any], *args: Any, timeout: float | None) -> Outcome:
    """Calls a sync or async callback. Only the caller's own cancellation or Ctrl-C raises."""
    task = asyncio.ensure_future(_attempt(callback, args))
    try:
        # Unlike wait_for, this does not wait for a callback that ignores cancellation.
        await asyncio.wait([task], timeout=timeout)
        if not task.done():
            return Outcome(timed_out=True)
        return Outcome(error=asyncio.CancelledError()) if task.cancelled() else task.result()
    finally:
        task.cancel()


async def _attempt(callback: Callable[..., Any], args: tuple[Any, ...]) -> Outcome:
    try:
        if inspect.iscoroutinefunction(callback):
            return Outcome(await callback(*args))
        outcome = await _outcome_in_thread(lambda: callback(*args))
        return Outcome(await outcome.value) if inspect.isawaitable(outcome.value) else outcome
    except (KeyboardInterrupt, GeneratorExit, asyncio.CancelledError):
        raise
    except BaseException as error:
        return Outcome(error=error)


async def settled(value: Awaitable[_T] | _T) -> _T:
    """Awaits what a sync or async function returned."""
    return await value if inspect.isawaitable(value) else value


def run_sync(coro: Coroutine[Any, Any, _T], *, timeout: float | None = None) -> _T:
    """Blocks until a coroutine ends, also inside a running event loop.

    After `timeout` seconds it cancels the coroutine and raises TimeoutError.
    """
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def run(main: Coroutine[Any, Any, _T]) -> _T:
        with runner:
            return runner.run(main)

    if timeout is None and asyncio._get_running_loop() is None:
        return run(coro)

    finished: concurrent.futures.Future[Outcome] = concurrent.futures.Future()
    abandoned: concurrent.futures.Future[None] = concurrent.futures.Future()

    async def until_abandoned() -> _T:
        task = asyncio.ensure_future(coro)
        asyncio.wrap_future(abandoned).add_done_callback(lambda _: task.cancel())
        return await task

    _start(lambda: run(until_abandoned()), finished.set_result)
    try:
        outcome = finished.result(timeout)
    finally:
        abandoned.cancel()
    value: _T = outcome.unwrap()
    return value
