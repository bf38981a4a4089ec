"""The one loop over the enforcement machine's answers, as in docs/reference/host-operations.md."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from ._arguments import written_arguments
from ._client import DescribedClient, NativeRuntimeClient
from ._concurrency import call_host, let_cancellation_land, may_be_cancelled, run_sync, settled
from ._edits import apply_edits
from ._errors import AgentControlBlocked, AgentControlInterruption, AgentControlSuspended
from ._generated import Decision, EnforcementMode, InterventionPoint
from ._library import AgentControlError
from ._link import Link
from ._messages import written, written_flow, written_resolution, written_result, written_setting
from ._protocols import ApprovalResolver, Execute
from ._results import InterventionPointResult, denial_for, refusal
from ._threads import NoThreadError, Outcome
from ._types import JsonObject, JsonValue, Verdict

if TYPE_CHECKING:
    from ._control import AgentControl

_ENFORCE = EnforcementMode.ENFORCE
_NO_VALUE = object()
_UNASKED = Outcome()
_STEPS = (b"chunks", b"text")
# By name, so that the SDK imports no framework.
_PAUSES_A_FRAMEWORK = "langgraph.errors.GraphBubbleUp"

Pause = Callable[[InterventionPointResult], object]
"""Gives the framework's answer to an escalation, as a resolver would."""


