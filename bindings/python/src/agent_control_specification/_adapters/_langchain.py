"""LangChain's runnables, tools and chat models. A LangGraph graph is a runnable."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar, Unpack

from .._concurrency import finish
from .._control import AgentControl
from .._errors import AdapterUnsupportedError
from .._flow import tool_call
from .._guards import TOOL_CALL_ID_KEYWORD
from ._guard import become, control_and_target, subclass_of
from ._langchain_hooks import OWN_ADAPTERS, OWN_CALL_ID, install_hooks, seal_function
from ._langchain_run import WrappedRun
from ._langchain_tool import require_own_routes
from ._proxy import restricted, unguarded
from ._run import Adapter, AdapterOptions
from ._tool_call import ToolCall

Target = TypeVar("Target")


def guard_langchain_runnable(
    control_or_runnable: AgentControl | Target,
    runnable: Target | None = None,
    *,
    control: AgentControl | None = None,
    history_in_output: bool = True,
    **options: Unpack[AdapterOptions],
) -> Target:
    """Guards a chain, agent or graph: its input, each model and tool call, and its output."""
    control, target = control_and_target(control_or_runnable, runnable, control)
    new_run = functools.partial(
        WrappedRun, Adapter._of_wrapper(control, options), history_in_output
    )
    guarded: Target
    if _is(target, "runnables.base", "Runnable"):
        guarded = _guarded_runnable_class()(new_run, target)
        return guarded
    invoke = _ainvoke_of(target)

    async def ainvoke(input: Any, *args: Any, **keywords: Any) -> Any:
        run = new_run(None, keywords, blocking=False)
        return await run.invoke(input, lambda judged, _config: invoke(judged, *args, **keywords))

    guarded = restricted(target, {"ainvoke": ainvoke})
    return guarded


def guard_langchain_tool(
    control_or_tool: AgentControl | Target,
    tool: Target | None = None,
    *,
    control: AgentControl | None = None,
    tool_call_id: str | None = None,
    **options: Unpack[AdapterOptions],
) -> Target:
    """Returns a guarded copy of a tool, which fits wherever the tool does."""
    control, target = control_and_target(control_or_tool, tool, control)
    adapter = Adapter._of_wrapper(control, options, "raise")
    if not isinstance(getattr(target, "name", None), str):
        raise AdapterUnsupportedError(f"{type(target).__qualname__} has no name for the policy")
    tool_call(target.name, tool_call_id)
    guarded: Target
    if _is(target, "tools.base", "BaseTool"):
        guarded = _marked(target, adapter, ("invoke", "ainvoke", "run", "arun"), tool_call_id)
        for name in ("func", "coroutine"):
            if callable(getattr(guarded, name, None)):
                seal_function(guarded, name)
        return guarded
    invoke = _ainvoke_of(target)

    async def ainvoke(input: Any, *args: Any, **keywords: Any) -> Any:
        call_id = keywords.pop(TOOL_CALL_ID_KEYWORD, tool_call_id)
        call = ToolCall([adapter._guard_for(None, None).for_call(keywords)], target.name, call_id)
        return await call.run(input, lambda judged: invoke(judged, *args, **keywords))

    guarded = restricted(target, {"ainvoke": ainvoke})
    return guarded


def guard_langchain_model(
    control_or_model: AgentControl | Target,
    model: Target | None = None,
    *,
    control: AgentControl | None = None,
    **options: Unpack[AdapterOptions],
) -> Target:
    """Returns a guarded copy of a chat model. Its own `stream` gives the answer as one piece."""
    control, target = control_and_target(control_or_model, model, control)
    adapter = Adapter._of_wrapper(control, options)
    if not _is(target, "language_models.chat_models", "BaseChatModel"):
        raise AdapterUnsupportedError(
            f"{type(target).__qualname__} is not a chat model; guard the model before binding it"
        )
    guarded: Target = _marked(target, adapter, ("_generate_with_cache", "_agenerate_with_cache"))
    return guarded


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(f"langchain_core.{module}"), name, ()))


def _ainvoke_of(target: Any) -> Any:
    if not callable(getattr(target, "ainvoke", None)):
        raise AdapterUnsupportedError(f"{type(target).__qualname__} has no method 'ainvoke'")
    return target.ainvoke


def _marked(
    target: Any, adapter: Adapter, hooked: tuple[str, ...], call_id: str | None = None
) -> Any:
    """Returns a copy that the hooks guard. Its class has the mark, so its own copies keep it."""
    install_hooks()
    require_own_routes(target, hooked)
    marks = {OWN_ADAPTERS: (*getattr(target, OWN_ADAPTERS, ()), adapter), OWN_CALL_ID: call_id}
    return become(copy.copy(target), subclass_of(type(target), **marks))


@functools.cache
def _guarded_runnable_class() -> Any:
    from langchain_core.runnables import Runnable

    # The base class builds batch, stream, bind and the rest on these two methods.
    class GuardedRunnable(Runnable):  # type: ignore[misc]
        def __init__(self, new_run: Callable[..., WrappedRun], target: Any) -> None:
            self._new_run, self._target, self.name = new_run, target, target.get_name()

        def invoke(self, input: Any, config: Any = None, **keywords: Any) -> Any:
            run = self._new_run(config, keywords, blocking=True)
            return finish(run.invoke(input, functools.partial(self._target.invoke, **keywords)))

        async def ainvoke(self, input: Any, config: Any = None, **keywords: Any) -> Any:
            run = self._new_run(config, keywords, blocking=False)
            return await run.invoke(input, functools.partial(self._target.ainvoke, **keywords))

        def stream(self, input: Any, config: Any = None, **keywords: Any) -> Iterator[Any]:
            if not hasattr(self._target, "stream_mode"):
                yield from super().stream(input, config, **keywords)
                return
            items = self._new_run(config, keywords, blocking=True).stream(self._target, input)
            try:
                with contextlib.suppress(StopAsyncIteration):
                    while True:
                        yield finish(items.__anext__())
            finally:
                finish(items.aclose())

        async def astream(
            self, input: Any, config: Any = None, **keywords: Any
        ) -> AsyncIterator[Any]:
            if hasattr(self._target, "stream_mode"):
                source = self._new_run(config, keywords, blocking=False).stream(self._target, input)
            else:
                source = super().astream(input, config, **keywords)
            async with contextlib.aclosing(source) as items:
                async for item in items:
                    yield item

        # Around the guard, these would take a block for a failure and carry on.
        def with_fallbacks(self, *args: Any, **keywords: Any) -> Any:
            return GuardedRunnable(self._new_run, self._target.with_fallbacks(*args, **keywords))

        def with_retry(self, **keywords: Any) -> Any:
            return GuardedRunnable(self._new_run, self._target.with_retry(**keywords))

        def astream_events(self, *_args: Any, **_keywords: Any) -> Any:
            raise unguarded("astream_events()")

        def stream_events(self, *_args: Any, **_keywords: Any) -> Any:
            raise unguarded("stream_events()")

        def astream_log(self, *_args: Any, **_keywords: Any) -> Any:
            raise unguarded("astream_log()")

        def get_input_schema(self, config: Any = None) -> Any:
            return self._target.get_input_schema(config)

        def get_output_schema(self, config: Any = None) -> Any:
            return self._target.get_output_schema(config)

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(restricted(self._target, {}), name)

    return GuardedRunnable
