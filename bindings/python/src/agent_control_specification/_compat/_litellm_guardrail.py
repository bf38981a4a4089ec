"""A guardrail in the LiteLLM proxy's hooks. Importing this module imports LiteLLM."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
import weakref
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._adapters._guard import tool_error_text
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._errors import AgentControlBlocked, AgentControlInterruption
from .._flow import merged
from .._generated import EnforcementMode
from .._json import is_pydantic
from .._release import Release
from .._streams import stream_setting
from .._types import JsonObject
from ._litellm_chat import Chat, PermittedCalls
from ._refusal import refused


class _WithoutLiteLLM:
    """The base where LiteLLM is not installed, so that a program can still call the hooks."""

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)


try:
    _Base: Any = importlib.import_module("litellm.integrations.custom_guardrail").CustomGuardrail
except ModuleNotFoundError as error:
    if error.name != "litellm":
        raise
    _Base = _WithoutLiteLLM

_CHAT, _EMBEDDING = ("completion", "acompletion"), ("embedding", "aembedding", "embeddings")
_HOOKS = ("pre_call", "post_call")
# What the proxy keeps beside a request: its own state, and credentials.
_NOT_REQUEST = re.compile(
    r"(litellm_)?metadata|litellm_(call_id|logging_obj|trace_id)|_litellm.*|proxy_server_request"
    r"|deployment|.*(secret.*|password|api_key|headers?|_token(?<!os_token))"
)
_CALLER = ("alias", "end_user_id", "org_id", "team_alias", "team_id", "user_email", "user_id")


class AgentControlLiteLLMGuardrail(_Base):  # type: ignore[misc]
    """Guards chat completions at every point but the lifecycle's. A block is an HTTP 400.

    Embeddings pass the model points, and other kinds of call are refused. `streaming` is
    "buffer", "fail_closed" to refuse streams, or "evaluate_only" to let them pass and judge after.
    """

    def __init__(
        self,
        control: AgentControl | None = None,
        *,
        manifest_path: str | None = None,
        mode: Mode = ENFORCE,
        snapshot: Snapshot | None = None,
        guardrail_name: str = "agent_control_specification",
        session_cache_size: int = 512,
        session_ttl_seconds: float = 1800.0,
        streaming: str = "buffer",
        reject_unknown_tool_results: bool = True,
        unbound_points: Any = "block",
        **kwargs: Any,
    ) -> None:
        with _stopping_the_proxy("event_hook" in kwargs):
            if streaming not in ("buffer", "fail_closed", "evaluate_only"):
                raise ValueError('streaming must be "buffer", "fail_closed" or "evaluate_only"')
            _check_proxy_settings(kwargs)
            if control is None and manifest_path is not None:
                control = AgentControl.from_path(manifest_path, unbound_points=unbound_points)
            if not isinstance(control, AgentControl):
                raise ValueError("pass an AgentControl, or manifest_path")
            super().__init__(guardrail_name=guardrail_name, **kwargs)
            transport = {"adapter": "litellm_proxy_guardrail", "guardrail": guardrail_name}
            self.control, self._streaming = control, streaming
            self._chat = Chat(
                control,
                merged(snapshot, {"transport": transport}),
                EnforcementMode(mode),
                PermittedCalls(int(session_cache_size), float(session_ttl_seconds)),
                caller=None,
                rejects_unknown_results=reject_unknown_tool_results is not False,
            )
        # By the request's logging object, since the proxy adds to its data after the first hook.
        self._requests: weakref.WeakKeyDictionary[Any, JsonObject] = weakref.WeakKeyDictionary()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # The proxy passes streams by a class that only inherits this hook.
        hook = "async_post_call_streaming_iterator_hook"
        setattr(cls, hook, getattr(cls, hook))

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: JsonObject, call_type: Any
    ) -> JsonObject:
        with _as_http_error():
            chat, given = self._chat_for(user_api_key_dict, data), _request_in(data)
            request, kind = given, getattr(call_type, "value", call_type)
            if kind in _CHAT:
                messages = await chat.judge_messages(given.get("messages"))
                request = given | {"messages": messages}
            elif kind not in _EMBEDDING:
                raise refused("a call other than a chat completion or an embedding")
            request = await chat.flow("pre_model_call").judge(request)
            if not isinstance(request, dict):
                raise refused("a transformed request that is not an object")
            if {"messages", "input", "model", "stream"} & set(request.get("extra_body") or ()):
                raise refused("an extra_body that replaces a part of the request")
            if request.get("stream") and self._streaming == "fail_closed":
                raise refused('with streaming="fail_closed", a stream')
        for removed in given.keys() - request.keys():
            del data[removed]
        data.update(request)
        with contextlib.suppress(TypeError):  # Outside a proxy there is no such object.
            self._requests[data.get("litellm_logging_obj")] = request
        return data

    async def async_post_call_success_hook(
        self, data: JsonObject, user_api_key_dict: Any, response: Any
    ) -> Any:
        with _as_http_error():
            chat, request = self._chat_for(user_api_key_dict, data), self._judged_request(data)
            shown = response.model_dump() if is_pydantic(response) else response
            judged = await chat.flow("post_model_call", {"model_request": request}).judge(shown)
            if not isinstance(shown, dict) or shown.get("object") != "list":
                judged = await chat.judge_choices(request, judged)
        if judged is shown:
            return response
        if not is_pydantic(response):
            return judged
        rebuilt = type(response)(**judged)
        rebuilt._hidden_params = getattr(response, "_hidden_params", {})  # It has the cost.
        return rebuilt

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: JsonObject
    ) -> AsyncIterator[Any]:
        chat = self._chat_for(user_api_key_dict, request_data)
        if self._streaming == "evaluate_only":
            chat = replace(chat, mode=EnforcementMode.EVALUATE_ONLY)
        request = self._judged_request(request_data)
        setting = stream_setting(self.control, "openai_chat", {"stream_release": "whole"})
        flow = chat.flow("post_model_call", {"model_request": request}, stream=setting)
        with _as_http_error():
            async with contextlib.aclosing(Release(flow, response)) as release:
                if not flow.enforcing:
                    async for chunk in release:
                        yield chunk
                    with contextlib.suppress(AgentControlBlocked):  # The stream has left.
                        await chat.judge_choices(request, flow.answer.get("value"))
                    return
                if self._streaming == "fail_closed":
                    raise refused('with streaming="fail_closed", a stream')
                chunks = await release.whole()
            whole = flow.answer.get("value")
            judged = await chat.judge_choices(request, whole)
        if judged is not whole or "stream" in flow.answer:
            chunks = _chunks_of(judged)
        for chunk in [chunks] if isinstance(chunks, bytes) else chunks:
            yield chunk

    async def async_post_call_failure_hook(
        self,
        request_data: JsonObject,
        original_exception: Exception,
        user_api_key_dict: Any,
        traceback_str: str | None = None,
    ) -> None:
        with contextlib.suppress(TypeError):
            self._requests.pop(request_data.get("litellm_logging_obj"), None)

    def _judged_request(self, data: JsonObject) -> JsonObject:
        key = data.get("litellm_logging_obj")
        return self._requests[key] if key in self._requests else _request_in(data)

    def _chat_for(self, caller: Any, data: JsonObject) -> Chat:
        snapshot = self._chat.snapshot | {"metadata": _metadata_in(data)}
        return replace(self._chat, snapshot=snapshot, caller=getattr(caller, "api_key", None))


@contextlib.contextmanager
def _stopping_the_proxy(is_configured: bool) -> Iterator[None]:
    """After a ValueError or a TypeError the proxy starts anyway, without the guardrail."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not is_configured:
            raise
        raise RuntimeError(f"the guardrail's settings are invalid: {error}") from error


