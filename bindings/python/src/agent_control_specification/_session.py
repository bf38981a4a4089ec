"""A synchronous front for hosts that act on results themselves."""

from __future__ import annotations

from collections.abc import Coroutine, Mapping
from dataclasses import replace
from typing import Any, Literal

from ._concurrency import run_sync
from ._control import ENFORCE, AgentControl, Mode
from ._errors import AgentControlBlocked, AgentControlSuspended
from ._flow import tool_call
from ._results import InterventionPointResult, denial_for
from ._snapshots import SnapshotBuilder
from ._threads import NoThreadError
from ._types import Decision, EnforcementMode, InterventionPoint, JsonObject, JsonValue

DEFAULT_APPROVAL_TIMEOUT_SECONDS = 300.0


class HostSession:
    """Evaluates with an envelope and settles escalations.

    Acting on each result is the caller's job: a deny raises nothing, a transform is not
    applied, and the builder's counters stay as they are.
    """

    def __init__(
        self,
        control: AgentControl,
        *,
        agent_id: str = "agent",
        session_id: str = "session-1",
        builder: SnapshotBuilder | None = None,
        mode: Mode = ENFORCE,
        approval_timeout_seconds: float | None = None,
        approval_on_timeout: Literal["deny", "allow"] = "deny",
    ) -> None:
        if approval_on_timeout not in ("deny", "allow"):
            raise ValueError('approval_on_timeout must be "deny" or "allow"')
        if approval_timeout_seconds is not None and not approval_timeout_seconds > 0:
            raise ValueError("approval_timeout_seconds must be positive")
        self.control = control
        self.builder = builder or SnapshotBuilder(agent_id, session_id)
        self._mode = EnforcementMode(mode)
        self._timeout, self._on_timeout = approval_timeout_seconds, approval_on_timeout

    def evaluate(
        self, intervention_point: InterventionPoint | str, **body: JsonValue
    ) -> InterventionPointResult:
        snapshot = self.builder.snapshot(intervention_point, **body)
        pending = self.control.evaluate_intervention_point(intervention_point, snapshot, self._mode)
        waits = not isinstance(self.control, AgentControl) or self.control._may_wait(
            intervention_point
        )
        try:
            result = run_sync(pending) if waits else _finish_without_loop(pending)
            if self._mode is ENFORCE and result.verdict.decision == Decision.ESCALATE:
                return self._settle(InterventionPoint(intervention_point), result)
        except NoThreadError as error:
            return denial_for(error)
        return result

    def agent_startup(self, agent: JsonValue = None) -> InterventionPointResult:
        return self.evaluate("agent_startup", agent={} if agent is None else agent)

    def agent_shutdown(self, summary: JsonValue = None) -> InterventionPointResult:
        return self.evaluate("agent_shutdown", summary={} if summary is None else summary)

    def input(self, body: JsonValue) -> InterventionPointResult:
        return self.evaluate("input", input={"body": body})

    def pre_model_call(self, request: JsonValue) -> InterventionPointResult:
        return self.evaluate("pre_model_call", **_request_parts(request), model_request=request)

    def post_model_call(self, response: JsonValue) -> InterventionPointResult:
        return self.evaluate("post_model_call", response=response, model_response=response)

    def pre_tool_call(
        self, *, tool_name: str, args: JsonValue, call_id: str | None = None
    ) -> InterventionPointResult:
        return self.evaluate("pre_tool_call", tool_call=_call(tool_name, args, call_id))

    def post_tool_call(
        self, *, tool_name: str, args: JsonValue, result: JsonValue, call_id: str | None = None
    ) -> InterventionPointResult:
        return self.evaluate(
            "post_tool_call",
            tool_call=_call(tool_name, args, call_id),
            tool_result={"value": result, "error": None, "duration_ms": None},
        )

    def output(self, content: JsonValue) -> InterventionPointResult:
        return self.evaluate("output", response={"content": content}, output=content)

    def _settle(
        self, point: InterventionPoint, escalation: InterventionPointResult
    ) -> InterventionPointResult:
        async def ask() -> tuple[Decision, str | None] | None:
            try:
                await self.control.enforce(point, escalation, self._mode)
            except AgentControlSuspended:
                return None
            except AgentControlBlocked as block:
                if isinstance(block.__cause__, NoThreadError):
                    raise block.__cause__ from None
                return Decision.DENY, "approval_denied"
            except Exception:
                return Decision.DENY, "approval_failed"
            return Decision.ALLOW, escalation.verdict.reason

        try:
            answer = run_sync(ask(), timeout=self._approval_timeout())
        except TimeoutError:
            answer = Decision.DENY, "runtime_error:approval_timeout"
            if self._on_timeout == "allow":
                answer = Decision.ALLOW, "approval_timeout"
        if answer is None:
            return escalation
        verdict = replace(escalation.verdict, decision=answer[0], reason=answer[1])
        return replace(escalation, verdict=verdict)

    def _approval_timeout(self) -> float | None:
        """The default gives way to a manifest's timeout, which `enforce` applies."""
        if self._timeout is not None:
            return self._timeout
        section = getattr(getattr(self.control, "runtime_client", None), "approval", None) or {}
        return None if section.get("timeout_seconds") else DEFAULT_APPROVAL_TIMEOUT_SECONDS


def _finish_without_loop(
    pending: Coroutine[Any, Any, InterventionPointResult],
) -> InterventionPointResult:
    """Runs an evaluation that never waits. An event loop would cost more than the decision."""
    try:
        pending.send(None)
    except StopIteration as finished:
        result: InterventionPointResult = finished.value
        return result
    pending.close()
    raise RuntimeError("an evaluation waited at a point that has nothing to wait for")


def _call(name: str, args: JsonValue, call_id: str | None) -> JsonObject:
    return {**tool_call(name, "call-1" if call_id is None else call_id), "args": args}


def _request_parts(request: JsonValue) -> JsonObject:
    parts: JsonObject = {"model": {}, "messages": [], "tools": []}
    if not isinstance(request, Mapping):
        return parts | {"messages": request}
    others = dict(request)
    for name in (*parts, "request_id"):
        if (part := others.pop(name, None)) is not None:
            parts[name] = part
    if others:
        messages = parts["messages"]
        parts["messages"] = [*(messages if isinstance(messages, list) else [messages]), others]
    return parts
