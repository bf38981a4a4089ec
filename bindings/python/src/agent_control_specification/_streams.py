"""Holds back a model's stream until the whole response has been judged."""

from __future__ import annotations

import base64
import contextlib
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, get_args

from ._concurrency import in_thread, settled
from ._control import ENFORCE, AgentControl, Mode, Snapshot
from ._errors import StreamingUnsupportedError
from ._flow import MODEL, Flow
from ._json import encode, explain, is_pydantic
from ._library import AgentControlError
from ._protocols import ApprovalResolver, Execute, Operate
from ._results import InterventionPointResult, ModelStreamResult, denial_for, refusal, result_from
from ._threads import NoThreadError
from ._types import Decision, InterventionPoint, JsonObject, JsonValue

StreamFormat = Literal["openai_chat", "openai_responses", "anthropic_messages"]

_TEXT = (str, bytes, bytearray, memoryview)
_POINT = InterventionPoint.POST_MODEL_CALL
# For a runtime client that cannot say what its limits are.
_DEFAULT_LIMITS = {"max_stream_bytes": 64 << 20, "max_stream_events": 1_000_000}


async def run_model_stream(
    control: AgentControl,
    model_request: JsonValue,
    execute: Execute,
    *,
    format: StreamFormat = "openai_chat",
    make_chunk: Callable[[JsonObject], Any] | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> ModelStreamResult:
    """Guards a streamed model call. The provider's own errors pass through.

    `execute` gives SSE as bytes or text, or a sync or async iterable of SSE pieces or of
    chunk objects. After a transform, `make_chunk` turns each new event into a chunk.
    """
    if format not in get_args(StreamFormat):
        raise ValueError(f"format must be one of {', '.join(get_args(StreamFormat))}")
    flow = Flow(control, MODEL, snapshot, mode, approval_resolver)
    request, before = await flow.judge(InterventionPoint.PRE_MODEL_CALL, model_request)
    source = await settled(execute(request))
    response, after, stream = await judge_stream(flow, source, format, make_chunk)
    return ModelStreamResult(response, before, after, stream)


async def judge_stream(
    flow: Flow, source: Any, format: StreamFormat, make_chunk: Callable[[JsonObject], Any] | None
) -> tuple[JsonValue, InterventionPointResult, bytes | list[Any]]:
    """Reads a stream and judges it. Returns the response, its result and what to release."""
    known = flow.description.get("limits") or {}
    held = _HeldStream({name: known.get(name, limit) for name, limit in _DEFAULT_LIMITS.items()})
    try:
        await _drain(source, lambda piece: held.add(piece) or not flow.enforcing)
    except NoThreadError as error:
        raise StreamingUnsupportedError(denial_for(error)) from None
    finally:
        await _close(source)
    try:
        assembled = await held.assemble(flow.operate, format)
    except StreamingUnsupportedError as refused:
        if flow.enforcing:
            raise
        return None, refused.result, held.original()
    response, result = await flow.judge(_POINT, assembled)
    if not flow.enforcing or result.verdict.decision != Decision.TRANSFORM:
        return response, result, held.original()
    form = "sse" if held.is_sse else "events"
    arguments = {"format": format, "response": response, "template": assembled, "as": form}
    rebuilt = await _member(form, flow.operate("stream_synthesize", arguments))
    if held.is_sse:
        return response, result, rebuilt.encode()
    return response, result, list(map(make_chunk, rebuilt)) if make_chunk else rebuilt


class _HeldStream:
    def __init__(self, limits: Mapping[str, int]) -> None:
        self._limits = limits
        self._sse = bytearray()
        self._chunks: list[Any] = []
        self._events: list[bytes] = []
        self._event_bytes = 0
        self._problem = ""

    @property
    def is_sse(self) -> bool:
        return not self._chunks

    def add(self, piece: Any) -> bool:
        """Returns False once reading more could not change the outcome."""
        is_text = isinstance(piece, _TEXT)
        if self._chunks if is_text else self._sse:
            self._problem = "the stream mixes SSE text with chunk objects"
        try:
            if is_text and self.is_sse:
                self._sse += piece.encode() if isinstance(piece, str) else piece
            else:
                self._chunks.append(piece)
                self._events.append(encode(_as_sent(piece)))
                self._event_bytes += len(self._events[-1])
        except Exception as error:
            self._problem = f"a chunk cannot be written as JSON: {explain(error)}"
        return not self._refusal_so_far()

    async def assemble(self, operate: Operate, format: StreamFormat) -> JsonValue:
        if denial := self._refusal_so_far():
            raise StreamingUnsupportedError(denial)
        if self.is_sse:
            content = {"sse_base64": b'"%b"' % base64.b64encode(self._sse)}
        else:
            content = {"events": b"[%b]" % b",".join(self._events)}
        arguments = {"format": format, **self._limits}
        return await _member("response", operate("stream_assemble", arguments, **content))

    def original(self) -> bytes | list[Any]:
        if self.is_sse:
            return bytes(self._sse)
        return [bytes(self._sse), *self._chunks] if self._sse else self._chunks

    def _refusal_so_far(self) -> InterventionPointResult | None:
        if self._problem:
            return refusal("streaming_unsupported", self._problem)
        for name, used in (
            ("max_stream_bytes", len(self._sse) + self._event_bytes),
            ("max_stream_events", len(self._events)),
        ):
            if used > self._limits[name]:
                detail = f"the stream is over {name} ({self._limits[name]})"
                return refusal("resource_limit_exceeded", detail)
        return None


def _as_sent(chunk: Any) -> Any:
    """Returns a client library's chunk with the names and members that the provider sent."""
    if is_pydantic(chunk):
        return chunk.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return chunk


async def _member(name: str, operation: Awaitable[JsonObject]) -> Any:
    try:
        answer = await operation
    except AgentControlError as error:
        denial = denial_for(error)
        if error.reason == "runtime_error:request_invalid":  # Here, the request is the stream.
            denial = refusal("streaming_unsupported", str(error))
        raise StreamingUnsupportedError(denial) from None
    if answer.get("result"):
        raise StreamingUnsupportedError(result_from(answer["result"]))
    if name not in answer:
        raise StreamingUnsupportedError(refusal("streaming_unsupported", f"no {name} came back"))
    return answer[name]


async def _drain(source: Any, keep: Callable[[Any], bool]) -> None:
    if isinstance(source, AsyncIterable):
        async for piece in source:
            if not keep(piece):
                return
    elif isinstance(source, Iterable) and not isinstance(source, (*_TEXT, Mapping)):
        abandoned = threading.Event()
        try:
            await in_thread(lambda: all(keep(piece) and not abandoned.is_set() for piece in source))
        finally:
            abandoned.set()
    else:
        keep(source)


async def _close(source: Any) -> None:
    """Ends the upstream request. A generator that a thread is still in refuses, and ends later."""
    if close := getattr(source, "aclose", None) or getattr(source, "close", None):
        with contextlib.suppress(Exception):
            await settled(close())
