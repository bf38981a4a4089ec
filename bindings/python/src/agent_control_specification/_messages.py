"""Writes the members of a request to the machine, and reads its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

from ._generated import ApprovalOutcome, Decision
from ._json import decode, encode
from ._library import AgentControlError, read_answer
from ._protocols import StreamOptions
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

Step = tuple[Mapping[str, Any], InterventionPointResult | None, bytes]
"""An answer, with its result and its state."""

FAILURE = b',"failure":'
_IN_RESULT, _IN_STATE = slice(len('"result":'), -1), slice(len('"state":'), -1)

# Most answers are one of the few that have only names, so each of those is parsed once.
_PLAIN_MEMBERS = {
    "action",
    "intervention_point",
    "next_point",
    "next_work",
    "skipped",
    "wants_failure",
}
_plain_answers: dict[bytes, Mapping[str, Any]] = {}


def written(name: bytes, value: object, converter: Callable[[Any], Any] | None = None) -> bytes:
    """Returns a member as JSON after a comma, or a `failure` if it has no JSON form."""
    try:
        return b',"%b":%b' % (name, encode(value, converter))
    except Exception as error:
        return failure(unencodable(error))


def written_flow(kind: str, options: JsonObject, session: bytes) -> bytes:
    """`session` is that member, already written, or empty."""
    if not options:
        return b',"flow":{"kind":"%b"%b}' % (kind.encode(), session)
    flow = written(b"flow", {"kind": kind, **options})
    return flow if flow.startswith(FAILURE) else b"%b%b}" % (flow[:-1], session)


def stream_members(options: Mapping[str, object]) -> JsonObject:
    """Returns the members of a flow's `stream`. A mistake raises now, and not at the first call."""
    for name, option in options.items():
        if name not in StreamOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name == "stream_release" and option not in (None, "whole", "incremental"):
            raise ValueError('stream_release must be "whole" or "incremental"')
        is_size = type(option) is int and 0 <= option < 2**31
        if name != "stream_release" and option is not None and not is_size:
            raise ValueError(f"{name} must be a number of code points")
    return {
        name.removeprefix("stream_"): option
        for name, option in options.items()
        if option is not None
    }


def written_setting(snapshot: JsonObject, tool: JsonObject | None) -> bytes:
    members = written(b"snapshot", snapshot) if snapshot else b""
    if tool is None or members.startswith(FAILURE):
        return members
    try:
        # Starting an encoder would cost more than these two strings do.
        call_id = f',"id":{quoted(tool["id"])}' if "id" in tool else ""
        return f',"tool":{{"name":{quoted(tool["name"])}{call_id}}}'.encode() + members
    except TypeError:
        return written(b"tool", tool) + members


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
    return written(b"result", members) + (b',"judged":%b' % judged if judged else b"")


def written_resolution(approver: Outcome, identity: str | None, changed: bool) -> bytes:
    answer = approver.value
    if isinstance(answer, ApprovalOutcome):
        answer = ApprovalResolution(answer, action_identity=identity)
    resolution = {"outcome": "timed_out"} if approver.timed_out else wire_resolution(answer)
    return written(b"resolution", resolution) + written(b"changed", changed)


def wire_resolution(answer: object) -> JsonObject:
    if isinstance(answer, ApprovalResolution) and answer.outcome in list(ApprovalOutcome):
        identity = answer.action_identity if isinstance(answer.action_identity, str) else None
        approver = None if answer.approver is None else str(answer.approver)
        return {"outcome": answer.outcome, "action_identity": identity, "approver": approver}
    return {"outcome": "failed"}


def read_step(text: bytes, request: bytes) -> Step:
    """Parses only the first of an answer's three lines. May raise AgentControlError."""
    lines = text.split(b"\n")
    if len(lines) != 3:
        # An evaluation that was lost while it waited ends with a plain deny.
        denial = result_from(read_answer(text))
        raise AgentControlError("", str(denial.verdict.reason), denial.diagnostics)
    head, result, state = lines
    answer = _plain_answers.get(head)
    if answer is None:
        answer = decode(head[:-1] + b"}")
        if answer.keys() <= _PLAIN_MEMBERS:
            _plain_answers[head] = answer
    fresh = (
        None if result == b'"result":null,' else read_result(result[_IN_RESULT], "flow", request)
    )
    return answer, fresh, state[_IN_STATE]
