"""Writes the members of a request to the machine, and reads its answer."""

from __future__ import annotations

from ._generated import ApprovalOutcome, Decision
from ._json import decode, encode
from ._library import AgentControlError, read_answer
from ._results import (
    InterventionPointResult,
    judged_input,
    read_result,
    result_from,
    unencodable,
    wire_members,
)
from ._threads import Outcome
from ._types import ApprovalResolution, JsonObject

Step = tuple[JsonObject, InterventionPointResult | None, bytes]
"""An answer, with its result and its state."""

FAILURE = b',"failure":'


def written(**members: object) -> bytes:
    """Returns members as JSON, each after a comma, or a `failure` if one has no JSON form."""
    try:
        return b",%b" % encode(members)[1:-1] if members else b""
    except Exception as error:
        return failure(unencodable(error))


def failure(error: AgentControlError) -> bytes:
    detail = "\n".join(map(str, error.diagnostics))
    return FAILURE + encode({"reason": error.reason, "detail": detail})


def written_result(result: InterventionPointResult) -> bytes:
    """Returns the members of a `result` event."""
    verdict, judged = result.verdict, None
    if verdict.decision in (Decision.TRANSFORM, Decision.ESCALATE):
        try:
            judged = judged_input(result)
        except Exception as error:
            return failure(unencodable(error))
    members = {
        "verdict": {
            "decision": verdict.decision,
            "reason": verdict.reason,
            "message": verdict.message,
            "result_labels": verdict.result_labels,
        },
        "transformed_policy_target": result.transformed_policy_target,
        "transformed_policy_target_applied": result.transformed_policy_target_applied,
        "action_identity": result.action_identity,
        "policy_digest": wire_members(result).get("policy_digest"),
    }
    return written(result=members) + (b',"judged":%b' % judged if judged else b"")


def resolution_of(outcome: Outcome, identity: str | None) -> JsonObject:
    if outcome.timed_out:
        return {"outcome": "timed_out"}
    if isinstance(outcome.value, ApprovalOutcome):
        return {"outcome": outcome.value, "action_identity": identity}
    return wire_resolution(outcome.value)


def wire_resolution(answer: object) -> JsonObject:
    if isinstance(answer, ApprovalResolution) and answer.outcome in list(ApprovalOutcome):
        identity = answer.action_identity if isinstance(answer.action_identity, str) else None
        return {"outcome": answer.outcome, "action_identity": identity}
    return {"outcome": "failed"}


def read_step(text: bytes, request: bytes) -> Step:
    """Parses only the first of an answer's three lines. May raise AgentControlError."""
    lines = text.split(b"\n")
    if len(lines) != 3:
        # An evaluation that was lost while it waited ends with a plain deny.
        denial = result_from(read_answer(text))
        raise AgentControlError("", str(denial.verdict.reason), denial.diagnostics)
    head, result, state = lines[0][:-1], lines[1][len(b'"result":') : -1], lines[2]
    fresh = None if result == b"null" else read_result(result, "flow", request)
    return decode(head + b"}"), fresh, state[len(b'"state":') : -1]
