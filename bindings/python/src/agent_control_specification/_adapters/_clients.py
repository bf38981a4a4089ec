"""The `openai` and `anthropic` clients.

Every HTTP method of these clients ends in `request`, and every answer starts in
`_process_response`. Guarding those two covers `parse`, `stream` and `with_raw_response` alike,
shows the policy what is on the wire, and leaves the client to build its own types.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Generator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar, Unpack

from .._concurrency import finish, settled
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._generated import StreamFormat
from .._guards import SNAPSHOT_KEYWORD
from .._json import encode, is_pydantic
from .._messages import stream_members
from .._protocols import ApprovalResolver, StreamOptions
from .._release import Release, is_live, passes_through
from .._results import refusal
from .._streams import stream_setting
from ._guard import (
    Guard,
    Passage,
    attribute_at,
    become,
    control_and_target,
    new_guard,
    subclass_of,
)
from ._proxy import restricted, unguarded

Client = TypeVar("Client")


@dataclass(frozen=True)
class _Endpoint:
    url: str
    format: StreamFormat
    resources: tuple[str, ...]


_ENDPOINTS = {
    "openai": (
        _Endpoint("/chat/completions", "openai_chat", ("chat.completions",)),
        _Endpoint("/responses", "openai_responses", ("responses", "beta.responses")),
    ),
    "anthropic": (_Endpoint("/v1/messages", "anthropic_messages", ("messages", "beta.messages")),),
}
_MODEL_LIST = re.compile(r"(/v1)?/models(/\w[\w.:@-]*)?")
# These run tools themselves, where no request shows it, or would retry a refusal for ever.
_TOOL_LOOPS = {
    "openai": (),
    "anthropic": (
        "beta.environments",
        "beta.messages.thread",
        "beta.messages.tool_runner",
        "beta.sessions",
    ),
}
_BODY_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


def guard_openai_client(
    control_or_client: AgentControl | Client,
    client: Client | None = None,
    *,
    control: AgentControl | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
    **streaming: Unpack[StreamOptions],
) -> Client:
    """Returns a copy of a sync or async client that guards chat completions and Responses.

    It can also list models. Any other request raises `AdapterUnsupportedError`.
    """
    control, target = control_and_target(control_or_client, client, control)
    guard = replace(new_guard(control, snapshot, mode, approval_resolver), streaming=streaming)
    guarded: Client = _guard_client(guard, target, "openai")
    return guarded


def guard_anthropic_client(
    control_or_client: AgentControl | Client,
    client: Client | None = None,
    *,
    control: AgentControl | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
    **streaming: Unpack[StreamOptions],
) -> Client:
    """Returns a copy of a sync or async client that guards Messages, also under `beta`.

    It can also list models. Any other request raises `AdapterUnsupportedError`.
    """
    control, target = control_and_target(control_or_client, client, control)
    guard = replace(new_guard(control, snapshot, mode, approval_resolver), streaming=streaming)
    guarded: Client = _guard_client(guard, target, "anthropic")
    return guarded


def _guard_client(guard: Guard, client: Any, library: str) -> Any:
    stream_members(guard.streaming)
    if not hasattr(type(client), "_process_response"):
        return _guard_lookalike(guard, client, library)
    base = type(client)
    blocking = not inspect.iscoroutinefunction(base.request)
    wire = _Wire(guard, base, library, blocking)

    def method(work: Callable[..., Any]) -> Callable[..., Any]:
        async def waiting(*args: Any, **keywords: Any) -> Any:
            return await work(*args, **keywords)

        return (lambda *args, **keywords: finish(work(*args, **keywords))) if blocking else waiting

    def guarded_copy(original: Any, **options: Any) -> Any:
        fresh = become(become(copy.copy(original), base).copy(**options), guarded_class)
        for endpoint in _ENDPOINTS[library]:
            for path in endpoint.resources:
                _adapt_resource(attribute_at(fresh, path), blocking)
        for path in _TOOL_LOOPS[library]:
            parent, _, name = path.rpartition(".")
            if (resource := attribute_at(fresh, parent)) is not None:
                setattr(resource, name, _Refused(path))
        return fresh

    guarded_class = subclass_of(
        base,
        request=method(wire.request),
        _process_response=method(wire.process_response),
        copy=guarded_copy,
        with_options=guarded_copy,
        # Each kind of socket reads this to find where to connect.
        websocket_base_url=property(_Refused("a WebSocket connection")),
    )
    return guarded_copy(client)


@dataclass
class _Exchange:
    passage: Passage
    streams: bool
    answer_was_judged: bool = False


class _Wire:
    """What a guarded client does in place of its `request` and `_process_response`."""

    def __init__(self, guard: Guard, base: Any, library: str, blocking: bool) -> None:
        self._guard, self._base, self._library, self._blocking = guard, base, library, blocking
        self._formats = {endpoint.url: endpoint.format for endpoint in _ENDPOINTS[library]}
        self._exchange: ContextVar[_Exchange | None] = ContextVar("exchange", default=None)

    async def request(self, client: Any, cast_to: Any, options: Any, **keywords: Any) -> Any:
        verb, url = options.method.upper(), options.url.partition("?")[0]
        exchange = None
        if verb != "GET" or not _MODEL_LIST.fullmatch(url):
            if verb != "POST" or url not in self._formats:
                raise unguarded(f"{verb} {url}")
            options, exchange = await self._judge_request(client, options, self._formats[url])
        token = self._exchange.set(exchange)
        try:
            async with exchange.passage.acting() if exchange else contextlib.nullcontext():
                answer = await settled(self._base.request(client, cast_to, options, **keywords))
                if exchange is not None and not exchange.answer_was_judged:
                    raise unguarded("an answer that the client's middleware made")
        finally:
            self._exchange.reset(token)
        return answer

    async def _judge_request(
        self, client: Any, options: Any, stream_format: StreamFormat
    ) -> tuple[Any, _Exchange]:
        if options.files or options.content or not isinstance(options.json_data, Mapping):
            raise unguarded("a request whose body is not a JSON object")
        guard, options = self._guard, options.model_copy()
        body = {**options.json_data, **(options.extra_json or {})}
        if isinstance(body.get(SNAPSHOT_KEYWORD), _CallSnapshot):
            guard = guard.with_snapshot(body.pop(SNAPSHOT_KEYWORD).snapshot)
        options.json_data, options.extra_json = body, None
        if hasattr(client, "_copy_and_prepare"):  # Where anthropic reads files and iterators.
            options = await settled(client._copy_and_prepare(options))
        passage = _model_call(guard, stream_format, self._blocking)
        options.json_data = await passage._judge(passage._before, _as_sent(options.json_data))
        streams = isinstance(options.json_data, Mapping) and options.json_data.get("stream")
        return options, _Exchange(passage, bool(streams))

    async def process_response(self, client: Any, *, response: Any, **keywords: Any) -> Any:
        exchange = self._exchange.get()
        if exchange is not None and exchange.streams and passes_through(exchange.passage._flows[0]):
            exchange.answer_was_judged = True
        elif exchange is not None and response.is_success:
            headers = response.headers.multi_items()
            judged = type(response)(
                response.status_code,
                headers=[header for header in headers if header[0] not in _BODY_HEADERS],
                request=response.request,
                extensions=response.extensions,
                **await self._judged_body(exchange, response),
            )
            judged.elapsed = getattr(response, "_elapsed", None)
            response, exchange.answer_was_judged = judged, True
        return await settled(self._base._process_response(client, response=response, **keywords))

    async def _judged_body(self, exchange: _Exchange, response: Any) -> dict[str, Any]:
        """Returns the keyword that gives the new response its body."""
        flow = exchange.passage._flows[0]
        if not exchange.streams or not is_live(flow):
            return {"content": await self._judge_whole(exchange, response)}
        http = sys.modules[type(response).__module__]
        if self._blocking:
            return {"stream": _live_body(http.SyncByteStream)(flow, _ResponseBytes(response))}
        return {"stream": _live_body(http.AsyncByteStream)(flow, _AsyncResponseBytes(response))}

    async def _judge_whole(self, exchange: _Exchange, response: Any) -> Any:
        passage, blocking = exchange.passage, self._blocking
        http, library = sys.modules[type(response).__module__], sys.modules[self._library]
        try:
            if not exchange.streams:
                body = response.read() if blocking else await response.aread()
                return await _judge_json(passage, body)
            source = response.iter_bytes() if blocking else response.aiter_bytes()
            return await Release(passage._flows[0], source).whole()
        except http.TimeoutException as error:
            raise library.APITimeoutError(request=response.request) from error
        except http.RequestError as error:
            raise library.APIConnectionError(request=response.request) from error
        finally:
            await settled(response.close() if blocking else response.aclose())


def _model_call(guard: Guard, stream_format: StreamFormat, blocking: bool = False) -> Passage:
    stream = stream_setting(guard.control, stream_format, guard.streaming)
    return Passage([guard], "model", blocking=blocking, stream=stream)


@functools.cache
def _live_body(byte_stream: type) -> type:
    """The HTTP library takes only its own kinds of stream, and closes one with its response."""
    return type("ReleasedBody", (Release, byte_stream), {})


class _ResponseBytes:
    """A response's body. Closing it ends the request, even if nothing has been read."""

    def __init__(self, response: Any) -> None:
        self._response = response

    def __iter__(self) -> Any:
        return self._response.iter_bytes()

    def close(self) -> Any:
        return self._response.close()


