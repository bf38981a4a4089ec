"""An interceptor for hosts that are built on `agent-hooks-sdk`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._control import AgentControl, Snapshot
from .._flow import merged, result_for_host
from .._generated import Decision
from .._results import InterventionPointResult, refusal
from .._types import JsonObject, Verdict

# Where each point's context repeats its `target`.
_TARGET_COPIES = {
    "input": "input",
    "pre_model_call": "messages",
    "post_model_call": "response",
    "pre_tool_call": "tool_call.args",
    "post_tool_call": "tool_result.value",
    "output": "output",
}


class AcsInterceptor:
    """Judges each context as a snapshot. The host enforces the verdict and asks for approvals."""

    def __init__(self, control: AgentControl, *, snapshot: Snapshot | None = None) -> None:
        if not isinstance(control, AgentControl):
            raise TypeError("pass an AgentControl, such as AgentControl.from_path(manifest)")
        self._control, self._snapshot = control, merged(snapshot)

    async def intercept(self, context: Mapping[str, Any], /) -> JsonObject:
        control, point = self._control, context.get("interception_point", "")
        result = await result_for_host(control, point, merged(self._snapshot, context))
        path = None
        if result.verdict.decision == Decision.TRANSFORM:
            path = _path_in_target(point, result)
            if path is None:
                result = refusal("transform_invalid", "it is outside the context's target")
        # The host does not say whether an approval followed, so assume that it did.
        if control._label_tracker is not None and result.verdict.decision == Decision.ESCALATE:
            control._label_tracker.record(result)
        return _translated(result.verdict, path)


def _path_in_target(point: str, result: InterventionPointResult) -> str | None:
    """Rewrites a path from the policy's target as one from the context's, if it lies there."""
    if result.verdict.transform is None or result.policy_input is None:
        return None
    path = result.policy_input["policy_target"]["path"]
    path += re.sub(r"^\$(policy_)?target", "", result.verdict.transform.path)
    places = re.escape(_TARGET_COPIES.get(point, "target"))
    inside = re.fullmatch(rf"\$(?:snap)?\.(?:target|{places})([.\[].*)?", path, re.DOTALL)
    return f"$target{inside[1] or ''}" if inside else None


def _translated(verdict: Verdict, path: str | None) -> JsonObject:
    """Returns the verdict in the wire form of agent-hooks, which has no warn or escalate."""
    decision = Decision(verdict.decision)
    words = {"reason": verdict.reason, "message": verdict.message}
    wire: JsonObject = {
        "decision": "allow" if decision.permits else "deny",
        "result_labels": list(verdict.result_labels),
    }
    wire |= {"warnings": [words]} if decision is Decision.WARN else words
    if decision is Decision.ESCALATE:
        wire["approval"] = {}
    if verdict.transform is not None and path is not None:
        transform = {"path": path, "value": verdict.transform.value}
        wire |= {"decision": "transform", "transform": transform}
    if (evidence := verdict.evidence) is not None:
        pointers = dict(evidence.verification_pointers)
        wire["evidence"] = {"artefact": evidence.artefact, "verification_pointers": pointers}
    return wire
