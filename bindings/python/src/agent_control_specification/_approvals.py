"""Asks an approver about an escalation. The library decides what the answer means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ._concurrency import call_host
from ._errors import AgentControlBlocked, AgentControlInterruption, AgentControlSuspended
from ._protocols import ApprovalResolver, Operate
from ._results import InterventionPointResult, denial_for, judged_input, result_from
from ._threads import NoThreadError, Outcome
from ._types import ApprovalOutcome, ApprovalResolution, InterventionPoint, JsonObject


@dataclass(frozen=True)
class Approvals:
    """A host's approval settings."""

    resolver: ApprovalResolver | None
    named_resolvers: Mapping[str, ApprovalResolver]
    allow_on_timeout: bool

    async def settle(
        self,
        operate: Operate,
        point: InterventionPoint,
        result: InterventionPointResult,
        description: JsonObject,
        resolver: ApprovalResolver | None,
        has_changed: Callable[[], bool],
    ) -> None:
        """Returns only if the action may go ahead."""
        if resolver is None:
            resolver = self.resolver
        section = description.get("approval")
        begin = await operate(
            "approval_begin",
            {
                "approval": section,
                "has_resolver": resolver is not None,
                "registered": list(self.named_resolvers),
            },
        )
        if begin.get("resolver"):
            resolver = self.named_resolvers[begin["resolver"]]
        if begin["action"] != "ask" or resolver is None:
            raise _blocked(point, result, begin)

        identity, verdict = result.action_identity, result.verdict
        timeout = begin["timeout_ms"] / 1000 if begin.get("timeout_ms") else None
        try:
            outcome = await call_host(resolver, point, result, timeout=timeout)
        except NoThreadError as error:
            raise AgentControlBlocked(point, denial_for(error)) from error
        if isinstance(outcome.error, AgentControlInterruption):
            raise outcome.error
        changed = has_changed()
        try:
            judged = judged_input(result)
        except Exception:  # The resolver left something that is not JSON in the policy input.
            judged, changed = None, True
        check = await operate(
            "approval_check",
            {
                "approval": section,
                "action_identity": identity,
                "resolution": _resolution_of(outcome, identity),
                "changed": changed,
                "allow_on_timeout": self.allow_on_timeout,
                "policy_digest": description.get("policy_digest"),
                "verdict": {
                    "decision": verdict.decision,
                    "reason": verdict.reason,
                    "message": verdict.message,
                },
            },
            judged=judged,
        )
        if check["action"] == "suspend":
            handle = getattr(outcome.value, "handle", None)
            raise AgentControlSuspended(point, result, handle, check["record"])
        if check["action"] != "proceed":
            raise _blocked(point, result, check) from outcome.error


def wire_resolution(answer: object) -> JsonObject:
    if isinstance(answer, ApprovalResolution) and answer.outcome in list(ApprovalOutcome):
        identity = answer.action_identity if isinstance(answer.action_identity, str) else None
        return {"outcome": answer.outcome, "action_identity": identity}
    return {"outcome": "failed"}


def _resolution_of(outcome: Outcome, identity: str | None) -> JsonObject:
    if outcome.timed_out:
        return {"outcome": "timed_out"}
    if isinstance(outcome.value, ApprovalOutcome):
        return {"outcome": outcome.value, "action_identity": identity}
    return wire_resolution(outcome.value)


def _blocked(
    point: InterventionPoint, escalation: InterventionPointResult, answer: JsonObject
) -> AgentControlBlocked:
    denial = answer.get("result")
    return AgentControlBlocked(point, result_from(denial) if denial else escalation)
