"""A Pydantic AI model whose requests and responses pass a policy."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models import StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from .._adapters._guard import rebuilding
from .._adapters._model_call import Path
from .._adapters._text import parsed
from .._errors import AdapterUnsupportedError
from .._json import encode
from . import TEXT, ModelCall, ResponseShape, Run

# The other fields of a part are the application's, or say nothing that the model reads.
_FIELDS = ("part_kind", "content", "tool_name", "tool_call_id", "args")
_FRAME = {"parts": [{"part_kind": "text", "content": TEXT}]}


def _texts(response: Any) -> Iterator[Path]:
    parts = enumerate(response["parts"])
    return (("parts", at, "content") for at, part in parts if part["part_kind"] == "text")


_SHAPE = ResponseShape(
    _texts, lambda data: any(p["part_kind"] == "tool-call" for p in data["parts"])
)


def _shown(parts: Sequence[Any]) -> list[Any]:
    return [
        {name: getattr(part, name) for name in _FIELDS if hasattr(part, name)} for part in parts
    ]


def _with_parts(message: Any, judged: Sequence[Any]) -> Any:
    """What a provider says of a part, such as its log probabilities, goes if the part changes."""
    parts = []
    for part, was, now in zip(message.parts, _shown(message.parts), judged, strict=True):
        if now["part_kind"] != was["part_kind"]:
            raise ValueError("a part cannot become another kind")
        if changes := {
            name: now[name] for name in was if now[name] is not was[name] and now[name] != was[name]
        }:
            changes |= {
                name: None for name in ("provider_details", "citations") if hasattr(part, name)
            }
        parts.append(dataclasses.replace(part, **changes) if changes else part)
    return dataclasses.replace(message, parts=parts)


class GuardedModel(WrapperModel):  # type: ignore[misc]
    def __init__(self, model: Any, run: Run) -> None:
        super().__init__(model)
        self._run = run

    async def request(
        self, messages: Any, model_settings: Any, model_request_parameters: Any
    ) -> Any:
        call, messages, parameters = await self._open(messages, model_request_parameters, False)
        async with call.acting():
            response = await self.wrapped.request(messages, model_settings, parameters)
        return await _judged(call, self._run, response, parameters)

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: Any,
        model_settings: Any,
        model_request_parameters: Any,
        run_context: Any = None,
    ) -> AsyncIterator[Any]:
        call, messages, parameters = await self._open(messages, model_request_parameters, True)
        try:
            async with self.wrapped.request_stream(
                messages, model_settings, parameters, run_context
            ) as source:
                yield _GuardedStream(source, call, self._run)
        finally:
            await call.report_failure()

    async def compact_messages(self, *_args: Any, **_keywords: Any) -> Any:
        raise AdapterUnsupportedError("compaction by the provider would send messages unjudged")

    async def _open(
        self, messages: Any, parameters: Any, streamed: bool
    ) -> tuple[ModelCall, Any, Any]:
        structured = parameters.output_mode in ("native", "prompted")
        call = self._run.model_call(_SHAPE, streamed=streamed, structured=structured)
        instructions = parameters.instruction_parts or []
        shown = {
            "instructions": [part.content for part in instructions],
            "messages": [
                {"kind": message.kind, "parts": _shown(message.parts)} for message in messages
            ],
        }
        tools = [{"name": tool.name} for tool in parameters.function_tools]
        tools += [{"name": tool.kind} for tool in parameters.native_tools]
        request = await call.judge_request(shown, {"model": self.model_name, "tools": tools})
        with rebuilding(call._before):
            if request["messages"] is not shown["messages"]:
                pairs = zip(messages, request["messages"], strict=True)
                messages = [_with_parts(message, judged["parts"]) for message, judged in pairs]
            if request["instructions"] is not shown["instructions"]:
                texts = zip(instructions, request["instructions"], strict=True)
                parts = [dataclasses.replace(part, content=text) for part, text in texts]
                parameters = dataclasses.replace(parameters, instruction_parts=parts)
        return call, messages, parameters


async def _judged(call: ModelCall, run: Run, response: Any, parameters: Any) -> Any:
    usage = {name: getattr(response.usage, name) for name in ("input_tokens", "output_tokens")}
    answer = await call.judge_response({"parts": _shown(response.parts)}, {"usage": usage})
    parts, changed = list(answer["parts"]), call.changed
    # An answer that comes as a tool call is in the run's events before it is processed.
    answering = {tool.name for tool in parameters.output_tools}
    for at, part in enumerate(parts):
        if part.get("tool_name") in answering:
            given = parsed(part["args"])
            if (judged := await run.judge_output(given)) is not given:
                parts[at], changed = part | {"args": encode(judged).decode()}, True
    if not changed:
        return response
    details = {
        key: item for key, item in (response.provider_details or {}).items() if key != "logprobs"
    }
    with rebuilding(call._after):
        return dataclasses.replace(_with_parts(response, parts), provider_details=details or None)


class _GuardedStream(StreamedResponse):  # type: ignore[misc]
    """Text goes as it is permitted, as one part. The others follow the verdict."""

    def __init__(self, source: Any, call: ModelCall, run: Run) -> None:
        super().__init__(source.model_request_parameters)
        self._source, self._call, self._run = source, call, run
        self._response: Any = None

    async def _get_event_iterator(self) -> AsyncIterator[Any]:
        call, parts, has_released = self._call, self._parts_manager, False
        async for event in self._source:
            if not call.holds:
                if isinstance(event, PartStartEvent | PartDeltaEvent):
                    parts.apply_event(event)
                    yield event
            elif text := await call.release(_text_of(event), _FRAME):
                has_released = True
                for told in parts.handle_text_delta(vendor_part_id="text", content=text):
                    yield told
        if self.cancelled:
            return
        response = await _judged(call, self._run, self._source.get(), self.model_request_parameters)
        for told in (
            parts.handle_text_delta(vendor_part_id="text", content=call.rest)
            if has_released
            else ()
        ):
            yield told
        for part in response.parts if call.holds else ():
            if not has_released or not isinstance(part, TextPart):
                yield parts.handle_part(vendor_part_id=None, part=part)
        self._response = response

    def get(self) -> Any:
        """The finished response has its parts in the provider's order, which some insist on."""
        return super().get() if self._response is None else self._response

    async def close_stream(self) -> None:
        await self._source.cancel()

    def get_stream_cancel_errors(self) -> Any:
        return self._source.get_stream_cancel_errors()

    usage = property(lambda self: self._source.usage)
    model_name = property(lambda self: self._source.model_name)
    provider_name = property(lambda self: self._source.provider_name)
    provider_url = property(lambda self: self._source.provider_url)
    timestamp = property(lambda self: self._source.timestamp)


def _text_of(event: Any) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content  # type: ignore[no-any-return]
    is_text = isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta)
    return event.delta.content_delta if is_text else ""
