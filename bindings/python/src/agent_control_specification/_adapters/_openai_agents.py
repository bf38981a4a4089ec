"""The wrapper for a runner of the OpenAI Agents SDK. It also reaches runs that tools start."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from .._concurrency import finish, settled
from .._control import AgentControl
from .._errors import AdapterUnsupportedError
from ._agents_run import RunCall, StreamedRun, ending, require_model_was_reached
from ._guard import Passage, control_and_target
from ._proxy import restricted
from ._run import Adapter, AdapterOptions, Run
from ._scope import Scope, hook, inside, scope_of

Runner = TypeVar("Runner")


def guard_openai_agents_runner(
    control_or_runner: AgentControl | Runner,
    runner: Runner | None = None,
    *,
    control: AgentControl | None = None,
    **options: Unpack[AdapterOptions],
) -> Runner:
    """Guards a run's input, each model and tool call, and its `final_output`."""
    control, target = control_and_target(control_or_runner, runner, control)
    adapter = Adapter._of_wrapper(control, options)
    if not callable(getattr(target, "run", None)):
        raise AdapterUnsupportedError(f"{type(target).__qualname__} has no method 'run'")

    async def run(*args: Any, **keywords: Any) -> Any:
        return await _run(adapter, target.run, RunCall.read(args, keywords), blocking=False)

    def run_sync(*args: Any, **keywords: Any) -> Any:
        return finish(_run(adapter, target.run_sync, RunCall.read(args, keywords), blocking=True))

    def run_streamed(*args: Any, **keywords: Any) -> Any:
        return StreamedRun(
            _start_stream(adapter, target.run_streamed, RunCall.read(args, keywords))
        )

    routes = {"run": run, "run_sync": run_sync}
    guarded: Runner = restricted(
        target, routes | {"run_streamed": run_streamed} if _is_real() else routes
    )
    return guarded


def _is_real() -> bool:
    """A stand-in runner needs no hooks, and a program may have its own package of this name."""
    return hasattr(sys.modules.get("agents"), "FunctionTool")


async def _begin(adapter: Adapter, call: RunCall, blocking: bool) -> tuple[Run, Passage]:
    if _is_real():
        _install_hooks()
    context, given = call.context_and_input()
    guard = adapter._guard_for(context, call.conversation_id).for_call(call.keywords)
    run, passage = (
        await adapter._start_wrapped(guard, blocking),
        Passage([guard], "run", blocking=blocking),
    )
    run.input = await passage._judge(passage._before, given)
    if not call.resumes:
        call.input = run.input
    elif run.input is not given:
        call.input._original_input = run.input
    return run, passage


async def _run(adapter: Adapter, method: Callable[..., Any], call: RunCall, blocking: bool) -> Any:
    run, passage = await _begin(adapter, call, blocking)
    async with passage.acting():
        with ending(run), inside(scope := scope_of(run)):
            result = await settled(call.make(method))
    if not hasattr(result, "final_output"):
        return await passage._judge(passage._after, result)
    if _is_real() and getattr(result, "raw_responses", None) and not call.resumes:
        require_model_was_reached(scope)
    if run._guard.pauses and getattr(result, "interruptions", None):
        return result
    output = await passage._judge(passage._after, result.final_output)
    if output is not result.final_output:
        result.final_output = output
    return result


async def _start_stream(
    adapter: Adapter, method: Callable[..., Any], call: RunCall
) -> tuple[Any, Run, Scope]:
    run, _ = await _begin(adapter, call, blocking=False)
    with inside(scope := scope_of(run, speaks=True)):
        return call.make(method), run, scope


def _install_hooks() -> None:
    from agents.agent import AgentBase
    from agents.run_internal import run_loop

    from ._agents_model import guarded_model
    from ._agents_tool import guarded_tools, require_tool_hooks

    def guarding_tools(get_all_tools: Callable[..., Any]) -> Callable[..., Any]:
        async def guarded(*args: Any, **keywords: Any) -> Any:
            return guarded_tools(await get_all_tools(*args, **keywords))

        return guarded

    def guarding_models(get_model: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **keywords: guarded_model(get_model(*args, **keywords))

    require_tool_hooks()
    hook("openai-agents", AgentBase, "get_all_tools", guarding_tools)
    hook("openai-agents", run_loop, "get_model", guarding_models)
