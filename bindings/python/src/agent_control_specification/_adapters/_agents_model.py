"""A model of the OpenAI Agents SDK. A policy sees it in the shapes of the Responses API."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from openai.types.responses import (
    ResponseOutputItem,
    ResponseOutputItemAddedEvent,
    ResponseOutputItemDoneEvent,
    ResponseTextDeltaEvent,
)
from pydantic import TypeAdapter

from ._agents_run import MODEL_WAS_REACHED
from ._agents_tool import is_guarded
from ._guard import rebuilding
from ._model_call import ModelCall, Path, ResponseShape
from ._proxy import StandIn
from ._scope import current_scope, guards_for
from ._text import TEXT
from ._versions import unsupported

_ITEMS: Any = TypeAdapter(list[ResponseOutputItem])
_PART = {"type": "output_text", "text": TEXT, "annotations": []}
_FRAME = {"output": [{"type": "message", "role": "assistant", "content": [_PART]}]}
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_TEXT_DELTA = "response.output_text.delta"


def _texts(response: Any) -> Iterator[Path]:
    for index, item in enumerate(response["output"]):
        for at, part in enumerate(item["content"] if item["type"] == "message" else ()):
            if part["type"] == "output_text":
                yield ("output", index, "content", at, "text")


def _calls_tools(response: Any) -> bool:
    return any(
        item["type"] in ("function_call", "mcp_approval_request") for item in response["output"]
    )


_SHAPE = ResponseShape(_texts, _calls_tools)


def guarded_model(model: Any) -> Any:
    is_in_run = "model" in current_scope().guards
    return _GuardedModel(model) if is_in_run and type(model) is not _GuardedModel else model


class _GuardedModel(StandIn):
    async def get_response(self, *args: Any, **keywords: Any) -> Any:
        call, keywords = await self._open(args, keywords, streamed=False)
        async with call.acting():
            response = await self._target.get_response(**keywords)
        output = await _judged(call, response)
        return dataclasses.replace(response, output=output) if call.changed else response

    async def stream_response(self, *args: Any, **keywords: Any) -> AsyncIterator[Any]:
        call, keywords = await self._open(args, keywords, streamed=True)
        events, has_ended = _Events(call), False
        try:
            async with contextlib.aclosing(self._target.stream_response(**keywords)) as source:
                async for event in source:
                    has_ended = has_ended or event.type in _ENDS
                    for permitted in await events.take(event):
                        yield permitted
        finally:
            if not has_ended:
                await call.report_failure()

    async def _open(self, args: Any, keywords: Any, streamed: bool) -> tuple[ModelCall, Any]:
        names = (
            "system_instructions",
            "input",
            "model_settings",
            "tools",
            "output_schema",
            "handoffs",
            "tracing",
        )
        given, scope = dict(zip(names, args, strict=False)) | keywords, current_scope()
        scope.notes[MODEL_WAS_REACHED] = True
        if guards_for("tool") and not all(map(is_guarded, given["tools"])):
            raise unsupported("openai-agents", "found a tool without Agent.get_all_tools")
        schema, name = given["output_schema"], getattr(self._target, "model", None)
        structured = schema is not None and not schema.is_plain_text()
        call = ModelCall(
            guards_for("model"), _SHAPE, scope.speaker, streamed=streamed, structured=structured
        )
        fixed = {
            "model": name if isinstance(name, str) else type(self._target).__name__,
            "tools": [{"name": tool.name} for tool in given["tools"]]
            + [{"name": handoff.tool_name} for handoff in given["handoffs"]],
        }
        shown = {"instructions": given["system_instructions"], "input": given["input"]}
        if given.get("prompt") is not None:
            shown["prompt"] = given["prompt"]
        request = await call.judge_request(shown, fixed)
        changes = {"system_instructions": request["instructions"], "input": request["input"]}
        return call, given | changes | {"prompt": request.get("prompt")}


async def _judged(call: ModelCall, response: Any) -> Any:
    counts = ("input_tokens", "output_tokens", "total_tokens")
    usage = {count: getattr(response.usage, count, None) for count in counts}
    answer = await call.judge_response({"output": response.output}, {"usage": usage})
    if not call.changed:
        return response.output
    # What a transform replaced whole is plain JSON, at any depth.
    with rebuilding(call._after):
        output = _ITEMS.validate_python([_plain(item) for item in answer["output"]])
    for _, index, _, at, _ in _texts({"output": [_plain(item) for item in output]}):
        output[index].content[at].logprobs = []
    return output


def _plain(item: Any) -> Any:
    if isinstance(item, Mapping):
        return item
    return item.model_dump(by_alias=True, exclude_unset=True, warnings=False)


class _Events:
    """Lets a message's text go as it is permitted. All else waits for the verdict."""

    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._held: list[Any] = []
        self._openers: list[Any] = []
        self._has_released = False

    async def take(self, event: Any) -> list[Any]:
        if event.type in _ENDS:
            return await self._end(event)
        if not self._call.holds or event.type in (
            "response.created",
            "response.in_progress",
            "error",
        ):
            return [event]
        self._held.append(event)
        if event.type != _TEXT_DELTA:
            return []
        return self._saying(await self._call.release(event.delta, _FRAME), event)

    def _saying(self, text: str, like: Any) -> list[Any]:
        if not text:
            return []
        openers = [
            event
            for event in self._held
            if _opens_empty(event) and event.output_index == like.output_index
            if not any(event is earlier for earlier in self._openers)
        ]
        self._openers += openers
        self._has_released = True
        return [*openers, like.model_copy(update={"delta": text, "logprobs": []})]

    async def _end(self, event: Any) -> list[Any]:
        call = self._call
        output = await _judged(call, event.response)
        if not call.changed and not self._has_released:
            return [*self._held, event]
        deltas = [held for held in self._held if held.type == _TEXT_DELTA]
        events = self._saying(call.rest, deltas[-1] if deltas else _delta_for(output, event))
        if not call.changed:
            sent = {id(opener) for opener in self._openers}
            others = [
                held for held in self._held if held.type != _TEXT_DELTA and id(held) not in sent
            ]
            return [*events, *others, event]
        opened = {opener.output_index for opener in self._openers}
        for index, item in enumerate(output):
            members = {
                "item": item,
                "output_index": index,
                "sequence_number": event.sequence_number,
            }
            if index not in opened:
                events.append(
                    ResponseOutputItemAddedEvent.construct(
                        type="response.output_item.added", **members
                    )
                )
            events.append(
                ResponseOutputItemDoneEvent.construct(type="response.output_item.done", **members)
            )
        response = event.response.model_copy(update={"output": output})
        # A provider can send the text once more under this name.
        (response.model_extra or {}).pop("output_text", None)
        return [*events, event.model_copy(update={"response": response})]


def _opens_empty(event: Any) -> bool:
    if event.type == "response.output_item.added":
        return bool(event.item.type == "message" and not event.item.content)
    is_part = event.type == "response.content_part.added" and event.part.type == "output_text"
    return is_part and not event.part.text


def _delta_for(output: Any, end: Any) -> Any:
    index = next((index for index, item in enumerate(output) if item.type == "message"), 0)
    place = {"item_id": getattr(output[index], "id", "") if output else "", "output_index": index}
    number = end.sequence_number
    return ResponseTextDeltaEvent.construct(
        type=_TEXT_DELTA, content_index=0, sequence_number=number, **place
    )
