"""A synchronous front for hosts that act on results themselves."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from ._concurrency import finish, run_sync
from ._control import ENFORCE, AgentControl, Mode
from ._errors import AgentControlBlocked, AgentControlSuspended
from ._flow import Flow, result_for_host, tool_call
from ._generated import Decision, EnforcementMode, InterventionPoint
from ._results import InterventionPointResult, denial_for
from ._snapshots import SnapshotBuilder
from ._threads import NoThreadError
from ._types import JsonObject, JsonValue

DEFAULT_APPROVAL_TIMEOUT_SECONDS = 300.0
_OWN_ENFORCEMENT = AgentControl.enforce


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
        control, point = self.control, intervention_point
        request = point, self.builder.snapshot(point, **body), self._mode
        try:
            if isinstance(control, AgentControl):
                result = finish(
                    result_for_host(control, *request, blocking=True, skip_unbound=False)
                )
            else:
                result = run_sync(control.evaluate_intervention_point(*request))
            if self._mode is ENFORCE and result.verdict.decision == Decision.ESCALATE:
                return self._settle(InterventionPoint(point), result)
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
        try:
            decision, reason = Decision.ALLOW, escalation.verdict.reason
            if not self._approve(point, escalation):
                reason = "approval_timeout"
        except AgentControlSuspended:
            return escalation
        except TimeoutError:
            decision, reason = Decision.DENY, "runtime_error:approval_timeout"
        except AgentControlBlocked as block:
            if isinstance(block.__cause__, NoThreadError):
                raise block.__cause__ from None
            decision, reason = Decision.DENY, "approval_denied"
        except NoThreadError:
            raise
        except Exception:
            decision, reason = Decision.DENY, "approval_failed"
        verdict = replace(escalation.verdict, decision=decision, reason=reason)
        return replace(escalation, verdict=verdict)

    def _approve(self, point: InterventionPoint, escalation: InterventionPointResult) -> bool:
        """Returns False, or raises TimeoutError, when the session's own time runs out."""
        seconds, allows = (
            self._timeout or DEFAULT_APPROVAL_TIMEOUT_SECONDS,
            self._on_timeout == "allow",
        )
        if getattr(self.control.enforce, "__func__", None) is not _OWN_ENFORCEMENT:
            section = getattr(getattr(self.control, "runtime_client", None), "approval", None) or {}
            # The default gives way to the manifest's timeout, which `enforce` applies.
            wait = self._timeout if section.get("timeout_seconds") else seconds
            try:
                run_sync(self.control.enforce(point, escalation, self._mode), timeout=wait)
            except TimeoutError:
                if not allows:
                    raise
                return False
            return True
        limit = {
            "timeout_ms": math.ceil(min(seconds, 2**31) * 1000),
            "fallback": self._timeout is None,
            "allow": allows,
        }
        flow = Flow(self.control, point, blocking=True, approval_limit=limit)
        try:
            finish(flow.obey(escalation))
        except AgentControlBlocked:
            if flow.answer.get("approval") == "limit_reached":
                raise TimeoutError from None
            raise
        return flow.answer.get("approval") != "limit_reached"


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
