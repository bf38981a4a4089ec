"""ASGI middleware in front of the LiteLLM proxy."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Awaitable, Callable, Collection, MutableMapping
from typing import Any

from .._adapters._guard import control_and_target
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._flow import Flow, merged
from .._generated import EnforcementMode
from .._json import encode
from .._release import Release
from .._streams import stream_setting
from .._types import JsonObject
from ._refusal import refused

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_PATHS = tuple(
    f"{version}/{route}"
    for version in ("", "/v1")
    for route in ("chat/completions", "completions", "embeddings", "messages", "responses")
)
_STREAM_FORMATS = {
    "/chat/completions": "openai_chat",
    "/messages": "anthropic_messages",
    "/responses": "openai_responses",
}
# The proxy gains model routes with each release, so the routes that pass are the ones listed.
_READING = re.compile(
    r"/(|openapi\.json|routes)|(/v[12])?/(models|model|model_group|health|metrics|get|public|ui"
    r"|sso|swagger|_next|litellm-asset-prefix)(/.*)?"
)
_MANAGING = re.compile(
    r"(/v2)?/(budget|config|credentials|customer|global|key|login|model|organization|spend|tag"
    r"|team|user)(/.*)?"
)
# The proxy takes any first segment before these for a provider's or an MCP server's name.
_BEHIND_ANY_NAME = re.compile(r"/[^/]+/(v1|mcp)(/.*)?")
# Any other query can set a parameter, such as the model, that the body does not show.
_QUERY = re.compile(rb"|beta=true|api-version=[\w.-]+")
_BODY_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")


class LiteLLMProxyMiddleware:
    """Guards POST requests to `paths` at the model points, and raises if one is blocked.

    Routes that manage the proxy pass, and so do `unguarded_paths` and what is below them.
    Any other request raises `AdapterUnsupportedError`.
    """

    def __init__(
        self,
        control: AgentControl,
        app: Any,
        *,
        snapshot: Snapshot | None = None,
        mode: Mode = ENFORCE,
        paths: Collection[str] | None = None,
        unguarded_paths: Collection[str] = (),
    ) -> None:
        if isinstance(paths, str) or isinstance(unguarded_paths, str):
            raise TypeError("paths and unguarded_paths must be lists of paths")
        if not callable(app):
            raise refused(f"a {type(app).__qualname__}, which is no ASGI application,")
        self.control, self.app = control, app
        self._snapshot, self._mode = merged(snapshot), EnforcementMode(mode)
        self._paths = {path.rstrip("/") for path in (_PATHS if paths is None else paths)}
        self._unguarded = tuple(path.rstrip("/") + "/" for path in unguarded_paths)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        method, path = scope.get("method"), scope.get("path", "")
        # The proxy takes off its SERVER_ROOT_PATH, or else the server's, before it picks a route.
        root = getattr(self.app, "root_path", None) or scope.get("root_path", "")
        path = path.removeprefix(root) if path.startswith(f"{root}/") else path
        if method == "POST" and path.rstrip("/") in self._paths:
            await self._guard(path.rstrip("/"), scope, receive, send)
        elif scope["type"] == "lifespan" or self._passes(method, path):
            await self.app(scope, receive, send)
        else:
            raise refused("a route of the proxy that is in neither paths nor unguarded_paths")

    def _passes(self, method: str | None, path: str) -> bool:
        if f"{path}/".startswith(self._unguarded):
            return True
        if method is None or _BEHIND_ANY_NAME.fullmatch(path):
            return False
        is_reading = method in ("GET", "HEAD") and _READING.fullmatch(path)
        is_preflight = method == "OPTIONS" and path in self._paths
        return bool(is_reading or is_preflight or _MANAGING.fullmatch(path))

    async def _guard(self, path: str, scope: Message, receive: Receive, send: Send) -> None:
        if not _QUERY.fullmatch(scope.get("query_string", b"")):
            raise refused("a model request with a query string")
        if (body := await _read(receive)) is None:
            return
        if not isinstance(request := _parsed(body), dict):
            raise refused("a request whose body is not a JSON object")
        transport = {"adapter": "litellm_proxy", "method": "POST", "path": path}
        snapshot, options = self._snapshot | {"transport": transport}, self._stream_option(path)
        flow = Flow(self.control, "model", snapshot, self._mode, **options)
        permitted = await flow.judge(request)
        async with flow.acting():
            # Written again, so that the proxy cannot read the body in another way than we did.
            sent = encode(permitted) if flow.enforcing else body
            start, body = await self._forward(scope, receive, sent)
            body = await _judge_answer(flow, start, body)
        await send({**start, "headers": _headers_for(body, start)})
        await send({"type": "http.response.body", "body": body, "more_body": False})

    def _stream_option(self, path: str) -> JsonObject:
        """Without one, the flow refuses a request for a stream."""
        for ending, stream_format in _STREAM_FORMATS.items():
            if path.endswith(ending):
                whole = {"stream_release": "whole"}
                return {"stream": stream_setting(self.control, stream_format, whole)}
        return {}

    async def _forward(
        self, scope: Message, receive: Receive, body: bytes
    ) -> tuple[Message, bytes]:
        """Returns the start of the proxy's response, and its whole body."""
        headers = _headers_for(body, scope, b"accept-encoding", b"content-type")
        headers.append((b"content-type", b"application/json"))
        unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]
        messages: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def hold(message: Message) -> None:
            messages.append(message)

        await self.app({**scope, "headers": headers}, replay, hold)
        kinds = [message["type"] for message in messages]
        if kinds[:1] != ["http.response.start"] or set(kinds[1:]) - {"http.response.body"}:
            raise refused("an answer that is not one HTTP body")
        return messages[0], b"".join(message.get("body", b"") for message in messages[1:])


def guard_litellm_proxy(
    control_or_app: Any = None,
    app: Any = None,
    *,
    control: AgentControl | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    paths: Collection[str] | None = None,
    unguarded_paths: Collection[str] = (),
) -> LiteLLMProxyMiddleware:
    """Puts a `LiteLLMProxyMiddleware` in front of an application, by default LiteLLM's own."""
    if control_or_app is None:
        control_or_app, control = control, None
    if isinstance(control_or_app, AgentControl) and app is None:
        app = importlib.import_module("litellm.proxy.proxy_server").app
    chosen, target = control_and_target(control_or_app, app, control)
    return LiteLLMProxyMiddleware(
        chosen, target, snapshot=snapshot, mode=mode, paths=paths, unguarded_paths=unguarded_paths
    )


async def _read(receive: Receive) -> bytes | None:
    """Returns None if the client has left."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if not message.get("more_body"):
            return bytes(body)
    return None


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _headers_for(body: bytes, message: Message, *dropped: bytes) -> list[tuple[bytes, bytes]]:
    dropped += _BODY_HEADERS
    kept = [
        (name, text) for name, text in message.get("headers", ()) if name.lower() not in dropped
    ]
    return [*kept, (b"content-length", b"%d" % len(body))]


async def _judge_answer(flow: Flow, start: Message, body: bytes) -> bytes:
    """An error is judged too, because the proxy's errors can quote the model's answer."""
    headers = {name.lower(): text.lower() for name, text in start.get("headers", ())}
    if headers.get(b"content-type", b"").startswith(b"text/event-stream"):
        released = await Release(flow, body).whole()
        return released if isinstance(released, bytes) else b""
    if (answer := _parsed(body)) is None:
        if flow.enforcing and 200 <= start["status"] < 300:
            raise refused("an answer that is not JSON")
        answer = body.decode(errors="replace")
    judged = await flow.judge(answer)
    return body if judged is answer else encode(judged)
