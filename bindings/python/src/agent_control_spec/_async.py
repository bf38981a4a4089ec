"""Asks for verdicts on a bounded set of threads, so that an event loop never waits."""

from __future__ import annotations

import asyncio
import contextvars
import math
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from typing import Any, Self

from agent_hooks import Decision, InterceptionPoint, Verdict

from ._policy import ActivatedPolicy


class Scope(str, Enum):
    """Whether a point that the manifest does not bind denies, or allows."""

    STRICT = "strict"
    BOUND_POINTS_ONLY = "bound_points_only"


class Saturation(str, Enum):
    """Whether a call that finds every thread busy denies, or waits its turn."""

    REJECT = "reject"
    WAIT = "wait"


class AsyncAcsLoopMismatchError(RuntimeError):
    """An interceptor was used from a second event loop."""


class AsyncAcsInterceptor:
    """An agent-hooks interceptor for one event loop."""

    def __init__(
        self,
        policy: ActivatedPolicy,
        name: str = "acs",
        *,
        scope: Scope | str = Scope.STRICT,
        max_concurrency: int = 8,
        on_saturation: Saturation | str = Saturation.REJECT,
        max_pending: int = 64,
        admission_timeout: float = 5.0,
    ) -> None:
        for option, count in ("max_concurrency", max_concurrency), ("max_pending", max_pending):
            if type(count) is not int or count < 1:
                raise ValueError(f"{option} must be a whole number above 0")
        if type(admission_timeout) not in (int, float) or not 0 < admission_timeout < math.inf:
            raise ValueError("admission_timeout must be a number of seconds above 0")
        self._policy, self._name, self._bound = policy, name, policy.intervention_points
        self._skips_unbound = Scope(scope) is Scope.BOUND_POINTS_ONLY
        self._max_pending = max_pending if Saturation(on_saturation) is Saturation.WAIT else 0
        self._max_concurrency, self._admission_timeout = max_concurrency, admission_timeout
        self._threads = ThreadPoolExecutor(max_concurrency, "acs")
        self._loop: asyncio.AbstractEventLoop | None = None
        # A turn's result is None if it was given a slot, and else the cause of its deny.
        self._turns: deque[asyncio.Future[str | None]] = deque()
        self._in_flight, self._closed, self._idle = 0, False, asyncio.Event()

    @property
    def name(self) -> str:
        return self._name

    @property
    def in_flight(self) -> int:
        """Counts a cancelled call too, until its thread is done."""
        return self._in_flight

    @property
    def waiting(self) -> int:
        return len(self._turns)

    @property
    def closed(self) -> bool:
        return self._closed

    async def intercept(self, context: Mapping[str, Any]) -> Verdict:
        loop = self._own_loop()
        point = InterceptionPoint(context["interception_point"]).value
        if self._skips_unbound and point not in self._bound and not self._closed:
            return Verdict(decision=Decision.ALLOW, reason="acs_point_unbound")
        if cause := await self._take_slot(loop):
            return Verdict.deny(reason=f"runtime_error:acs_async_{cause}")
        run = contextvars.copy_context().run
        try:
            work = loop.run_in_executor(self._threads, run, self._policy.evaluate, point, context)
        except BaseException:
            self._free_slot()
            raise
        work.add_done_callback(self._free_slot)
        return await asyncio.shield(work)

    def _own_loop(self) -> asyncio.AbstractEventLoop:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise AsyncAcsLoopMismatchError("this interceptor belongs to another event loop")
        return self._loop

    async def _take_slot(self, loop: asyncio.AbstractEventLoop) -> str | None:
        """Returns the cause of a deny if it gets none."""
        if self._closed:
            return "closed"
        if self._in_flight < self._max_concurrency:
            self._in_flight += 1
            return None
        if len(self._turns) >= self._max_pending:
            return "capacity_exceeded"
        turn: asyncio.Future[str | None] = loop.create_future()
        self._turns.append(turn)
        timer = loop.call_later(self._admission_timeout, self._end_turn, turn, "admission_timeout")
        try:
            cause = await asyncio.shield(turn)
        except BaseException:
            self._end_turn(turn, "cancelled")
            if turn.result() is None:
                self._free_slot()
            raise
        finally:
            timer.cancel()
        if cause is None and self._closed:
            self._free_slot()
            return "closed"
        return cause

    def _end_turn(self, turn: asyncio.Future[str | None], cause: str | None) -> None:
        if not turn.done():
            self._turns.remove(turn)
            turn.set_result(cause)

    def _free_slot(self, _: object = None) -> None:
        if self._turns:
            self._end_turn(self._turns[0], None)
            return
        self._in_flight -= 1
        if self._closed and not self._in_flight:
            self._idle.set()

    async def aclose(self) -> None:
        """Denies the calls that wait and all later ones, and waits for those in flight."""
        if self._loop is not None and self._loop.is_closed():
            await asyncio.to_thread(self.close)
            return
        self._own_loop()
        self._closed = True
        while self._turns:
            self._end_turn(self._turns[0], "closed")
        self._threads.shutdown(wait=False)
        if self._in_flight:
            await self._idle.wait()

    def close(self) -> None:
        """Is `aclose` for an interceptor whose event loop has closed, or that was never used."""
        if self._loop is not None and not self._loop.is_closed():
            raise AsyncAcsLoopMismatchError("its event loop is open, so await aclose() there")
        self._closed = True
        self._threads.shutdown()
        self._turns.clear()
        self._in_flight = 0

    async def __aenter__(self) -> Self:
        self._own_loop()
        if self._closed:
            raise RuntimeError("this interceptor is closed")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
