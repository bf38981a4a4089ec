"""A LangChain chat model's request, its response, and the tokens that its callbacks may hear."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_messages
from langchain_core.outputs import ChatGenerationChunk

from .._concurrency import finish, settled
from ._guard import rebuilding
from ._model_call import ModelCall, Path, ResponseShape
from ._text import TEXT


def _texts(response: Any) -> Iterator[Path]:
    place = ("choices", 0, "message", "content")
    content = response["choices"][0]["message"]["content"]
    if isinstance(content, str):
        yield place
        return
    for index, block in enumerate(content):
        if isinstance(block, str):
            yield (*place, index)
        elif block.get("type") == "text":
            yield (*place, index, "text")


SHAPE = ResponseShape(_texts, lambda data: bool(data["choices"][0]["message"].get("tool_calls")))


def is_streamed(callbacks: Any) -> bool:
    """LangChain makes a model stream if a callback has this method."""
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return any(hasattr(handler, "tap_output_iter") for handler in handlers)


async def judge_messages(call: ModelCall, model: Any, messages: Any, tools: Any) -> list[Any]:
    names = (getattr(model, attribute, None) for attribute in ("model_name", "model", "model_id"))
    name = next((name for name in names if isinstance(name, str)), type(model).__name__)
    request = await call.judge_request({"messages": messages}, {"model": name, "tools": tools})
    with rebuilding(call._before):
        return convert_to_messages(request["messages"])  # type: ignore[no-any-return]


async def judge_replies(call: ModelCall, replies: Sequence[Any]) -> Sequence[Any]:
    answer = await call.judge_response({"choices": [{"message": reply} for reply in replies]}, {})
    if not call.changed:
        return replies
    with rebuilding(call._after):
        judged = convert_to_messages([choice["message"] for choice in answer["choices"]])
        return [without_stale_copies(reply, replies[0].id) for reply in judged]


def without_stale_copies(message: Any, message_id: str | None) -> Any:
    """Structured output and log probabilities repeat the text as it was before a transform."""
    extras = dict(message.additional_kwargs)
    if (parsed := extras.pop("parsed", None)) is not None and not isinstance(parsed, Mapping):
        extras["parsed"] = type(parsed).model_validate_json(message.text)
    metadata = {key: value for key, value in message.response_metadata.items() if key != "logprobs"}
    changes = {"additional_kwargs": extras, "response_metadata": metadata}
    return message.model_copy(update=changes | {"id": message.id or message_id})


def frame_like(chunk: Any) -> Any:
    """Returns a message of the form that the finished one will have."""
    return AIMessage(TEXT if isinstance(chunk.content, str) else [{"type": "text", "text": TEXT}])


def last_chunk(message: Any, rest: str | None) -> Any:
    """Returns the chunk that ends a stream, with the `rest` of the text or else all of it."""
    calls = [
        {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": index}
        for index, call in enumerate(getattr(message, "tool_calls", ()))
    ]
    return AIMessageChunk(
        message.content if rest is None else rest,
        id=message.id,
        name=message.name,
        tool_call_chunks=calls,
        additional_kwargs=message.additional_kwargs,
        response_metadata=message.response_metadata,
        usage_metadata=getattr(message, "usage_metadata", None),
        chunk_position="last",
    )


class Relay(BaseCallbackHandler):  # type: ignore[misc]
    """The only callback that the model is given. It tells the `outward` run what is permitted."""

    raise_error = run_inline = True

    def __init__(self, call: ModelCall, outward: Any, blocking: bool, streamed: bool) -> None:
        self._call, self.outward, self._streamed = call, outward, streamed
        self._has_heard = self._has_released = False
        if streamed:
            self.tap_output_iter = self.tap_output_aiter = lambda _run_id, output: output
        self.on_llm_new_token = self._hear_blocking if blocking else self._hear

    async def end(self, message: Any) -> None:
        if (self._call.holds or not self._streamed) and self._has_heard:
            await self._tell(last_chunk(message, self._call.rest if self._has_released else None))

    def _hear_blocking(self, token: Any, **details: Any) -> None:
        finish(self._hear(token, **details))

    async def _hear(self, _token: Any, *, chunk: Any = None, **_details: Any) -> None:
        if (message := getattr(chunk, "message", None)) is None:
            return
        self._has_heard = True
        if not self._streamed:
            return  # A model with `streaming=True` gives tokens to any callback.
        if not self._call.holds:
            await self._tell(message)
        elif message.text:
            frame = {"choices": [{"message": frame_like(message)}]}
            if text := await self._call.release(str(message.text), frame):
                self._has_released = True
                await self._tell(AIMessageChunk(text, id=message.id))

    async def _tell(self, message: Any) -> None:
        if self.outward is not None:
            chunk = ChatGenerationChunk(message=message)
            await settled(self.outward.on_llm_new_token(message.content, chunk=chunk))
