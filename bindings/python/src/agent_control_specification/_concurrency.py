"""Runs host code so that it cannot stall the event loop, starve a pool or hold up exit."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, TypeVar, cast

from ._threads import Job, Outcome, QueueWatch

_T = TypeVar("_T")
_SLOW_SECONDS = 0.001
_PLAIN = {dict, list, str, int, float, bool, type(None)}


def outcome_future() -> tuple[asyncio.Future[Outcome], Callable[[Outcome], None]]:
    """Returns a future of the running loop, and a function that settles it from any thread."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Outcome] = loop.create_future()

    def settle(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def report(outcome: Outcome) -> None:
        with contextlib.suppress(RuntimeError):  # The loop closed first.
            loop.call_soon_threadsafe(settle, outcome)

    return future, report


async def in_thread(work: Callable[[], _T]) -> _T:
    """Awaits blocking work, which sees the caller's context variables. May raise NoThreadError."""
    future, report = outcome_future()
    job = Job(work, report, _code_of(work))
    try:
        value: _T = (await future).unwrap()
        return value
    finally:
        job.withdraw()


async def call_host(
    callback: Callable[..., Any],
    *args: Any,
    timeout: float | None,
    lane: Hashable = None,
    hold: Callable[[bool], object] = lambda _: None,
) -> Outcome:
    """Calls a sync or async callback. A sync one is a `Job`, by default in its code's lane.

    It raises only NoThreadError, and the caller's own cancellation or Ctrl-C.
    """
    job = future = None
    if not inspect.iscoroutinefunction(callback):
        future, report = outcome_future()
        job = Job(lambda: callback(*args), report, lane or _code_of(callback), timeout, hold)
    watch = QueueWatch()
    task = asyncio.ensure_future(_attempt(callback, args, future, watch))
    try:
        # Unlike wait_for, this does not wait for a callback that ignores cancellation.
        while not (await asyncio.wait([task], timeout=timeout))[0]:
            if not job or (timeout := job.time_left() or 0) <= 0:
                watch.refuse_if_queued()
                return Outcome(timed_out=True)
        return Outcome(error=asyncio.CancelledError()) if task.cancelled() else task.result()
    finally:
        task.cancel()
        if job:
            job.withdraw()


async def _attempt(
    callback: Callable[..., Any],
    args: tuple[Any, ...],
    on_thread: Awaitable[Outcome] | None,
    watch: QueueWatch,
) -> Outcome:
    watch.cover_this_task()
    try:
        outcome = Outcome(callback(*args)) if on_thread is None else await on_thread
        return Outcome(await outcome.value) if inspect.isawaitable(outcome.value) else outcome
    except (KeyboardInterrupt, GeneratorExit, asyncio.CancelledError):
        raise
    except BaseException as error:
        return Outcome(error=error)


def _code_of(function: Callable[..., Any]) -> int:
    """Unlike the function, this is the same for a closure that is made for each call."""
    return id(getattr(function, "__code__", type(function)))


async def settled(value: Awaitable[_T] | _T) -> _T:
    """Awaits what a sync or async function returned."""
    if type(value) not in _PLAIN and inspect.isawaitable(value):
        return await value
    return cast(_T, value)


def may_be_cancelled(busy_since: float) -> bool:
    """Whether a cancellation or a deadline can have come during a decision, unnoticed."""
    loop = asyncio._get_running_loop()
    if loop is None or (task := asyncio.current_task(loop)) is None:
        return False
    return task.cancelling() > 0 or time.perf_counter() - busy_since > _SLOW_SECONDS


async def let_cancellation_land() -> None:
    # A timer's cancellation takes several turns to come down through wait_for or a task group.
    for _ in range(5):
        await asyncio.sleep(0)


def finish(work: Coroutine[Any, Any, _T]) -> _T:
    """Runs a coroutine that awaits only blocking flows. An event loop would cost more."""
    try:
        work.send(None)
    except StopIteration as done:
        value: _T = done.value
        return value
    work.close()
    raise RuntimeError("a sync call tried to wait for the event loop")


def run_sync(coro: Coroutine[Any, Any, _T], *, timeout: float | None = None) -> _T:
    """Blocks until a coroutine ends, also inside a running event loop.

    After `timeout` seconds it cancels the coroutine and raises TimeoutError. If it needs a thread
    and gets none, or was held up for want of one, it raises AgentControlError.
    """
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def run(main: Coroutine[Any, Any, _T]) -> _T:
        with runner:
            return runner.run(main)

    if timeout is None and asyncio._get_running_loop() is None:
        return run(coro)

    finished: concurrent.futures.Future[Outcome] = concurrent.futures.Future()
    abandoned: concurrent.futures.Future[None] = concurrent.futures.Future()

    watch = QueueWatch()

    async def until_abandoned() -> _T:
        watch.cover_this_task()
        task = asyncio.ensure_future(coro)
        asyncio.wrap_future(abandoned).add_done_callback(lambda _: task.cancel())
        return await task

    job = None
    try:
        job = Job(
            lambda: run(until_abandoned()), finished.set_result, getattr(coro, "cr_code", None)
        )
        if job.queued:
            watch.queued = True
        outcome = finished.result(timeout)
    except TimeoutError:
        watch.refuse_if_queued()
        raise
    finally:
        abandoned.cancel()
        if job:
            job.withdraw()
        if not job or job.started is None:
            coro.close()
    value: _T = outcome.unwrap()
    return value