class Flow(Link):
    """One guarded action. `options` are members of the protocol's `flow`; no `kind` resumes."""

    converter: Callable[[Any], Any] | None = None
    """Takes the place of `convert` for the values that are judged."""

    def __init__(
        self,
        control: AgentControl,
        kind: str,
        snapshot: Mapping[str, JsonValue] | None = None,
        mode: EnforcementMode | str = _ENFORCE,
        resolver: ApprovalResolver | None = None,
        *,
        tool: JsonObject | None = None,
        blocking: bool = False,
        pause: Pause | None = None,
        **options: JsonValue,
    ) -> None:
        super().__init__(
            control, kind, _ENFORCE if mode is _ENFORCE else EnforcementMode(mode), blocking
        )
        self.enforcing, self.tracker = self.mode is _ENFORCE, control._label_tracker
        self._resolver = control._resolver if resolver is None else resolver
        if not self.enforcing:
            options["mode"] = self.mode
        if self._resolver is not None:
            options["has_resolver"] = True
        if pause is not None:
            options["pause"] = True
        self._pause = pause
        self._start = written_flow(kind, control._flow_options | options, control._session)
        self.snapshot, self.tool = dict(snapshot or ()), tool
        self.other_arguments: Mapping[str, Any] = {}
        self.answer: Mapping[str, Any] = {}
        self.results: list[InterventionPointResult] = []
        self._state, self._yields = b"", not blocking
        self._wants_failure = False

    async def run(self, value: Any, act: Execute, **turn: Execute | None) -> Any:
        """Takes a value through every point that is left, and returns what the last one let out."""
        if not self.answer:
            value = await self.judge(value)
        while name := self.answer.get("next_work"):
            work = act if name == "act" else turn.get(name) or _same
            try:
                done = await settled(work(value))
            except Exception:
                await self.report_failure()
                raise
            value = await self.judge(done)
        return value

    async def report_failure(self) -> None:
        """Tells the session and the audit that the action raised, unless its end is known."""
        if self._wants_failure:
            self._wants_failure = False
            await self.step(b',"state":%b' % self._state, b"failed", b"", b"")

    @contextlib.asynccontextmanager
    async def acting(self) -> AsyncIterator[None]:
        """Surrounds an action that `run` cannot call, to report its failure."""
        try:
            yield
        except Exception:
            await self.report_failure()
            raise

    def judge(self, value: Any) -> Coroutine[Any, Any, Any]:
        """Returns the value to act on, after any transform, or raises an interruption."""
        return self.drive(b"value", written(b"value", value, self.converter), value)

    async def obey(self, result: InterventionPointResult) -> None:
        await self.drive(b"result", written_result(result), result=result)

    async def drive(
        self,
        event: bytes,
        content: bytes,
        value: Any = _NO_VALUE,
        result: InterventionPointResult | None = None,
    ) -> Any:
        """Tells the machine of an event, and does as it says until the value may go on."""
        state, approver, started, self.waited = self._state, _UNASKED, time.perf_counter(), False
        # The action goes on while its stream is read, and can still be given up.
        point, self._wants_failure = self.point, self._wants_failure and event in _STEPS
        others = (
            written_arguments(self.other_arguments) if self.other_arguments and not state else b""
        )
        has_setting = not state or self.point == "agent_shutdown"
        setting = written_setting(self.snapshot, self.tool) + others if has_setting else b""
        judged, given = content, value
        if event == b"value":
            content += self._beside(value)
        if self.tracker is not None and event != b"result":
            content += written(b"labels", self.tracker.labels)
        try:
            while True:
                place = b',"state":%b' % state if state else self._start
                answer, fresh, state = await self.step(place, event, content, setting)
                self.answer, result, setting = answer, fresh or result, b""
                self.point = answer.get("intervention_point", self.point)
                match answer["action"]:
                    case "proceed":
                        break
                    case "release":
                        self._take_labels(None)
                        self.point, self._state = point, state
                        return None
                    case "evaluate":
                        request = (
                            InterventionPoint(self.point),
                            answer["snapshot"],
                            EnforcementMode(answer["mode"]),
                        )
                        result = await self.wait(self.control.evaluate_intervention_point(*request))
                        event, content = b"result", written_result(result)
                    case "edit":
                        self._require_unchanged(value, judged, others)
                        value = apply_edits(value, answer["edits"])
                        judged = written(b"value", value, self.converter)
                        event, content = b"edited", judged + self._beside(value)
                    case "ask" if result is not None:
                        identity, shown = result.action_identity, written(b"", result.policy_input)
                        approver = await self._ask(answer, result)
                        changed = self._has_changed(value, judged, others)
                        changed |= written(b"", result.policy_input) != shown
                        event, content = (
                            b"resolution",
                            written_resolution(approver, identity, changed),
                        )
                    case _:
                        self._wants_failure = False
                        raise self._interruption(result, approver) from approver.error
            if "next_work" in answer and self._yields and may_be_cancelled(started):
                was_alone = not self.waited
                await self.wait(let_cancellation_land())
                if was_alone and self._has_changed(value, judged, others):
                    # Only that pause let another task at the value, so the host is not at fault.
                    self._yields = False
                    return await self.judge(given)
            if self.waited:
                self._require_unchanged(value, judged, others)
        except AgentControlError as error:
            cause = error if isinstance(error, NoThreadError) else None
            raise AgentControlBlocked(self.point, denial_for(error)) from cause
        self._pass(result, state)
        return value

    async def bound_points(self) -> Collection[str]:
        """Returns the points that the manifest binds, or all of them if that is not known."""
        client = self.control._client
        with contextlib.suppress(AgentControlError):
            if isinstance(client, NativeRuntimeClient):
                return list(client._runtime.description["points"])
            if isinstance(client, DescribedClient):
                return list((await self.wait(client._describe()))["points"])
        return list(InterventionPoint)

    def _beside(self, value: Any) -> bytes:
        """Returns the members that go with a value."""
        return b""

    def _take_labels(self, result: InterventionPointResult | None) -> InterventionPointResult:
        labels = self.answer.get("labels")
        if result is None:  # A resumed action and a part of a stream give only their labels.
            result = InterventionPointResult(Verdict(Decision.ALLOW, result_labels=labels or ()))
        if self.tracker is not None and labels:
            self.tracker.record(result)
        return result

    def _pass(self, result: InterventionPointResult | None, state: bytes) -> None:
        self.results.append(self._take_labels(result))
        self._yields, self._wants_failure = not self.blocking, "wants_failure" in self.answer
        # A framework can bring another value to the last point, so that state is kept.
        if "next_point" in self.answer:
            self.point, self._state = self.answer["next_point"], state

    def _has_changed(self, value: Any, judged: bytes, others: bytes) -> bool:
        # Other code can reach the value only while this flow waits.
        if not self.waited or not self.enforcing or value is _NO_VALUE or "skipped" in self.answer:
            return False
        if others and written_arguments(self.other_arguments) != others:
            return True
        return written(b"value", value, self.converter) != judged

    def _require_unchanged(self, value: Any, judged: bytes, others: bytes) -> None:
        if self._has_changed(value, judged, others):
            detail = "the value changed while it was being judged"
            raise AgentControlError(detail, "runtime_error:approval_action_mismatch")

    async def _ask(self, answer: Mapping[str, Any], escalation: InterventionPointResult) -> Outcome:
        if self._pause is not None and "pause" in answer:
            return Outcome(self._pause(escalation))
        name, timeout = answer.get("resolver"), answer.get("timeout_ms", 0) / 1000 or None
        resolver: Callable[..., Any] = self.control._resolvers[name] if name else self._resolver  # type: ignore[assignment]
        question = InterventionPoint(self.point), escalation
        self.waited = True
        if not self.blocking:
            outcome = await call_host(resolver, *question, timeout=timeout)
        else:
            # A resolver that stalls the borrowed event loop would stall its timer too.
            try:
                outcome = run_sync(call_host(resolver, *question, timeout=None), timeout=timeout)
            except TimeoutError:
                outcome = Outcome(timed_out=True)
        if outcome.error is not None and is_interruption(outcome.error):
            raise outcome.error
        return outcome

    def _interruption(
        self, result: InterventionPointResult | None, approver: Outcome
    ) -> AgentControlInterruption:
        if result is None or result.verdict.decision not in (Decision.DENY, Decision.ESCALATE):
            result = refusal("policy_output_invalid", "the runtime's result could not be obeyed")
        if self.answer["action"] == "suspend":
            handle = getattr(approver.value, "handle", None)
            return AgentControlSuspended(self.point, result, handle, self.answer["record"])
        return AgentControlBlocked(self.point, result)


