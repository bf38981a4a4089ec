"""Guards LangChain's tools and chat models where all of their calls pass."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from .._concurrency import finish, settled
from .._errors import AdapterUnsupportedError
from .._guards import SNAPSHOT_KEYWORD, TOOL_CALL_ID_KEYWORD
from ._langchain_tool import GuardedTool, Interrupts
from ._model_call import ModelCall
from ._proxy import unguarded
from ._scope import Guards, current_scope, guards_for, hook
from ._tool_call import ToolCall
from ._versions import require

# Class attributes of a tool or model that was wrapped by itself.
OWN_ADAPTERS = "_agent_control_adapters"
OWN_CALL_ID = "_agent_control_call_id"
MODEL_CALLS = "model calls"

_Method = Callable[..., Any]
_running_tool: ContextVar[Any] = ContextVar("agent_control_running_tool", default=None)


@functools.cache
def install_hooks() -> None:
    from langchain_core.language_models import BaseChatModel, BaseLLM
    from langchain_core.tools import BaseTool, StructuredTool, Tool

    require("langchain-core", BaseTool, "_filter_injected_args")
    patch = functools.partial(hook, "langchain-core")
    patch(BaseTool, "run", _guarding("tool", _call_tool, blocking=True))
    patch(BaseTool, "arun", _guarding("tool", _call_tool, blocking=False))
    # These would move to a thread first, away from the loop that async approvers live on.
    for kind in (StructuredTool, Tool):
        patch(kind, "ainvoke", _when_guarded("tool", BaseTool.ainvoke))
    patch(BaseChatModel, "_generate_with_cache", _guarding("model", _call_model, blocking=True))
    patch(BaseChatModel, "_agenerate_with_cache", _guarding("model", _call_model, blocking=False))
    patch(BaseChatModel, "stream", _when_guarded("model", _stream_whole))
    patch(BaseChatModel, "astream", _when_guarded("model", _astream_whole))
    for name in ("_iter_v2_events", "_aiter_v2_events"):
        patch(BaseChatModel, name, _when_guarded("model", _refuse_model_events))
    for name in ("generate", "agenerate", "stream", "astream"):
        patch(BaseLLM, name, _when_guarded("model", _refuse_text_model))


def run_context(config: Any, given: Any = None) -> tuple[Any, object]:
    """Returns the application's context, or else `configurable`, and the thread's id."""
    if "langchain_core" not in sys.modules:
        return given, None
    from langchain_core.runnables import ensure_config

    configurable = ensure_config(config)["configurable"]
    if given is None and (graphs := sys.modules.get("langgraph.runtime")):
        with contextlib.suppress(RuntimeError):
            given = getattr(graphs.get_runtime(), "context", None)
    return (configurable if given is None else given), configurable.get("thread_id")


def seal_function(tool: Any, name: str) -> None:
    """Keeps a guarded tool's `func` or `coroutine` from being called around the policy."""
    function, kind = getattr(tool, name), type(tool)

    @functools.wraps(function)
    def sealed(*args: Any, **keywords: Any) -> Any:
        if not isinstance(_running_tool.get(), kind):
            raise unguarded(f"a tool's {name}()")
        return function(*args, **keywords)

    setattr(tool, name, sealed)


def _when_guarded(kind: str, replacement: _Method) -> Callable[[_Method], _Method]:
    def wrap(original: _Method) -> _Method:
        def method(self: Any, /, *args: Any, **keywords: Any) -> Any:
            is_guarded = guards_for(kind) or hasattr(type(self), OWN_ADAPTERS)
            return (replacement if is_guarded else original)(self, *args, **keywords)

        return _of_the_same_kind(original, method)

    return wrap


def _of_the_same_kind(original: _Method, method: _Method) -> _Method:
    """LangChain inspects a method to learn how to call it, also outside guarded runs."""

    async def coroutine(*args: Any, **keywords: Any) -> Any:
        return await method(*args, **keywords)

    def generator(*args: Any, **keywords: Any) -> Iterator[Any]:
        yield from method(*args, **keywords)

    async def async_generator(*args: Any, **keywords: Any) -> AsyncIterator[Any]:
        async with contextlib.aclosing(method(*args, **keywords)) as items:
            async for item in items:
                yield item

    if inspect.iscoroutinefunction(original):
        return coroutine
    if inspect.isasyncgenfunction(original):
        return async_generator
    return generator if inspect.isgeneratorfunction(original) else method