class _AsyncResponseBytes(_ResponseBytes):
    def __aiter__(self) -> Any:
        return self._response.aiter_bytes()

    def close(self) -> Any:
        return self._response.aclose()


async def _judge_json(passage: Passage, body: bytes) -> bytes:
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        if not passage._flows[0].enforcing:
            return body
        denial = refusal("adapter_unsupported", "the provider's answer is not JSON")
        raise AgentControlBlocked(passage._after, denial) from None
    released = await passage._judge(passage._after, answer)
    return body if released is answer else encode(released)


def _as_sent(value: Any) -> Any:
    """Copies a request without the library's placeholders for omitted members."""
    if is_pydantic(value):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    if isinstance(value, Mapping):
        omitted = ("Omit", "NotGiven")
        return {key: _as_sent(v) for key, v in value.items() if type(v).__name__ not in omitted}
    return [_as_sent(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class _CallSnapshot:
    """Rides in `extra_body` as far as `request`. JSON from elsewhere cannot pose as one."""

    snapshot: Snapshot | None


def _adapt_resource(resource: Any, blocking: bool) -> None:
    for name in ("create", "parse", "stream"):
        if method := getattr(resource, name, None):
            setattr(resource, name, _accepting_snapshot(method, blocking and name == "create"))


def _accepting_snapshot(method: Callable[..., Any], may_be_awaited: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **keywords: Any) -> Any:
        if SNAPSHOT_KEYWORD in keywords:
            rider = {SNAPSHOT_KEYWORD: _CallSnapshot(keywords.pop(SNAPSHOT_KEYWORD))}
            keywords["extra_body"] = {**(keywords.get("extra_body") or {}), **rider}
        answer = method(*args, **keywords)
        if not may_be_awaited or not asyncio._get_running_loop() or inspect.isawaitable(answer):
            return answer
        kind: type = type(answer)
        is_plain = is_pydantic(answer) or kind.__name__ == "Stream"
        return become(answer, _awaitable(kind)) if is_plain else answer

    return call


@functools.cache
def _awaitable(kind: type) -> type:
    """Programs written for other ACS SDKs await `create` even on a sync client."""

    def wait(answer: Any) -> Generator[None, None, Any]:
        yield from ()
        return become(answer, kind)

    def pickle_as_base(answer: Any, _protocol: int) -> Any:
        return copy.copy, (become(copy.copy(answer), kind),)

    pickling = {"__reduce_ex__": pickle_as_base} if hasattr(kind, "model_dump") else {}
    return subclass_of(kind, __await__=wait, **pickling)


class _Refused:
    """Stands for a method, or for a resource and all that is below it."""

    def __init__(self, route: str) -> None:
        self._route = route

    def __getattr__(self, name: str) -> _Refused:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Refused(f"{self._route}.{name}")

    def __call__(self, *_args: Any, **_keywords: Any) -> NoReturn:
        raise unguarded(self._route)


def _guard_lookalike(guard: Guard, client: Any, library: str) -> Any:
    """Guards an object that only has the client's `create` methods. They become async."""
    routes = {
        f"{path}.create": _guard_create(guard, create, endpoint.format)
        for endpoint in _ENDPOINTS[library]
        for path in endpoint.resources
        if callable(create := attribute_at(client, f"{path}.create"))
    }
    if not routes:
        raise AdapterUnsupportedError(f"{type(client).__qualname__} is not an {library} client")
    return restricted(client, routes, harmless=("close",))


def _guard_create(guard: Guard, create: Callable[..., Any], stream_format: StreamFormat) -> Any:
    async def guarded(*args: Any, **keywords: Any) -> Any:
        passage = _model_call(guard.for_call(keywords), stream_format)
        if args:
            call = await passage._judge(passage._before, {"args": list(args), "kwargs": keywords})
            args, keywords = call["args"], call["kwargs"]
        else:
            keywords = await passage._judge(passage._before, keywords)
        async with passage.acting():
            answer = await settled(create(*args, **keywords))
            if keywords.get("stream"):
                flow = passage._flows[0]
                if passes_through(flow):
                    return answer
                release = Release(flow, answer)
                return release if is_live(flow) and flow.enforcing else await release.whole()
        return _in_class_of(answer, await passage._judge(passage._after, answer))

    return guarded


def _in_class_of(original: Any, judged: Any) -> Any:
    """Gives a transformed response its class again, unless the class refuses it."""
    kind = type(original)
    if isinstance(judged, dict) and not isinstance(original, dict) and hasattr(kind, "model_dump"):
        with contextlib.suppress(Exception):
            return (
                kind.model_validate(judged) if hasattr(kind, "model_validate") else kind(**judged)
            )
    return judged
