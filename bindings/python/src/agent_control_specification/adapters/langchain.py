"""Middleware for LangChain's `create_agent`."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)
from langgraph.channels.untracked_value import UntrackedValue
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from pydantic import TypeAdapter

from .._adapters._guard import raised_as, rebuilding
from .._adapters._langchain_model import (
    SHAPE,
    Relay,
    is_streamed,
    judge_messages,
    judge_replies,
    without_stale_copies,
)
from .._adapters._langchain_tool import GuardedTool, Interrupts, require_own_routes
from .._adapters._text import as_text
from .._adapters._versions import require
from .._concurrency import finish, settled
from .._control import ENFORCE, AgentControl
from .._errors import AdapterUnsupportedError, AgentControlInterruption
from .._generated import InterventionPoint
from .._json import decode, encode
from . import Adapter, AdapterOptions, Run

__all__ = ["AcsMiddleware"]

_OUT_OF_REACH = "another middleware answered a tool call in its place; put AcsMiddleware last"
_SEAL = "agent_control"
_SILENT = ("agent_control:in_tool", TAG_NOSTREAM)


class _State(AgentState):  # type: ignore[misc]
    agent_control_block: NotRequired[Annotated[Any, UntrackedValue, PrivateStateAttr]]  # type: ignore[valid-type]


class AcsMiddleware(AgentMiddleware):  # type: ignore[misc]
    """Guards an agent's input, model calls, tool calls and output. Put it last in `middleware`."""

    state_schema = _State

    def __init__(self, control: AgentControl, **options: Unpack[AdapterOptions]) -> None:
        hooks = ("before_agent", "after_agent", "wrap_model_call", "wrap_tool_call")
        require("langchain", AgentMiddleware, *hooks, *(f"a{hook}" for hook in hooks))
        self._adapter = Adapter(control, **options)

    def before_agent(self, state: Any, runtime: Any) -> Any:
        return finish(self._judge_input(state, runtime, True))

    async def abefore_agent(self, state: Any, runtime: Any) -> Any:
        return await self._judge_input(state, runtime, False)

    def after_agent(self, state: Any, runtime: Any) -> Any:
        return finish(self._judge_other_answer(state, runtime, True))

    async def aafter_agent(self, state: Any, runtime: Any) -> Any:
        return await self._judge_other_answer(state, runtime, False)

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        with raised_as(GraphBubbleUp):
            return finish(self._call_model(request, handler, True))

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        with raised_as(GraphBubbleUp):
            return await self._call_model(request, handler, False)

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        with raised_as(GraphBubbleUp):
            return finish(self._call_tool(request, handler, True))

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        with raised_as(GraphBubbleUp):
            return await self._call_tool(request, handler, False)

    async def _start(self, state: Any, runtime: Any, blocking: bool) -> Run:
        """No object lasts for a run, so each hook takes it up from the messages."""
        thread = get_config()["configurable"].get("thread_id")
        run = await self._adapter.start(runtime.context, thread, blocking=blocking)
        said = []
        for message in reversed(state["messages"]):
            if _is_input(message):
                run.input = message.content
                break
            said += [message.text] if message.type == "ai" and message.text else []
        run.said = "\n".join(reversed(said))
        return run

    async def _judge_input(self, state: Any, runtime: Any, blocking: bool) -> Any:
        run, messages, changed = await self._start(state, runtime, blocking), state["messages"], []
        try:
            for message in _input_since(messages, lambda each: _SEAL in each.response_metadata):
                if (content := await run.judge_input(message.content)) is not message.content:
                    with rebuilding(InterventionPoint.INPUT):
                        changed.append(type(message)(**{**dict(message), "content": content}))
        except AgentControlInterruption as stop:
            # A checkpoint has them already, and a node that raises cannot take them out.
            unanswered = _input_since(messages, lambda each: each.type == "ai")
            removed = [RemoveMessage(id=at) for at in {each.id for each in (message, *unanswered)}]
            return {"messages": removed, "agent_control_block": stop}
        return {"messages": changed} if changed else None

    async def _judge_other_answer(self, state: Any, runtime: Any, blocking: bool) -> Any:
        """Other middleware can answer in the model's place, as a cache does."""
        _raise_if_input_was_blocked(state)
        *earlier, last = state["messages"]
        if last.type != "ai" or last.response_metadata.get(_SEAL) == _seal(earlier, last):
            return None
        run = await self._start(state, runtime, blocking)
        text = await run.judge_output(str(last.text))
        if text != last.text:
            last = without_stale_copies(last.model_copy(update={"content": as_text(text)}), last.id)
        return {"messages": [_sealed(earlier, last)]}

    async def _call_model(self, request: Any, handler: Any, blocking: bool) -> Any:
        _raise_if_input_was_blocked(request.state)
        run, config = await self._start(request.state, request.runtime, blocking), get_config()
        streamed, structured = is_streamed(config.get("callbacks")), request.response_format
        call = run.model_call(SHAPE, streamed=streamed, structured=structured is not None)
        system = [request.system_message] if request.system_message else []
        tools = [tool if isinstance(tool, dict) else {"name": tool.name} for tool in request.tools]
        messages = await judge_messages(call, request.model, system + request.messages, tools)
        request = request.override(system_message=None, messages=messages)
        relay = _Tracing(call, config, blocking, streamed)
        token = var_child_runnable_config.set({**config, "callbacks": [relay]})
        try:
            async with call.acting():
                response = handler(request) if blocking else await handler(request)
            var_child_runnable_config.set(config)
            (reply,) = await judge_replies(call, response.result[:1])
            response = await _with_reply(run, response, reply)
            response.result[0] = _sealed(request.state["messages"], response.result[0])
        except Exception as error:
            await relay.close("on_llm_error", error)
            raise
        finally:
            var_child_runnable_config.reset(token)
        await relay.end(response.result[0])
        generation = ChatGeneration(message=response.result[0])
        await relay.close("on_llm_end", LLMResult(generations=[[generation]]))
        return response

    async def _call_tool(self, request: Any, handler: Any, blocking: bool) -> Any:
        tool, asked = request.tool, request.tool_call
        if tool is None:
            text = f"Error: {asked['name']} is not a valid tool."
            return ToolMessage(text, tool_call_id=asked["id"], name=asked["name"], status="error")
        require_own_routes(tool, ("invoke", "ainvoke", "run", "arun"))
        run = await self._start(request.state, request.runtime, blocking)
        answers = vars(request.runtime).setdefault("_agent_control_answers", {})
        interrupts = Interrupts(answers, share_a_task=False)
        guarded = GuardedTool(
            tool,
            asked["args"],
            asked["id"],
            lambda: run.tool_call(tool.name, asked["id"], approval=interrupts),
            interrupts,
            blocking,
        )
        # No policy on `output` sees the words of a model that the tool calls.
        view = guarded.view(tags=_SILENT if run._judges_run and run._guard.mode is ENFORCE else ())
        output = handler(request.override(tool=view))
        output = output if blocking else await output
        if not guarded.was_reached and getattr(output, "status", None) != "error":
            raise AdapterUnsupportedError(_OUT_OF_REACH)
        output = await guarded.release(output)
        if tool.return_direct and isinstance(output, ToolMessage):
            return output.model_copy(update={"content": await run.judge_output(output.content)})
        return output