async def result_for_host(
    control: AgentControl,
    point: Any,
    snapshot: Mapping[str, JsonValue],
    mode: EnforcementMode = EnforcementMode.ENFORCE,
    **options: Any,
) -> InterventionPointResult:
    """Judges a whole snapshot, with its labels, for a host that acts on the result itself."""
    if point not in list(InterventionPoint):
        denying = control.evaluate_intervention_point(point, snapshot, mode)
        return run_sync(denying) if options.get("blocking") else await denying
    flow = Flow(control, point, snapshot, mode, leave_to_host=["transform", "escalate"], **options)
    try:
        await flow.drive(b"value", b"")
    except AgentControlBlocked as block:
        return block.result
    return flow.results[0]


def is_interruption(error: BaseException) -> bool:
    """Whether an exception stops or pauses a run, and so is no failure."""
    kinds = (f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__)
    return isinstance(error, AgentControlInterruption) or _PAUSES_A_FRAMEWORK in kinds


def tool_call(name: str, call_id: str | None) -> JsonObject:
    """Returns a snapshot's `tool_call`, whose `args` a flow fills in."""
    if call_id is None:
        return {"name": name}
    if not isinstance(call_id, str):
        raise TypeError("tool_call_id must be a string")
    if not call_id:
        raise ValueError("tool_call_id must not be empty")
    return {"name": name, "id": call_id}


def merged(*snapshots: Mapping[str, JsonValue] | None) -> JsonObject:
    if not all(snapshot is None or isinstance(snapshot, Mapping) for snapshot in snapshots):
        raise TypeError("a snapshot must be a mapping")
    return {key: value for snapshot in snapshots for key, value in (snapshot or {}).items()}


def _same(value: Any) -> Any:
    return value
