"""The one loop over the enforcement machine's answers. docs/host-operations.md has its protocol."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ._arguments import written_arguments
from ._client import DescribedClient, NativeRuntimeClient
from ._concurrency import call_host, in_thread, notice_cancellation, run_sync, settled
from ._edits import apply_edits
from ._errors import AgentControlBlocked, AgentControlInterruption, AgentControlSuspended
from ._generated import FLOWS, Decision, EnforcementMode, InterventionPoint
from ._library import AgentControlError
from ._messages import FAILURE, Step, failure, read_step, resolution_of, written, written_result
from ._protocols import ApprovalResolver, Execute
from ._results import InterventionPointResult, denial_for, refusal
from ._telemetry import forward
from ._threads import NoThreadError, Outcome
from ._types import JsonObject, JsonValue, Verdict

if TYPE_CHECKING:
    from ._control import AgentControl

_T = TypeVar("_T")
_NO_VALUE = object()
_CHANGED = "the value changed while it was being judged"


class Flow:
    """One guarded action.

    A blocking flow never suspends, so `finish` runs it for a sync caller. `options` are
    members of the protocol's `flow`, and `kind` is None to resume.
    """

    def __init__(
        self,
        control: AgentControl,
        kind: str | None,
        snapshot: Mapping[str, JsonValue] | None = None,
        mode: EnforcementMode | str = EnforcementMode.ENFORCE,
        resolver: ApprovalResolver | None = None,
        *,
        tool: JsonObject | None = None,
        blocking: bool = False,
        **options: JsonValue,
    ) -> None:
        self.control, self.blocking, self.tracker = control, blocking, control._label_tracker
        self._kind, self._mode = kind or "", EnforcementMode(mode)
        self._resolver = control._resolver if resolver is None else resolver
        self.enforcing = self._mode is EnforcementMode.ENFORCE
        self._options = {**control._flow_options, "kind": kind, **options}
        if not self.enforcing:
            self._options["mode"] = self._mode
        if self._resolver is not None:
            self._options["has_resolver"] = True
        self.setting: JsonObject = {"snapshot": dict(snapshot)} if snapshot else {}
        if tool is not None:
            self.setting["tool"] = tool
        self.other_arguments: Mapping[str, Any] = {}
        self.point = FLOWS[kind][0][0] if kind in FLOWS else kind or "input"
        self.answer: JsonObject = {}
        self.results: list[InterventionPointResult] = []
        self._state = b""
        self._lost: AgentControlError | None = None
        self._waited = False

    async def run(self, value: Any, act: Execute, **turn: Execute | None) -> Any:
        """Takes a value through every point, and returns what the last one let out."""
        return await self.go_on(await self.judge(value), act, **turn)

    async def go_on(self, value: Any, act: Execute, **turn: Execute | None) -> Any:
        """Does each piece of work that the machine asks for, and has its outcome judged."""
        while name := self.answer.get("next_work"):
            work = act if name == "act" else turn.get(name) or _same
            value = await self.judge(await settled(work(value)))
        return value

    def judge(self, value: Any) -> Coroutine[Any, Any, Any]:
        """Returns the value to act on, after any transform, or raises an interruption."""
        return self.drive("value", written(value=value), value)

    async def obey(self, result: InterventionPointResult) -> None:
        await self.drive("result", written_result(result), result=result)

    async def drive(
        self,
        event: str,
        content: bytes,
        value: Any = _NO_VALUE,
        result: InterventionPointResult | None = None,
    ) -> Any:
        """Tells the machine of an event, and does as it says until the value may go on."""
        state, outcome, started = self._state, Outcome(), time.perf_counter()
        others = b"" if state else written_arguments(self.other_arguments)
        judged, self._waited = content, False

        def has_changed() -> bool:
            # Other code can reach the value only while this flow waits.
            return (self._waited and self.enforcing and value is not _NO_VALUE) and (
                written(value=value) != judged
                or bool(others and written_arguments(self.other_arguments) != others)
            )

        if self.tracker is not None and event != "result":
            content += written(labels=self.tracker.labels)
        try:
            while True:
                answer, fresh, state = await self._step(state, event, content, others)
                self.answer, result = answer, fresh or result
                self.point = answer.get("intervention_point", self.point)
                action = answer["action"]
                if action == "proceed":
                    break
                if action == "evaluate":
                    request = InterventionPoint(self.point), answer["snapshot"], answer["mode"]
                    result = await self.wait(self.control.evaluate_intervention_point(*request))
                    event, content = "result", written_result(result)
                elif action == "edit":
                    if has_changed():
                        raise AgentControlError(_CHANGED, "runtime_error:approval_action_mismatch")
                    value = apply_edits(value, answer["edits"])
                    event = "edited"
                    content = judged = written(value=value)
                elif action == "ask" and result is not None:
                    identity, shown = result.action_identity, written(input=result.policy_input)
                    outcome = await self._ask(answer, result)
                    changed = has_changed() or written(input=result.policy_input) != shown
                    event = "resolution"
                    content = written(resolution=resolution_of(outcome, identity), changed=changed)
                else:
                    raise self._interruption(result, outcome) from outcome.error
            if "next_work" in answer and not self.blocking:
                self._waited |= await notice_cancellation(time.perf_counter() - started)
            if has_changed():
                raise AgentControlError(_CHANGED, "runtime_error:approval_action_mismatch")
        except AgentControlError as error:
            cause = error if isinstance(error, NoThreadError) else None
            raise AgentControlBlocked(self.point, denial_for(error)) from cause
        self._pass(result, state)
        return value

    async def wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        self._waited = True
        return run_sync(work) if self.blocking else await work

    async def bound_points(self) -> Collection[str]:
        """Returns the points that the manifest binds, or all of them if that is not known."""
        client = self.control._client
        with contextlib.suppress(AgentControlError):
            if isinstance(client, NativeRuntimeClient):
                return list(client._runtime.description["points"])
            if isinstance(client, DescribedClient):
                return list((await self.wait(client._describe()))["points"])
        return list(InterventionPoint)

    def _pass(self, result: InterventionPointResult | None, state: bytes) -> None:
        labels = self.answer.get("labels")
        if result is None:  # The policy's answer to a resumed action gives only its labels.
            result = InterventionPointResult(Verdict(Decision.ALLOW, result_labels=labels or ()))
        if self.tracker is not None and labels:
            self.tracker.record(result)
        self.results.append(result)
        # A framework can bring another value to the last point, so that state is kept.
        if "next_point" in self.answer:
            self.point, self._state = self.answer["next_point"], state

    async def _step(self, state: bytes, event: str, content: bytes, others: bytes) -> Step:
        control = self.control
        head = b'{"event":"%b"%b' % (event.encode(), control._step_members())
        if state:
            head, setting = b'%b,"state":%b' % (head, state), b""
        else:
            head, setting = head + written(flow=self._options), written(**self.setting) + others
        # With two failures in a request, it would have a repeated key.
        rest = setting if setting.startswith(FAILURE) else setting + content
        for is_last_try in (False, True):
            if self._lost is not None:
                break
            request = b"%b%b}" % (head, rest)
            try:
                if event == "stream" and not self.blocking:
                    text = await self._send_from_thread(request)
                else:
                    text = control._call(b"flow", request, self.point)
                if not isinstance(text, bytes):
                    text = await self.wait(text)
            except AgentControlError as error:
                self._lost = error
                break
            try:
                step = read_step(text, request)
            except AgentControlError as error:
                # The machine says what follows from content that it could not take.
                rest, self._lost = failure(error), error if is_last_try else None
                continue
            if control._sink is not None:
                forward(control._sink, step[0].get("events", ()))
            return step
        return await self._step_without_machine()

    async def _send_from_thread(self, request: bytes) -> bytes | Coroutine[Any, Any, bytes]:
        """A stream can be far larger than a snapshot, and must not stall the event loop."""
        return await self.wait(in_thread(lambda: self.control._call(b"flow", request, self.point)))

    async def _step_without_machine(self) -> Step:
        """Blocks, unless the flow only observes. Then an outage must not stop the host."""
        assert self._lost is not None
        denial = denial_for(self._lost)
        await self.control._report(self.point, self._mode, denial)
        answer = {"action": "block" if self.enforcing else "proceed"}
        for point, work in FLOWS.get(self._kind, ())[len(self.results) + 1 :][:1]:
            answer |= {"next_point": point, "next_work": work}
        return answer, denial, b""

    async def _ask(self, answer: JsonObject, escalation: InterventionPointResult) -> Outcome:
        name, timeout = answer.get("resolver"), answer.get("timeout_ms", 0) / 1000 or None
        resolver: Callable[..., Any] = self.control._resolvers[name] if name else self._resolver  # type: ignore[assignment]
        question = InterventionPoint(self.point), escalation
        self._waited = True
        if not self.blocking:
            outcome = await call_host(resolver, *question, timeout=timeout)
        else:
            # A resolver that stalls the borrowed event loop would stall its timer too.
            try:
                outcome = run_sync(call_host(resolver, *question, timeout=None), timeout=timeout)
            except TimeoutError:
                outcome = Outcome(timed_out=True)
        if isinstance(outcome.error, AgentControlInterruption):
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
    flow = Flow(control, point, snapshot, mode, leave_to_host=["transform", "escalate"], **options)
    if point not in list(InterventionPoint):
        return await flow.wait(control.evaluate_intervention_point(point, snapshot, mode))
    try:
        await flow.drive("value", b"")
    except AgentControlBlocked as block:
        return block.result
    return flow.results[0]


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