class _Tracing(Relay):
    """Opens a model run of its own for the graph's callbacks, which cannot hear the real one."""

    def __init__(self, call: Any, config: Any, blocking: bool, streamed: bool) -> None:
        super().__init__(call, None, blocking, streamed)
        manager = (
            get_callback_manager_for_config if blocking else get_async_callback_manager_for_config
        )
        self._manager = (
            manager(config) if getattr(config.get("callbacks"), "handlers", ()) else None
        )
        self.on_chat_model_start = (
            (lambda *a, **k: finish(self._open(*a, **k))) if blocking else self._open
        )

    async def close(self, event: str, outcome: Any) -> None:
        if self.outward is not None:
            await settled(getattr(self.outward, event)(outcome))

    async def _open(self, serialized: Any, messages: Any, **details: Any) -> None:
        if self._manager is not None and self.outward is None:
            self._manager.add_metadata(details.get("metadata") or {}, inherit=False)
            self._manager.add_tags(details.get("tags") or [], inherit=False)
            if _SILENT[0] in self._manager.tags:
                self._manager.remove_tags(list(_SILENT))
            told = {name: details.get(name) for name in ("invocation_params", "options", "name")}
            (self.outward,) = await settled(
                self._manager.on_chat_model_start(serialized, messages, **told)
            )


def _is_input(message: Any) -> bool:
    return message.type not in ("ai", "tool", "system")


def _input_since(messages: Any, is_last_before: Callable[[Any], bool]) -> list[Any]:
    later = itertools.takewhile(lambda message: not is_last_before(message), reversed(messages))
    return [message for message in later if _is_input(message)][::-1]


def _raise_if_input_was_blocked(state: Any) -> None:
    if (stop := state.get("agent_control_block")) is not None:
        raise stop


def _seal(earlier: Any, reply: Any) -> str:
    """Tells a reply that was judged in this turn from one that was replayed or edited."""
    turn = next((message.id for message in reversed(earlier) if _is_input(message)), None)
    return hashlib.sha256(ascii((turn, str(reply.text))).encode()).hexdigest()[:16]


def _sealed(earlier: Any, reply: Any) -> Any:
    metadata = reply.response_metadata | {_SEAL: _seal(earlier, reply)}
    return reply.model_copy(update={"response_metadata": metadata})


async def _with_reply(run: Run, response: Any, reply: Any) -> Any:
    """A structured answer was parsed before the verdict, and a tool message repeats it."""
    parsed, others = response.structured_response, response.result[1:]
    if parsed is None:
        return dataclasses.replace(response, result=[reply, *others])
    calls, answered = list(reply.tool_calls), others[0].tool_call_id if others else None
    for index, call in enumerate(calls):
        if call["id"] == answered:
            calls[index] = {**call, "args": (answer := await run.judge_output(call["args"]))}
    if reply is response.result[0] and calls == reply.tool_calls:
        return response
    with rebuilding(InterventionPoint.OUTPUT):
        answer = answer if others else json.loads(reply.text)
        parsed = TypeAdapter(type(parsed)).validate_python(decode(encode(answer)))
    extras = {key: item for key, item in reply.additional_kwargs.items() if key != "tool_calls"}
    reply = reply.model_copy(update={"tool_calls": calls, "additional_kwargs": extras})
    if isinstance(reply.content, list) and others:
        reply.content = [block for block in reply.content if answered not in _ids_of(block)]
    told = {"content": f"Returning structured response: {parsed}"}
    result = [reply, *(message.model_copy(update=told) for message in others)]
    return dataclasses.replace(response, result=result, structured_response=parsed)


def _ids_of(block: Any) -> tuple[Any, ...]:
    return (block.get("id"), block.get("call_id")) if isinstance(block, dict) else ()
