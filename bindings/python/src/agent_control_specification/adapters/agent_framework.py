"""Middleware for Microsoft Agent Framework."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any, Unpack

import agent_framework
from agent_framework import (
    AgentMiddleware,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionMiddleware,
    Message,
    MiddlewareTermination,
    ResponseStream,
)

from .._adapters._guard import raised_as, rebuilding
from .._adapters._model_call import Path
from .._adapters._text import as_text
from .._adapters._tool_call import with_defaults
from .._adapters._versions import require, unsupported
from .._control import ENFORCE, AgentControl
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._generated import InterventionPoint
from . import TEXT, Adapter, AdapterOptions, ModelCall, ResponseShape, Run, ToolPaused

__all__ = ["AcsMiddleware"]

_FRAME = {"messages": [{"role": "assistant", "contents": [{"type": "text", "text": TEXT}]}]}


class AcsMiddleware(AgentMiddleware):  # type: ignore[misc]
    """Guards an agent's input, model calls, tool calls and output. Put it last in `middleware`."""

    def __init__(self, control: AgentControl, **options: Unpack[AdapterOptions]) -> None:
        require("agent-framework-core", agent_framework, "MiddlewareFailure")
        self._adapter = Adapter(control, **options)

    async def process(self, context: Any, call_next: Any) -> None:
        conversation = getattr(context.session, "session_id", None)
        run = await self._adapter.start(context.function_invocation_kwargs, conversation)
        is_per_call = getattr(context.agent, "require_per_service_call_history_persistence", False)
        if is_per_call and run._guard.mode is ENFORCE and (run._judges_run or run._guards["model"]):
            raise AdapterUnsupportedError(
                "require_per_service_call_history_persistence stores answers before any verdict"
            )
        context.messages = [await _judged_input(run, message) for message in context.messages]
        model, others = _Model(run), context.client_kwargs.get("middleware") or ()
        context.client_kwargs["middleware"] = [*others, model, _Tool(run)]

        def require_model_was_reached(answer: Any) -> Any:
            if answer.text and not model.was_reached:
                raise unsupported(
                    "agent-framework-core", "gave an answer that passed no ChatMiddleware"
                )
            return answer

        context.stream_update_transforms.append(require_model_was_reached)
        await call_next()
        if not context.stream and context.result is not None:
            require_model_was_reached(context.result)


async def _judged_input(run: Run, message: Any) -> Any:
    if not _is_input(message):
        return message
    given = _plain(message.contents)
    if (judged := await run.judge_input(given)) is given:
        return message
    with rebuilding(InterventionPoint.INPUT):
        return Message.from_dict(message.to_dict() | {"contents": _as_dicts(judged)})


def _texts(response: Any) -> Iterator[Path]:
    for index, message in enumerate(response["messages"]):
        for at, content in enumerate(message["contents"]):
            if content["type"] == "text":
                yield ("messages", index, "contents", at, "text")


def _calls_tools(response: Any) -> bool:
    contents = (content for message in response["messages"] for content in message["contents"])
    return any(c["type"] == "function_call" and not c.get("informational_only") for c in contents)


_SHAPE = ResponseShape(_texts, _calls_tools)


class _Model(ChatMiddleware):  # type: ignore[misc]
    def __init__(self, run: Run) -> None:
        self._run, self.was_reached = run, False

    async def process(self, context: Any, call_next: Any) -> None:
        run, options, self.was_reached = self._run, context.options or {}, True
        if run.input is None:  # The run goes on after an approval.
            run.input = next(
                (_plain(m.contents) for m in reversed(context.messages) if _is_input(m)), None
            )
        structured = options.get("response_format") is not None
        call = run.model_call(_SHAPE, streamed=context.stream, structured=structured)
        shown = {
            "instructions": options.get("instructions"),
            "messages": [message.to_dict() for message in context.messages if call._flows],
        }
        fixed = {
            "model": options.get("model") or getattr(context.client, "model", None),
            "tools": [
                tool if isinstance(tool, dict) else {"name": getattr(tool, "name", None)}
                for tool in options.get("tools") or ()
            ],
        }
        request = await call.judge_request(shown, fixed)
        with rebuilding(call._before):
            if request["messages"] is not shown["messages"]:
                context.messages = [Message.from_dict(message) for message in request["messages"]]
            if request["instructions"] is not shown["instructions"]:
                context.options = {**options, "instructions": request["instructions"]}
        async with call.acting():
            await call_next()
        if context.stream:
            context.result = _guarded_stream(call, context.result, options)
        else:
            context.result = await _judged(call, context.result, options)


