"""Results of evaluations and of flows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ._generated import BLOCKED_MESSAGE, RESERVED_PREFIX, Decision, InterventionPoint
from ._json import decode, decode_first, encode, explain
from ._library import AgentControlError, operate_on
from ._types import Diagnostic, JsonObject, JsonValue, Verdict, read_diagnostics


@dataclass(frozen=True)
class InterventionPointResult:
    """The outcome of one evaluation. `diagnostics` explain a runtime error."""

    verdict: Verdict
    transformed_policy_target: JsonValue = None
    transformed_policy_target_applied: bool = False
    policy_input: JsonValue = None
    input_identity: str | None = None
    enforced_identity: str | None = None
    diagnostics: tuple[Diagnostic, ...] = field(default=(), compare=False)

    @property
    def action_identity(self) -> str | None:
        """The identity that an approval is bound to."""
        return self.enforced_identity


@dataclass(frozen=True)
class RunResult:
    value: JsonValue
    input_result: InterventionPointResult
    output_result: InterventionPointResult


@dataclass(frozen=True)
class ToolRunResult:
    value: JsonValue
    pre_tool_call_result: InterventionPointResult
    post_tool_call_result: InterventionPointResult


@dataclass(frozen=True)
class ModelCallResult:
    value: JsonValue
    pre_model_call_result: InterventionPointResult
    post_model_call_result: InterventionPointResult


@dataclass(frozen=True)
class ModelTurnResult:
    value: JsonValue
    input_result: InterventionPointResult
    pre_model_call_result: InterventionPointResult
    post_model_call_result: InterventionPointResult
    output_result: InterventionPointResult


@dataclass(frozen=True)
class ModelStreamResult:
    """`value` is the whole response; `stream` is what to release, as SSE bytes or chunks."""

    value: JsonValue
    pre_model_call_result: InterventionPointResult
    post_model_call_result: InterventionPointResult
    stream: bytes | list[Any]


@dataclass(frozen=True)
class ResumeResult:
    """`post_result` is None unless an action ran and its outcome was judged."""

    value: JsonValue
    intervention_point: InterventionPoint
    post_result: InterventionPointResult | None = None


def action_identity(policy_input: JsonValue) -> str:
    """Returns "sha256:" and the digest of a policy input's canonical JSON."""
    identity: str = operate_on("identity", encode(policy_input))["identity"]
    return identity


_PLAIN_ALLOW = Verdict(Decision.ALLOW)


def read_result(answer: bytes, form: str, request: bytes) -> InterventionPointResult:
    """Wraps the library's answer to a "request" or a "flow". Only the verdict is decoded now."""
    result = object.__new__(InterventionPointResult)
    state = result.__dict__
    state["_request"] = form, request
    if answer.startswith(b'{"verdict":{"decision":"allow"}'):
        state["_answer"] = answer
        state["verdict"] = _PLAIN_ALLOW
    else:
        verdict, state["_answer"] = decode_first(answer, "verdict")
        state["verdict"] = Verdict.from_mapping(verdict)
    return result


def result_from(members: JsonObject) -> InterventionPointResult:
    return InterventionPointResult(
        Verdict.from_mapping(members["verdict"]),
        members.get("transformed_policy_target"),
        members.get("transformed_policy_target_applied") is True,
        members.get("policy_input"),
        members.get("input_identity"),
        members.get("enforced_identity"),
        read_diagnostics(members),
    )


def refusal(code: str, *details: str | Diagnostic) -> InterventionPointResult:
    """Denies for a failure found in Python, which may be that the library cannot load."""
    verdict = Verdict(Decision.DENY, RESERVED_PREFIX + code, BLOCKED_MESSAGE)
    diagnostics = tuple(Diagnostic(item) if isinstance(item, str) else item for item in details)
    result = InterventionPointResult(verdict, diagnostics=diagnostics)
    vars(result)["_is_refusal"] = True
    return result


def denial_for(error: AgentControlError) -> InterventionPointResult:
    return refusal(error.reason.removeprefix(RESERVED_PREFIX), *error.diagnostics)


def is_refusal(result: InterventionPointResult) -> bool:
    return "_is_refusal" in vars(result)


def unencodable(error: Exception) -> AgentControlError:
    code = "resource_limit_exceeded" if isinstance(error, RecursionError) else "request_invalid"
    detail = f"the snapshot cannot be written as JSON: {explain(error)}"
    return AgentControlError(detail, RESERVED_PREFIX + code)


def judged_input(result: InterventionPointResult) -> bytes | None:
    """Returns the `judged` member of a `result` event.

    Once host code has seen the policy input, that object is sent, so that edits show.
    """
    if "policy_input" not in vars(result) and (framed := _framed_input(result)):
        return framed
    return None if result.policy_input is None else encode({"policy_input": result.policy_input})


def wire_members(result: InterventionPointResult) -> JsonObject:
    """Returns the JSON that the library gave beside a verdict; empty if it gave none."""
    state = vars(result)
    if "_members" not in state:
        state.setdefault("_members", decode(state.get("_answer", b"{}")))
    members: JsonObject = state["_members"]
    return members


def _framed_input(result: InterventionPointResult) -> bytes | None:
    if not (frame := wire_members(result).get("policy_input_frame")):
        return None
    form, request = vars(result)["_request"]
    return b'{"frame":%b,"%b":%b}' % (encode(frame), form.encode(), request)


def _read_policy_input(result: InterventionPointResult) -> JsonValue:
    framed = _framed_input(result)
    members = operate_on("policy_input", framed) if framed else wire_members(result)
    return members.get("policy_input")


class _OnFirstUse:
    """Supplies a field that `read_result` left unset. An instance's own value hides it."""

    def __init__(self, name: str, read: Callable[[InterventionPointResult], Any] | None) -> None:
        self._name, self._read = name, read

    def __get__(self, result: InterventionPointResult | None, owner: type) -> Any:
        if result is None:
            return self
        value = self._read(result) if self._read else wire_members(result).get(self._name)
        return vars(result).setdefault(self._name, value)


for _name, _read in {
    "transformed_policy_target": None,
    "transformed_policy_target_applied": None,
    "input_identity": None,
    "enforced_identity": None,
    "policy_input": _read_policy_input,
    "diagnostics": lambda result: read_diagnostics(wire_members(result)),
}.items():
    setattr(InterventionPointResult, _name, _OnFirstUse(_name, _read))
