"""A runner for the OpenAI Agents SDK."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from agents import Agent, Model, RunConfig, Runner
from agents import tool as tool_module

from .._adapters._agents_model import guarded_model
from .._adapters._agents_run import RunCall, StreamedRun, ending, judge_final_output
from .._adapters._agents_tool import guarded_tools, require_tool_hooks
from .._adapters._guard import become, subclass_of
from .._adapters._proxy import StandIn
from .._adapters._scope import Scope, current_scope, inside, scope_of
from .._adapters._versions import require
from .._concurrency import finish, settled
from .._control import AgentControl
from .._errors import AdapterUnsupportedError
from . import Adapter, AdapterOptions, Run

__all__ = ["AcsRunner"]

_ENLISTED = "_agent_control_enlisted"


class AcsRunner:
    """Takes the place of `Runner`. `nested_agents` are those that `as_tool` has made tools of."""

    def __init__(
        self,
        control: AgentControl,
        *,
        nested_agents: Iterable[Any] = (),
        **options: Unpack[AdapterOptions],
    ) -> None:
        require("openai-agents", Agent, "get_all_tools")
        require("openai-agents", RunConfig, "call_model_input_filter", "model_provider")
        require("openai-agents", tool_module, "get_function_tool_origin")
        require_tool_hooks()
        self._adapter, self._nested = Adapter(control, **options), list(nested_agents)

    async def run(self, starting_agent: Any, input: Any, **keywords: Any) -> Any:
        return await self._run(Runner.run, RunCall((starting_agent,), input, (), keywords), False)

    def run_sync(self, starting_agent: Any, input: Any, **keywords: Any) -> Any:
        return finish(
            self._run(Runner.run_sync, RunCall((starting_agent,), input, (), keywords), True)
        )

    def run_streamed(self, starting_agent: Any, input: Any, **keywords: Any) -> Any:
        return StreamedRun(self._start_stream(RunCall((starting_agent,), input, (), keywords)))

    async def _run(self, method: Any, call: RunCall, blocking: bool) -> Any:
        run, scope = await self._begin(call, blocking)
        with ending(run), inside(scope):
            result = await settled(call.make(method))
        await judge_final_output(run, result)
        return result

    async def _start_stream(self, call: RunCall) -> tuple[Any, Run, Scope]:
        run, scope = await self._begin(call, False)
        with inside(scope):
            return call.make(Runner.run_streamed), run, scope

    async def _begin(self, call: RunCall, blocking: bool) -> tuple[Run, Scope]:
        context, given = call.context_and_input()
        run = await self._adapter.start(context, call.conversation_id, blocking=blocking)
        if call.resumes:
            run.input, paused = given, [item.agent for item in call.input.get_interruptions()]
        else:
            call.input, paused = await run.judge_input(given), []
        _enlist([*call.head, *paused, *self._nested])
        scope = scope_of(run, speaks=True)
        scope.notes[_ENLISTED] = {agent.name for agent in self._nested}
        with inside(scope):
            call.keywords["run_config"] = _guarded_config(call.keywords.get("run_config"))
        return run, scope


def _enlist(agents: list[Any]) -> None:
    """Changes agents in place, since results and saved states know them by identity."""
    seen = set()
    for agent in agents:
        if id(agent) in seen:
            continue
        seen.add(id(agent))
        if not hasattr(agent, _ENLISTED):
            become(agent, _enlisted_class(agent.__class__))
        for handoff in agent.handoffs:
            if isinstance(handoff, Agent):
                agents.append(handoff)
            elif not isinstance(handoff.on_invoke_handoff, _Enlisting):
                handoff.on_invoke_handoff = _Enlisting(handoff.on_invoke_handoff)


class _Enlisting(StandIn):
    """A `Handoff` names its agent only when it is taken."""

    __class__ = property(type)

    async def __call__(self, *args: Any, **keywords: Any) -> Any:
        _enlist([agent := await self._target(*args, **keywords)])
        return agent


@functools.cache
def _enlisted_class(base: Any) -> type:
    """Its members act only inside a guarded run."""

    async def get_all_tools(agent: Any, context: Any) -> Any:
        tools = await base.get_all_tools(agent, context)
        _refuse_unlisted_agents(tools)
        return guarded_tools(tools)

    def model(agent: Any) -> Any:
        own = vars(agent)["model"]
        return guarded_model(own) if isinstance(own, Model) else own

    members = {"get_all_tools": get_all_tools, _ENLISTED: True}
    return subclass_of(
        base, model=property(model, lambda agent, own: vars(agent).update(model=own)), **members
    )


def _refuse_unlisted_agents(tools: list[Any]) -> None:
    if (listed := current_scope().notes.get(_ENLISTED)) is None:
        return
    for tool in tools:
        origin = isinstance(
            tool, tool_module.FunctionTool
        ) and tool_module.get_function_tool_origin(tool)
        if origin and origin.type == "agent_as_tool" and origin.agent_name not in listed:
            raise _unlisted(origin.agent_name)


def _unlisted(name: str) -> AdapterUnsupportedError:
    return AdapterUnsupportedError(
        f"the agent {name!r} is out of AcsRunner's reach; list it in nested_agents"
    )


class _GuardedProvider(StandIn):
    def get_model(self, name: str | None) -> Any:
        return guarded_model(self._target.get_model(name))


def _guarded_config(given: Any) -> Any:
    config = RunConfig(**given) if isinstance(given, Mapping) else given or RunConfig()
    own_filter = config.call_model_input_filter

    async def check_agent(data: Any) -> Any:
        if not hasattr(data.agent, _ENLISTED):
            raise _unlisted(data.agent.name)
        return await settled(own_filter(data)) if own_filter else data.model_data

    return dataclasses.replace(
        config,
        model=guarded_model(config.model) if isinstance(config.model, Model) else config.model,
        model_provider=_GuardedProvider(config.model_provider),
        call_model_input_filter=check_agent,
    )