async def _judged(call: ModelCall, response: Any, options: Any) -> Any:
    counts = response.usage_details or {}
    usage = {f"{kind}_tokens": counts.get(f"{kind}_token_count") for kind in ("input", "output")}
    shown = [message.to_dict() for message in response.messages]
    answer = await call.judge_response({"messages": shown}, {"usage": usage})
    if not call.changed:
        return response
    # A new one, since the old has the provider's own response and what was parsed from it.
    kept = (
        "response_id",
        "conversation_id",
        "model",
        "created_at",
        "finish_reason",
        "usage_details",
    )
    with rebuilding(call._after):
        messages = [Message.from_dict(message) for message in answer["messages"]]
    members = {name: getattr(response, name) for name in kept}
    return ChatResponse(
        messages=messages, response_format=options.get("response_format"), **members
    )


def _guarded_stream(call: ModelCall, source: Any, options: Any) -> Any:
    finished = []

    async def updates() -> AsyncIterator[Any]:
        held, has_released, like = [], False, None
        try:
            async for update in source:
                if not call.holds:
                    yield update
                    continue
                held.append(like := update)
                if text := await call.release(update.text, _FRAME):
                    has_released = True
                    yield _update([Content.from_text(text)], update)
            finished.append(
                response := await _judged(call, await source.get_final_response(), options)
            )
        finally:
            await call.report_failure()
            await source.close()
        if not call.changed and not has_released:
            for update in held:
                yield update
            return
        contents = [content for message in response.messages for content in message.contents]
        if has_released:
            contents = [Content.from_text(call.rest), *(c for c in contents if c.type != "text")]
        if response.usage_details:
            contents.append(Content.from_usage(response.usage_details))
        yield _update(
            contents,
            like,
            finish_reason=response.finish_reason,
            conversation_id=response.conversation_id,
        )

    return ResponseStream(updates(), finalizer=lambda _updates: finished[0])


def _update(contents: list[Any], like: Any, **members: Any) -> Any:
    kept = {
        name: getattr(like, name, None)
        for name in ("response_id", "message_id", "model", "created_at")
    }
    return ChatResponseUpdate(contents=contents, role="assistant", **kept, **members)


class _Tool(FunctionMiddleware):  # type: ignore[misc]
    def __init__(self, run: Run) -> None:
        self._run = run

    async def process(self, context: Any, call_next: Any) -> None:
        with raised_as(agent_framework.MiddlewareFailure):
            await self._call(context, call_next)

    async def _call(self, context: Any, call_next: Any) -> None:
        tool, call_id = context.function, context.metadata.get("call_id")
        answer = getattr(context.metadata.get("approval_response"), "approved", None)
        confirmed = answer is True and tool.approval_mode == "always_require"
        call = self._run.tool_call(
            tool.name, call_id, approval=lambda _question: answer, confirmed=confirmed
        )
        declared = tool.parameters().get("properties", {})
        defaults = {
            name: own["default"] for name, own in declared.items() if own.get("default") is not None
        }
        shown = defaults | with_defaults(tool.func, dict(context.arguments))
        given: list[Any] = []

        async def execute(judged: Any) -> Any:
            if judged is not shown:
                context.arguments = judged
            await call_next()
            given.append(_plain(context.result))
            return given[0]

        try:
            result = await call.run(
                shown, execute, (MiddlewareTermination, agent_framework.MiddlewareFailure)
            )
            if result is not given[0]:
                with rebuilding(call._after):
                    context.result = [Content.from_dict(content) for content in _as_dicts(result)]
        except AgentControlBlocked as block:
            context.result = call.report(block)
        except ToolPaused as pause:
            asked = Content.from_function_call(
                call_id, tool.name, arguments=dict(context.arguments)
            )
            asked.id = context.metadata.get("function_call_occurrence_id")
            request = {
                "id": asked.id or call_id,
                "function_call": asked,
                "additional_properties": pause.question,
            }
            context.result = Content.from_function_approval_request(**request)
            raise MiddlewareTermination("a policy asks for approval") from None


def _is_input(message: Any) -> bool:
    answers = all(content.type == "function_approval_response" for content in message.contents)
    return message.role == "user" and not answers


def _plain(contents: Any) -> Any:
    """One text is shown as that text, so that a policy reads it as in any other framework."""
    if not isinstance(contents, list) or not all(
        isinstance(content, Content) for content in contents
    ):
        return contents
    if [content.type for content in contents] == ["text"]:
        return contents[0].text
    return [content.to_dict() for content in contents]


def _as_dicts(judged: Any) -> Any:
    return judged if isinstance(judged, list) else [{"type": "text", "text": as_text(judged)}]
