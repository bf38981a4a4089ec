"""A client for `acs serve`."""

from __future__ import annotations

import contextlib
import json
import os
import urllib.parse
import weakref
from collections import deque
from typing import TYPE_CHECKING

from ._client import DescribedClient
from ._concurrency import call_host
from ._json import encode
from ._library import AgentControlError
from ._results import InterventionPointResult, denial_for, refusal, result_from, unencodable
from ._threads import NoThreadError
from ._types import JsonObject, required

if TYPE_CHECKING:
    import http.client
    import ssl

# How a connection fails that the server closed while it was idle.
_STALE: tuple[type[Exception], ...] = (ConnectionError,)
with contextlib.suppress(ImportError):  # Python can be built without OpenSSL.
    from ssl import SSLEOFError

    _STALE += (SSLEOFError,)

_MAX_ANSWER_BYTES = 256 << 20
_MAX_IDLE_CONNECTIONS = 16
_FAILED = "runtime_error:policy_invocation_failed"
_OPERATIONS = "/v1/operations/"
_STATUS_CAUSES = {
    404: "; check the URL, and upgrade the server if it is older than this package",
    503: "; it is overloaded or stopping",
}

_Response = tuple[bytes, str | None]
"""A body, and the digest of the policies that gave it."""


class _BadAnswerError(Exception):
    """The message is our own, so it is safe for diagnostics."""


class HttpRuntimeClient(DescribedClient):
    """Asks an `acs serve` server. Any failure denies with `policy_invocation_failed`.

    The server also runs the enforcement machine, so this client needs no native library.
    It follows no redirect and uses no proxy. `timeout` is in seconds, for a whole request
    from the moment that it has a thread.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        timeout: float = 35.0,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        self._url = urllib.parse.urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("url must start with http:// or https:// and name a host")
        if self._url.username is not None or self._url.query:
            raise ValueError("url cannot have credentials or a query; pass token instead")
        self._headers = {"Content-Type": "application/json"}
        if token is not None:
            if not (token and token.isascii() and token.isprintable()):
                raise ValueError("token must be printable ASCII, without a line ending")
            self._headers["Authorization"] = f"Bearer {token}"
        self._timeout, self._ssl_context = timeout, ssl_context
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._pid = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        """Closes the idle connections."""
        _close_all(self._idle)

    async def _evaluate(self, request: JsonObject) -> InterventionPointResult:
        try:
            # A frame could come from another version of the library than this process has.
            body = encode({**request, "include_policy_input": True})
        except Exception as error:
            return denial_for(unencodable(error))
        try:
            answer, digest = await self._fetch("/v1/evaluate", body, request["intervention_point"])
            members = {**json.loads(answer), "policy_digest": digest}
            result = result_from(members)
        except Exception as error:
            return refusal("policy_invocation_failed", self._explain(error))
        vars(result)["_members"] = members
        return result

    async def _describe(self) -> JsonObject:
        # Never cached, because the server can reload.
        try:
            description: JsonObject = json.loads((await self._fetch("/v1/describe", None))[0])
            required(description, "points", dict)
        except Exception as error:
            raise AgentControlError(self._explain(error), _FAILED) from None
        return description

    async def _call(self, operation: bytes, arguments: bytes, point: object = None) -> bytes:
        is_step = operation == b"flow"
        if is_step:
            arguments = b'{"include_policy_input":true,%b' % arguments[1:]
        try:
            answer, _ = await self._fetch(_OPERATIONS + operation.decode(), arguments, point)
            if is_step:
                _check_step(answer := answer.rstrip())
        except Exception as error:
            raise AgentControlError(self._explain(error), _FAILED) from None
        return answer

    def _explain(self, error: Exception) -> str:
        if isinstance(error, NoThreadError):
            return f"the server at {self._url.netloc} was not asked, because {error}"
        if isinstance(error, _BadAnswerError):
            cause = str(error)
        elif isinstance(error, TimeoutError):
            cause = f"no answer within {self._timeout} seconds"
        elif isinstance(error, OSError):
            cause = error.strerror or type(error).__name__
        else:
            cause = f"the answer is not that of `acs serve` ({type(error).__name__})"
        return f"the server at {self._url.netloc}: {cause}"

    async def _fetch(self, path: str, body: bytes | None, point: object = None) -> _Response:
        if self._pid != os.getpid():
            # Sharing a parent's socket would cross two processes' answers.
            self.close()
            self._pid = os.getpid()
        # An annotator that hangs on the server must not take the threads of other points.
        lane = self._url, path, str(getattr(point, "value", point))
        outcome = await call_host(self._send, path, body, timeout=self._timeout, lane=lane)
        if outcome.timed_out:
            raise TimeoutError
        response: _Response = outcome.unwrap()
        return response

    def _send(self, path: str, body: bytes | None) -> _Response:
        # There may be no idle connection, or the server may have closed it.
        with contextlib.suppress(IndexError, *_STALE):
            return self._exchange(self._idle.pop(), path, body)
        return self._exchange(self._connect(), path, body)

    def _connect(self) -> http.client.HTTPConnection:
        import http.client

        if self._url.scheme == "http":
            return http.client.HTTPConnection(self._url.netloc, timeout=self._timeout)
        return http.client.HTTPSConnection(
            self._url.netloc, timeout=self._timeout, context=self._ssl_context
        )

    def _exchange(
        self, connection: http.client.HTTPConnection, path: str, body: bytes | None
    ) -> _Response:
        method, is_operation = "GET" if body is None else "POST", path.startswith(_OPERATIONS)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(connection.close)
            connection.request(method, self._url.path.rstrip("/") + path, body, self._headers)
            with connection.getresponse() as response:
                # The machine is told of a value that was too large to send.
                if response.status != 200 and not (is_operation and response.status == 413):
                    cause = _STATUS_CAUSES.get(response.status, "")
                    raise _BadAnswerError(f"HTTP status {response.status}{cause}")
                answer = response.read(_MAX_ANSWER_BYTES)
                if response.read(1):
                    raise _BadAnswerError(f"the answer is over {_MAX_ANSWER_BYTES} bytes")
            if len(self._idle) < _MAX_IDLE_CONNECTIONS:
                cleanup.pop_all()
                self._idle.append(connection)
            return answer, response.getheader("Acs-Policy-Digest")


def _check_step(answer: bytes) -> None:
    """Raises unless all that a flow will read is there. It trusts only the library's JSON."""
    members = json.loads(answer)
    if "error" in members:
        required(members["error"], "message", str)
        required(members["error"], "reason", str)
        return
    _, result, state = answer.split(b"\n")
    if not result.startswith(b'"result":') or not state.startswith(b'"state":'):
        raise ValueError
    required(members, "intervention_point", str)
    if name := {"edit": "edits", "suspend": "record"}.get(required(members, "action", str)):
        required(members, name, object)
    if members["result"] is not None:
        result_from(members["result"])


def _close_all(connections: deque[http.client.HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().close()
