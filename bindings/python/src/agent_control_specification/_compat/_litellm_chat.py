"""Takes the parts of a chat completion to their points, as a gateway sees them.

A gateway runs no tool. It sees a call in a response, and its result in a later request.
"""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._control import AgentControl
from .._errors import AdapterUnsupportedError
from .._flow import Flow, tool_call
from .._generated import EnforcementMode
from .._json import encode
from .._types import JsonObject
from ._refusal import refused
from ._tool_calls import parsed_arguments


class PermittedCalls:
    """The latest tool calls that were given out, by caller and id."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size, self._seconds = size, seconds
        self._calls: OrderedDict[tuple[object, str], tuple[float, JsonObject]] = OrderedDict()

    def add(self, caller: object, call: JsonObject) -> None:
        self._calls.pop((caller, call["id"]), None)
        self._calls[caller, call["id"]] = time.monotonic() + self._seconds, call
        while len(self._calls) > self._size:
            self._calls.popitem(last=False)

    def get(self, caller: object, call_id: str) -> JsonObject | None:
        expiry, call = self._calls.get((caller, call_id), (0, None))
        return call if time.monotonic() < expiry else None


@dataclass(frozen=True)
class Chat:
    """One request. Each method returns the object that it was given unless a policy changed it."""

    control: AgentControl
    snapshot: JsonObject
    mode: EnforcementMode
    calls: PermittedCalls
    caller: object
    rejects_unknown_results: bool

    def flow(self, point: str, members: Mapping[str, Any] | None = None, **options: Any) -> Flow:
        return Flow(self.control, point, {**self.snapshot, **(members or {})}, self.mode, **options)

    async def judge_messages(self, messages: Any) -> list[Any]:
        """Judges old messages too, since a client sends them again as it had them, unredacted."""
        if not isinstance(messages, list) or not all(isinstance(m, dict) for m in messages):
            raise refused("a request whose messages are not a list of objects")
        answers = [at for at, message in enumerate(messages) if message.get("role") == "assistant"]
        claimed: dict[str, JsonObject] = {}
        judged = []
        for at, message in enumerate(messages):
            content = message.get("content")
            match message.get("role"):
                case "user":
                    content = await self.flow("input").judge(content)
                case "assistant":
                    calls = map(_read_call, message.get("tool_calls") or ())
                    claimed |= {call["id"]: call for call in calls}
                case "tool":
                    is_new = not answers or at > answers[-1]
                    if call := self._call_for(str(message.get("tool_call_id")), claimed, is_new):
                        flow = self.flow("post_tool_call", {"tool_call": call})
                        content = await flow.judge(content)
                case "system" | "developer":
                    pass
                case _:
                    raise refused("a message of an unknown or deprecated role")
            judged.append(_with_content(message, content))
        return _unless_same(messages, judged)

    def _call_for(
        self, call_id: str, claimed: Mapping[str, JsonObject], is_new: bool
    ) -> JsonObject | None:
        known, call = self.calls.get(self.caller, call_id), claimed.get(call_id)
        if known and (call is None or (is_new and call["name"] == known["name"])):
            return known
        # Only a new result must be known, so that a conversation outlives what is remembered.
        is_rejected = self.rejects_unknown_results and self.mode is EnforcementMode.ENFORCE
        if (is_rejected and is_new) or (call is None and self.mode is EnforcementMode.ENFORCE):
            raise AdapterUnsupportedError("a tool result answers no call that this proxy gave out")
        return call

    async def judge_choices(self, request: JsonObject, response: Any) -> Any:
        """Takes a response that has passed `post_model_call` to `pre_tool_call` and `output`."""
        choices = response.get("choices") if isinstance(response, dict) else None
        if not isinstance(choices, list):
            raise refused("a response that is not a chat completion")
        members = {"model_request": request, "model_response": response}
        permitted: list[JsonObject] = []
        judged = [await self._judge_choice(choice, members, permitted) for choice in choices]
        for call in permitted:
            self.calls.add(self.caller, call)
        is_same = _unless_same(choices, judged) is choices
        return response if is_same else response | {"choices": judged}

    async def _judge_choice(
        self, choice: JsonObject, members: JsonObject, permitted: list[JsonObject]
    ) -> JsonObject:
        message = choice.get("message")
        if not isinstance(message, dict) or message.get("function_call"):
            raise refused("a response that is not a chat completion, or has a function_call")
        if calls := message.get("tool_calls"):
            judged = [await self._judge_call(call, members) for call in calls]
            permitted += map(_read_call, judged)
            if _unless_same(calls, judged) is not calls:
                message = message | {"tool_calls": judged}
        if message.get("content") or not calls:
            content = await self.flow("output", members).judge(message.get("content"))
            message = _with_content(message, content)
        if message is choice["message"]:
            return choice
        # Its other members, such as logprobs, can still spell the original.
        kept = {key: choice[key] for key in ("index", "finish_reason") if key in choice}
        return kept | {"message": message}

    async def _judge_call(self, given: JsonObject, members: JsonObject) -> JsonObject:
        call = _read_call(given)
        flow = self.flow("pre_tool_call", members, tool=tool_call(call["name"], call["id"]))
        if flow.enforcing and not isinstance(call["args"], dict):
            raise refused("a tool call whose arguments are not a JSON object")
        if (judged := await flow.judge(call["args"])) is call["args"]:
            return given
        return given | {"function": given["function"] | {"arguments": encode(judged).decode()}}


def _read_call(given: Any) -> JsonObject:
    """Returns a snapshot's `tool_call`. Arguments that do not parse stay text."""
    match given:
        case {"id": str(call_id), "function": {"name": str(name)} as function} if call_id:
            text = function.get("arguments")
            args = parsed_arguments(text)
            return {"name": name, "id": call_id, "args": text if args is None else args}
    raise refused("a tool call that is not a function call with an id")


def _with_content(message: JsonObject, content: Any) -> JsonObject:
    if content is message.get("content"):
        return message
    is_content = isinstance(content, str | list | None)
    return message | {"content": content if is_content else encode(content).decode()}


def _unless_same(original: list[Any], judged: list[Any]) -> list[Any]:
    return original if all(a is b for a, b in zip(original, judged, strict=True)) else judged
