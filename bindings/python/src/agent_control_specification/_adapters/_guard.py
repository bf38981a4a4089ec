"""A wrapper's settings, and the way of one action through the policy, sync or async."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, cast, get_args

from .._control import AgentControl, Mode, Snapshot
from .._errors import AgentControlBlocked, AgentControlInterruption
from .._flow import Flow, merged
from .._generated import FLOWS, EnforcementMode, InterventionPoint
from .._guards import SNAPSHOT_KEYWORD, UnguardableError
from .._messages import stream_members
from .._protocols import ApprovalResolver
from .._results import refusal
from .._types import JsonObject

T = TypeVar("T")
OnBlockedTool = Literal["raise", "report"]


@dataclass(frozen=True)
class Guard:
    control: AgentControl
    snapshot: JsonObject
    mode: EnforcementMode
    resolver: ApprovalResolver | None
    reports_blocked_tools: bool
    streaming: Mapping[str, object] = field(default_factory=dict)
    pauses: bool = False
    origin: AgentControl | None = None
    """The control that the host gave, if `control` is that one in a run's session."""
    stops: list[AgentControlInterruption] | None = None
    """What has ended the run, if the guard is one run's. A framework may have swallowed it."""

    def with_snapshot(self, snapshot: Snapshot | None) -> Guard:
        return replace(self, snapshot=merged(self.snapshot, snapshot)) if snapshot else self

    def for_call(self, keywords: dict[str, Any]) -> Guard:
        """Takes the call's own snapshot out of its keywords."""
        return self.with_snapshot(keywords.pop(SNAPSHOT_KEYWORD, None))

    def flow(self, kind: str, **options: Any) -> Flow:
        return Flow(self.control, kind, self.snapshot, self.mode, self.resolver, **options)

    @property
    def stream_options(self) -> JsonObject:
        return {**self.control._stream_options, **stream_members(self.streaming)}

    def stop(self, cause: AgentControlInterruption) -> None:
        if self.stops is not None:
            self.stops.append(cause)

    def raise_if_stopped(self) -> None:
        if self.stops:
            raise self.stops[0]


def new_guard(
    control: AgentControl,
    snapshot: Snapshot | None,
    mode: Mode,
    resolver: ApprovalResolver | None,
    on_blocked_tool: OnBlockedTool = "raise",
) -> Guard:
    if on_blocked_tool not in get_args(OnBlockedTool):
        raise ValueError('on_blocked_tool must be "raise" or "report"')
    reports = on_blocked_tool == "report"
    return Guard(control, merged(snapshot), EnforcementMode(mode), resolver, reports)


def control_and_target(
    first: AgentControl | T, second: T | None, control: AgentControl | None
) -> tuple[AgentControl, Any]:
    """Reads both `guard(control, target)` and `guard(target, control=control)`."""
    if isinstance(first, AgentControl):
        if second is not None and control is None:
            return first, second
    elif second is None and isinstance(control, AgentControl):
        return control, first
    raise UnguardableError("pass (control, target), or (target, control=control)")


class Passage:
    """One action, judged by each guard that covers it.

    A blocking passage never suspends, so `finish` runs the same code for a sync caller,
    and the action stays in that caller's thread.
    """

    def __init__(
        self, guards: Sequence[Guard], kind: str, *, blocking: bool = False, **options: Any
    ) -> None:
        self._guards, self._blocking = guards, blocking
        self._flows = [self._open(guard, kind, blocking=blocking, **options) for guard in guards]
        self._before, self._after = (InterventionPoint(point) for point, _ in FLOWS[kind])
        self._stop: AgentControlInterruption | None = None

    @property
    def _enforces(self) -> bool:
        """If not, the action must get its values as they came."""
        return any(flow.enforcing for flow in self._flows)

    def _open(self, guard: Guard, kind: str, **options: Any) -> Flow:
        return guard.flow(kind, **options)

    async def _judge(self, point: InterventionPoint, subject: Any) -> Any:
        async with self._judging():
            for flow in self._flows if point is self._before else reversed(self._flows):
                subject = await flow.judge(subject)
        return subject

    @asynccontextmanager
    async def _judging(self) -> AsyncIterator[None]:
        try:
            for guard in self._guards:
                guard.raise_if_stopped()
            yield
        except AgentControlInterruption as stop:
            is_earlier = any(guard.stops for guard in self._guards)
            self._stop = None if is_earlier else stop
            if self._ends_run(stop):
                for guard in self._guards:
                    guard.stop(stop)
            # To a guard further out, that is how the action ended.
            await self.report_failure()
            raise

    def _ends_run(self, stop: AgentControlInterruption) -> bool:
        return True

    @asynccontextmanager
    async def acting(self) -> AsyncIterator[None]:
        """Surrounds the action, to report its failure."""
        try:
            yield
        except Exception:
            await self.report_failure()
            raise

    async def report_failure(self) -> None:
        for flow in self._flows:
            await flow.report_failure()


@contextmanager
def rebuilding(point: InterventionPoint) -> Iterator[None]:
    """Blocks if the framework's types do not accept a transformed value."""
    try:
        yield
    except Exception as error:
        raise misfit(point, f"rebuilding the value raised {type(error).__qualname__}") from None


@contextmanager
def raised_as(final: type) -> Iterator[None]:
    """Makes an interruption also a kind of exception that the framework lets pass."""
    try:
        yield
    except AgentControlInterruption as stop:
        if not isinstance(stop, final):
            stop.__class__ = _both(cast(type, type(stop)), final)
        raise


@functools.cache
def _both(ours: type, theirs: type) -> type:
    def reduce(stop: Any) -> tuple[Any, ...]:
        return ours.__new__, (ours, *stop.args), vars(stop)

    return type(
        ours.__name__, (ours, theirs), {"__module__": ours.__module__, "__reduce__": reduce}
    )


def fitting(
    point: InterventionPoint, judged: Any, editable: JsonObject, fixed: JsonObject
) -> JsonObject:
    """Blocks a transform of more than the framework can take back."""
    if not isinstance(judged, dict) or judged.keys() != fixed.keys() | editable.keys():
        raise misfit(point, "it must keep the object's members")
    if any(judged[name] is not value and judged[name] != value for name, value in fixed.items()):
        raise misfit(point, f"it can change only {' and '.join(editable)}")
    return judged


def misfit(point: InterventionPoint, cause: str) -> AgentControlBlocked:
    detail = f"the transform does not fit the framework: {cause}"
    return AgentControlBlocked(point, refusal("transform_invalid", detail))


def tool_error_text(block: AgentControlBlocked) -> str:
    """What the model is told. Diagnostics are for the host, so they are left out."""
    verdict = block.result.verdict
    reason = f": {verdict.reason}" if verdict.reason else ""
    message = f"\n{verdict.message}" if verdict.message else ""
    return f"Blocked by policy at {block.intervention_point.value}{reason}{message}"


def subclass_of(base: type, **members: Any) -> type:
    """Returns a subclass that goes by its base's name, which frameworks show and look up."""
    subclass = type(base.__name__, (base,), {"__module__": base.__module__, "__slots__": ()})
    for name, member in members.items():
        type.__setattr__(subclass, name, member)
    return subclass


def become(value: T, kind: type) -> T:
    """Changes an object's class, also where pydantic watches its attributes."""
    object.__setattr__(value, "__class__", kind)
    return value


def attribute_at(target: object, path: str) -> Any:
    """Follows a dotted path, or returns None."""
    return functools.reduce(lambda found, name: getattr(found, name, None), path.split("."), target)