def _guarding(kind: str, call: _Method, *, blocking: bool) -> Callable[[_Method], _Method]:
    def wrap(original: _Method) -> _Method:
        def guarded(self: Any, /, *args: Any, **keywords: Any) -> Any:
            context = run_context(keywords.get("config"))
            adapters = getattr(type(self), OWN_ADAPTERS, ())
            own = tuple(replace(adapter._guard_for(*context), stops=None) for adapter in adapters)
            *outer, inner = guards_for(kind, own)
            guards = (*outer, inner.with_snapshot(keywords.pop(SNAPSHOT_KEYWORD, None)))
            work = call(original, self, guards, blocking, *args, **keywords)
            return finish(work) if blocking else work

        return _when_guarded(kind, guarded)(original)

    return wrap


def _stream_whole(model: Any, /, *args: Any, **keywords: Any) -> Iterator[Any]:
    yield _as_chunk(model.invoke(*args, **keywords))


async def _astream_whole(model: Any, /, *args: Any, **keywords: Any) -> AsyncIterator[Any]:
    yield _as_chunk(await model.ainvoke(*args, **keywords))


def _as_chunk(message: Any) -> Any:
    """Parsers of a stream find tool calls only in a chunk."""
    from langchain_core.messages import AIMessage, AIMessageChunk

    if type(message) is not AIMessage:
        return message
    fields = {name: value for name, value in message if name != "type"}
    return AIMessageChunk(**fields, chunk_position="last")


def _refuse_model_events(*_args: Any, **_keywords: Any) -> None:
    raise AdapterUnsupportedError("a model's own event stream is not guarded; use stream()")


def _refuse_text_model(*_args: Any, **_keywords: Any) -> None:
    raise AdapterUnsupportedError("a text completion model is not guarded; use a chat model")


async def _call_tool(
    run: _Method,
    tool: Any,
    guards: Guards,
    blocking: bool,
    /,
    tool_input: Any,
    *args: Any,
    **keywords: Any,
) -> Any:
    model_call_id = keywords.get("tool_call_id")
    call_id = keywords.pop(TOOL_CALL_ID_KEYWORD, model_call_id or getattr(tool, OWN_CALL_ID, None))
    given = tool._filter_injected_args(tool_input) if isinstance(tool_input, dict) else tool_input
    interrupts = Interrupts(current_scope().notes, share_a_task=True)
    guarded = GuardedTool(
        tool,
        given,
        model_call_id,
        lambda: ToolCall(guards, tool.name, call_id, approval=interrupts, blocking=blocking),
        interrupts,
        blocking,
    )
    token = _running_tool.set(tool)
    try:
        output = await guarded.failing(lambda: run(guarded.view(), tool_input, *args, **keywords))
    finally:
        _running_tool.reset(token)
    return await guarded.release(output)


async def _call_model(
    generate: _Method,
    model: Any,
    guards: Guards,
    blocking: bool,
    /,
    messages: list[Any],
    stop: Any = None,
    run_manager: Any = None,
    **keywords: Any,
) -> Any:
    from langchain_core.outputs import ChatGeneration

    from ._langchain_model import SHAPE, Relay, is_streamed, judge_messages, judge_replies

    streamed = is_streamed(run_manager)
    call = ModelCall(guards, SHAPE, streamed=streamed, blocking=blocking)
    relay, relaying = Relay(call, run_manager, blocking, streamed), None
    if run_manager is not None:
        current_scope().notes.get(MODEL_CALLS, set()).discard(run_manager.run_id)
    if streamed:
        relaying = type(run_manager)(
            run_id=run_manager.run_id, handlers=[relay], inheritable_handlers=[]
        )
    messages = await judge_messages(call, model, messages, keywords.get("tools") or [])
    async with call.acting():
        result = await settled(
            generate(model, messages, stop=stop, run_manager=relaying, **keywords)
        )
    replies = await judge_replies(call, [generation.message for generation in result.generations])
    await relay.end(replies[0])
    if not call.changed:
        return result
    return result.model_copy(
        update={"generations": [ChatGeneration(message=reply) for reply in replies]}
    )
