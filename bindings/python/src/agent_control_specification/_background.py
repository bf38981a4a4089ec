"""Awaits operations that run inside the library. One thread waits for all of them."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable

from ._concurrency import outcome_future
from ._library import NO_RUNTIME, AgentControlError, Library, read_answer
from ._threads import NoThreadError, Outcome


class _Collector:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # Another copy of this package may share the library.
        self._queue = os.urandom(8).hex().encode()
        self._tickets = itertools.count()
        self._waiting: dict[int, Callable[[Outcome], None]] = {}
        self._lock = threading.Lock()
        self._is_running = False

    async def call(
        self, library: Library, runtime: int, operation: bytes, arguments: bytes
    ) -> bytes:
        if library.inherited:
            raise AgentControlError("the evaluation was in flight when the process forked")
        future, report = outcome_future()
        ticket = next(self._tickets)
        try:
            with self._lock:
                self._start(library)
                self._waiting[ticket] = report
            request = b'{"queue":"%b","ticket":%d,"operation":"%b","arguments":%b}'
            request %= (self._queue, ticket, operation, arguments)
            read_answer(library.call(runtime, b"submit", request))
            answer: bytes = (await future).unwrap()
            return answer
        finally:
            self._waiting.pop(ticket, None)

    def _start(self, library: Library) -> None:
        if not self._is_running:
            try:
                threading.Thread(
                    target=self._run, args=(library,), name="libacs", daemon=True
                ).start()
            except RuntimeError:
                raise NoThreadError("the system refused to start one") from None
            self._is_running = True

    def _run(self, library: Library) -> None:
        while self._deliver(library.call(NO_RUNTIME, b"collect", b'{"queue":"%b"}' % self._queue)):
            pass
        # An answer was lost, and nothing says whose.
        with self._lock:
            self._is_running = False
            for report in list(self._waiting.values()):
                report(
                    Outcome(error=AgentControlError("the library could not hand over an answer"))
                )

    def _deliver(self, collected: bytes) -> bool:
        if not collected.startswith(b'{"ticket":'):
            return False
        ticket, _, answer = collected[len(b'{"ticket":') : -1].partition(b',"answer":')
        if report := self._waiting.pop(int(ticket), None):
            report(Outcome(answer))
        return True


_collector = _Collector()
in_background = _collector.call
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_collector.reset)