def _check_proxy_settings(settings: Mapping[str, Any]) -> None:
    hooks = settings.get("event_hook") or _HOOKS
    if not isinstance(hooks, list | tuple) or any(hook not in hooks for hook in _HOOKS):
        raise ValueError("the proxy's mode must be [pre_call, post_call]")
    for name in ("run_in_parallel", "scan_raw_request"):
        if settings.get(name):
            raise ValueError(f"with {name}, the proxy would drop a policy's transforms")


@contextlib.contextmanager
def _as_http_error() -> Iterator[None]:
    try:
        yield
    except AgentControlInterruption as stop:
        if (fastapi := sys.modules.get("fastapi")) is None:
            raise
        text = tool_error_text(stop) if isinstance(stop, AgentControlBlocked) else str(stop)
        raise fastapi.HTTPException(400, {"error": text}) from stop


def _request_in(data: JsonObject) -> JsonObject:
    return {key: value for key, value in data.items() if not _NOT_REQUEST.fullmatch(key)}


def _metadata_in(data: JsonObject) -> JsonObject:
    """Returns the client's own metadata, and who the proxy found the client to be."""
    metadata = data.get("metadata") or {}
    if "user_api_key" not in metadata:
        return dict(metadata)
    own = dict(metadata.get("requester_metadata") or {})
    own.pop("headers", None)
    return own | {f"user_api_key_{name}": metadata.get(f"user_api_key_{name}") for name in _CALLER}


def _chunks_of(response: JsonObject) -> list[Any]:
    """Returns a stream that gives the whole response at once."""
    head: JsonObject = {key: response[key] for key in ("id", "created", "model") if key in response}
    head["object"] = "chat.completion.chunk"
    choices = []
    for at, choice in enumerate(response["choices"]):
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        choices.append({"index": at, "delta": delta, "finish_reason": choice.get("finish_reason")})
    chunks = [head | {"choices": choices}]
    if response.get("usage"):
        chunks.append(head | {"choices": [], "usage": response["usage"]})
    make = getattr(sys.modules.get("litellm"), "ModelResponseStream", dict)
    return [make(**chunk) for chunk in chunks]
