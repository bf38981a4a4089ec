"""The daemon threads that blocking code runs on, and the queue for them.

Go aborts the process if it cannot start a thread, so these stay well below the system's limit.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import os
import queue
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from ._library import AgentControlError

_MOST_THREADS = 128
_MOST_LEVELS = 16
_IDLE_SECONDS = 5.0


class NoThreadError(AgentControlError):
    """Work never started, so it must not be reported as having failed or timed out."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"no thread was available: {cause}", "runtime_error:resource_limit_exceeded"
        )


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


_current: contextvars.ContextVar[Job | None] = contextvars.ContextVar("libacs_job", default=None)
_watches: contextvars.ContextVar[tuple[QueueWatch, ...]] = contextvars.ContextVar(
    "libacs_watches", default=()
)


class QueueWatch:
    """Tells a deadline that passed in a queue from one that the work missed.

    The difference matters most for an approval, which a host may allow on a timeout.
    """

    queued = False

    def cover_this_task(self) -> None:
        _watches.set((*_watches.get(), self))

    def refuse_if_queued(self) -> None:
        if self.queued:
            raise NoThreadError("the time ran out, and some of it was spent in a queue")


class Job:
    """Runs `work` in the caller's context as soon as a thread is free, and reports its outcome.

    Jobs that could hang for one reason share a `lane`. If the job has to queue, `hold` is
    called with True, and with False when it starts. Its `timeout` counts from that start.
    """

    def __init__(
        self,
        work: Callable[[], Any],
        report: Callable[[Outcome], object],
        lane: Hashable,
        timeout: float | None = None,
        hold: Callable[[bool], object] = lambda _: None,
    ) -> None:
        self.work, self.report, self.lane, self.timeout, self.hold = (
            work,
            report,
            lane,
            timeout,
            hold,
        )
        self.context = contextvars.copy_context()
        self.created = time.monotonic()
        self.started: float | None = None
        self.ended = self.queued = False
        self.callers: list[Job] = []
        if (caller := _current.get()) is not None:
            self.callers = [job for job in (*caller.callers, caller) if not job.ended]
        if len(self.callers) >= _MOST_LEVELS:
            raise NoThreadError(f"callbacks are nested {_MOST_LEVELS} deep")
        self._level = _pool.levels[len(self.callers)]
        self._level.add(self)

    def time_left(self) -> float | None:
        """Returns how long to wait before asking again. Raises if the job's queue is stuck."""
        return self._level.time_left(self)

    def withdraw(self) -> None:
        """Keeps the job from starting, if it has not yet."""
        self._level.withdraw(self)

    def run(self) -> Outcome:
        _current.set(self)
        try:
            if self.queued:
                self.hold(False)
            return Outcome(self.work())
        except BaseException as error:
            return Outcome(error=error)


class _Level:
    """Shares threads out among lanes.

    A lane gets another only while it has fewer than are left, so one that hangs leaves half to
    the rest. A job that another waits for is on the next level, so the two cannot deadlock.
    """

    def __init__(self, size: Callable[[], int], start: Callable[[_Level, Job], None]) -> None:
        self._size, self._start = size, start
        # The collector can finalize a waiting coroutine, which withdraws, on a thread that is here.
        self._lock = threading.RLock()
        self._running: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, OrderedDict[Job, None]] = {}
        # When a call last returned in time: in each lane that has threads, and in any.
        self._progress: dict[Hashable, float] = {}
        self._any_progress = 0.0

    def add(self, job: Job) -> None:
        with self._lock:
            if job.lane not in self._waiting and self._try_start(job):
                return
            if not self._running:
                raise NoThreadError("the system refused to start one")
            job.queued = True
            for watch in _watches.get():
                watch.queued = True
            job.hold(True)
            self._waiting.setdefault(job.lane, OrderedDict())[job] = None

    def withdraw(self, job: Job) -> None:
        with self._lock:
            if job in (jobs := self._waiting.get(job.lane, OrderedDict())):
                del jobs[job]
                if not jobs:
                    del self._waiting[job.lane]

    def time_left(self, job: Job) -> float | None:
        if job.timeout is None:
            return None
        with self._lock:
            if job.started is not None:
                return job.started + job.timeout - time.monotonic()
            moved = max(job.created, self._progress.get(job.lane, self._any_progress))
            if (left := moved + job.timeout - time.monotonic()) > 0:
                return left
            self.withdraw(job)
            ahead = self._running[job.lane] or self._running.total()
        raise NoThreadError(f"none of {ahead} earlier calls returned in {job.timeout:g} seconds")

    def finish(self, job: Job) -> None:
        with self._lock:
            job.ended = True
            if (left := self.time_left(job)) is None or left > 0:
                self._any_progress = self._progress[job.lane] = time.monotonic()
            self._running[job.lane] -= 1
            if not self._running[job.lane]:
                del self._running[job.lane], self._progress[job.lane]
            while self._start_next():
                pass

    def _start_next(self) -> bool:
        # Only a lane that has threads can be refused while another would not be.
        for lane in list(itertools.islice(self._waiting, len(self._running) + 1)):
            if (jobs := self._waiting.get(lane)) and self._try_start(job := next(iter(jobs))):
                self.withdraw(job)
                if lane in self._waiting:  # Lanes take turns.
                    self._waiting[lane] = self._waiting.pop(lane)
                return True
        return False

    def _try_start(self, job: Job) -> bool:
        if self._running[job.lane] >= self._size() - self._running.total():
            return False
        try:
            self._start(self, job)
        except RuntimeError:
            return False
        job.started = time.monotonic()
        self._running[job.lane] += 1
        self._progress.setdefault(job.lane, job.started)
        return True


class _Pool:
    """Reuses an idle thread, which ends after a while."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle: list[queue.SimpleQueue[tuple[_Level, Job]]] = []
        self._lock = threading.Lock()
        self.levels = [
            _Level(functools.partial(_size_of, depth), self._start) for depth in range(_MOST_LEVELS)
        ]

    def _start(self, level: _Level, job: Job) -> None:
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="libacs", daemon=True).start()
        inbox.put((level, job))

    def _work(self, inbox: queue.SimpleQueue[tuple[_Level, Job]]) -> None:
        while True:
            try:
                level, job = inbox.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            outcome = job.context.run(job.run)
            # Idle before reporting, so that the next job finds this thread.
            with self._lock:
                self._idle.append(inbox)
            level.finish(job)
            job.report(outcome)
            # The context refers to the job, and the cycle would keep the caller's data alive.
            del job.context, job.work, job.report, job.hold, job, outcome


@functools.cache
def _size_of(depth: int) -> int:
    """The first level gets at most a quarter of the system's limit, and each next one half that."""
    limits = [4 * _MOST_THREADS]
    with contextlib.suppress(ImportError, AttributeError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_NPROC)[0])
    for path in ("/sys/fs/cgroup/pids.max", "/sys/fs/cgroup/pids/pids.max"):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            limits.append(int(file.read()))
    return max(2, min(limit for limit in limits if limit > 0) // 4 >> depth)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
