"""A LangChain tool, guarded at its body: after its schema, and before its callbacks."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection
from typing import Any

from .._concurrency import finish
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._types import JsonObject
from ._guard import rebuilding
from ._tool_call import ToolCall, ToolPaused, coerce_arguments, with_defaults


def require_own_routes(target: object, routes: Collection[str]) -> None:
    for name in routes:
        if not getattr(target, name).__module__.startswith("langchain_core."):
            raise AdapterUnsupportedError(
                f"{type(target).__qualname__} replaces {name}(), so its calls cannot be guarded; "
                "use guard_tool or guard_model_call inside it"
            )


def _with_tags(config: Any, tags: Collection[str]) -> Any:
    from langchain_core.runnables import ensure_config

    return {**(config or {}), "tags": [*ensure_config(config)["tags"], *tags]} if tags else config


class Interrupts:
    """Asks through LangGraph's `interrupt`, which hands out a task's answers by their order alone.

    `answers` outlives a retry, which must not ask again: after another pause, the first answer
    would be read for the second question. Where calls `share_a_task`, an answer names its call.
    """

    def __init__(self, answers: dict[object, Any], *, share_a_task: bool) -> None:
        self._answers, self._share_a_task = answers, share_a_task
        self.pause: BaseException | None = None

    def __call__(self, question: JsonObject) -> object:
        from langgraph.config import get_config
        from langgraph.errors import GraphInterrupt
        from langgraph.types import interrupt

        task, call_id = (
            get_config()["configurable"]["checkpoint_ns"],
            question["tool_call"].get("id"),
        )
        while call_id is None or (task, call_id) not in self._answers:
            try:
                answer = interrupt(question)
            except GraphInterrupt as pause:
                self.pause = pause
                return None
            named = answer.get("id") if isinstance(answer, dict) else None
            if named is None and call_id is None:
                return answer
            self._answers[task, named if named or self._share_a_task else call_id] = answer
        return self._answers[task, call_id]


class GuardedTool:
    """`given` is the model's arguments. `open_call` starts the judging of one attempt."""

    def __init__(
        self,
        tool: Any,
        given: Any,
        call_id: str | None,
        open_call: Callable[[], ToolCall],
        interrupts: Interrupts | None,
        blocking: bool,
    ) -> None:
        self._tool, self._given, self._call_id = tool, given, call_id
        self._open_call, self._interrupts, self._blocking = open_call, interrupts, blocking
        self._unjudged: ToolCall | None = None
        self.was_reached = False

    def view(self, tags: Collection[str] = ()) -> Any:
        """Returns the copy of the tool to run. Whatever that calls inherits the `tags`."""
        from langchain_core.tools import BaseTool

        name = "_run" if self._blocking else "_arun"
        body = getattr(self._tool, name)

        @functools.wraps(body)
        def sync_body(*args: Any, **keywords: Any) -> Any:
            return finish(self._attempt(body, args, keywords))

        @functools.wraps(body)
        async def async_body(*args: Any, **keywords: Any) -> Any:
            return await self._attempt(body, args, keywords)

        view = copy.copy(self._tool)
        vars(view)[name] = sync_body if self._blocking else async_body
        # A tool without a coroutine would move to a thread first, and call its other body.
        route = "invoke" if self._blocking else "ainvoke"
        vars(view)[route] = lambda given, config=None, **keywords: getattr(BaseTool, route)(
            view, given, _with_tags(config, tags), **keywords
        )
        return view

    async def failing(self, run: Callable[[], Any]) -> Any:
        """Runs the view. A schema's rejection is raised before the body, and is judged here."""
        try:
            return run() if self._blocking else await run()
        except Exception as error:
            if self.was_reached:
                raise
            failure = error
        call = self._open_call()
        try:
            failure = await call.judge_exception(failure, self._given)
        except AgentControlBlocked as block:
            self.was_reached = True
            return self._reported(call, block)
        raise failure

    async def release(self, output: Any) -> Any:
        """Judges the text of an error that LangChain handled, which the body never returned."""
        if self.was_reached and self._unjudged is None:
            return output
        call = self._unjudged or self._open_call()
        try:
            if not hasattr(output, "tool_call_id"):
                return await call.judge_error(output, self._given)
            content = await call.judge_error(output.content, self._given)
            return output.model_copy(update={"content": content})
        except AgentControlBlocked as block:
            return self._reported(call, block)

    async def _attempt(self, body: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        from langchain_core.tools import ToolException

        tool, call = self._tool, self._open_call()
        self.was_reached, self._unjudged = True, None
        has_artifact, artifact = tool.response_format == "content_and_artifact", None

        async def execute(judged: Any) -> Any:
            nonlocal artifact
            with rebuilding(call._before):
                positional, named = self._arguments_for(judged, args, keywords, shown)
            result = body(*positional, **named)
            result = result if self._blocking else await result
            if has_artifact:
                result, artifact = result
            return result

        try:
            shown = self._shown(args, keywords, call._enforces)
        except ValueError as misfit:
            return self._packed(self._error(str(misfit), misfit), None)
        try:
            run = (lambda judged: finish(execute(judged))) if self._blocking else execute
            result = await call.run(shown, run, (ToolException,) if tool.handle_tool_error else ())
        except ToolPaused:
            if self._interrupts is None or self._interrupts.pause is None:
                raise
            raise self._interrupts.pause from None
        except AgentControlBlocked as block:
            return self._packed(self._reported(call, block), None)
        except ToolException:
            self._unjudged = call if tool.handle_tool_error else None
            raise
        return self._packed(result, artifact)

    def _shown(self, args: tuple[Any, ...], keywords: dict[str, Any], coerces: bool) -> Any:
        """Leaves out what the host injects, such as a graph's state."""
        from langchain_core.utils.pydantic import get_fields

        tool, given = self._tool, self._given
        if args:
            return dict(zip(given, args, strict=False)) if isinstance(given, dict) else args[0]
        schema = tool.tool_call_schema
        declared = () if isinstance(schema, dict) else get_fields(schema)
        shown = {name: item for name, item in keywords.items() if name in declared or name in given}
        if coerces and isinstance(tool.args_schema, dict):
            shown = coerce_arguments(tool.args_schema, shown)
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        return with_defaults(function, shown, keywords)

    def _arguments_for(
        self, judged: Any, args: tuple[Any, ...], keywords: dict[str, Any], shown: Any
    ) -> tuple[Any, dict[str, Any]]:
        if args:
            return (judged.values() if isinstance(self._given, dict) else [judged]), keywords
        hidden = {k: v for k, v in keywords.items() if k not in shown and k not in self._given}
        return (), judged | hidden

    def _reported(self, call: ToolCall, block: AgentControlBlocked) -> Any:
        return self._error(call.report(block), block)

    def _error(self, text: str, cause: Exception) -> Any:
        """Without a call from a model, nobody is there to be told."""
        from langchain_core.messages import ToolMessage

        if self._call_id is None:
            raise cause
        return ToolMessage(text, tool_call_id=self._call_id, name=self._tool.name, status="error")

    def _packed(self, content: Any, artifact: Any) -> Any:
        return (
            (content, artifact) if self._tool.response_format == "content_and_artifact" else content
        )
