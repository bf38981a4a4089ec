"""Semantic Kernel's functions and filters."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Awaitable, Callable, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from .._adapters._guard import control_and_target
from .._adapters._proxy import restricted, unguarded
from .._concurrency import settled
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._flow import Flow, merged, tool_call
from .._generated import EnforcementMode, InterventionPoint
from .._guards import SNAPSHOT_KEYWORD, TOOL_CALL_ID_KEYWORD, Guarded
from .._json import is_pydantic
from .._messages import written
from .._results import refusal
from ._tool_calls import defaults_of

Function = TypeVar("Function")

# The kernel fills in parameters of these names itself.
_INJECTED = ("kernel", "service", "execution_settings", "arguments")


def guard_semantic_kernel_filter(
    control: AgentControl, *, snapshot: Snapshot | None = None, mode: Mode = ENFORCE
) -> Callable[[Any, Callable[[Any], Any]], Awaitable[None]]:
    """Returns a `function_invocation` or `auto_function_invocation` filter for the tool points."""
    defaults, mode = merged(snapshot), EnforcementMode(mode)

    async def guard_invocation(context: Any, next: Callable[[Any], Any]) -> None:
        if hasattr(context, "rendered_prompt"):
            raise unguarded("a prompt_rendering filter")
        # A call that the model asked for is never streamed, even when the chat is.
        is_automatic = hasattr(context, "function_result")
        if getattr(context, "is_streaming", False) and not is_automatic:
            raise unguarded("a streamed function")
        place = "function_result" if is_automatic else "result"
        call_id = getattr(getattr(context, "function_call_content", None), "id", None) or None
        tool = tool_call(_name_of(getattr(context, "function", None)), call_id)

        async def invoke(arguments: Any) -> Any:
            context.arguments = arguments
            await settled(next(context))
            result = getattr(context, place, None)
            setattr(context, place, None)  # An outer filter that catches a block must not find it.
            return result

        flow = Flow(control, "tool", defaults, mode, tool=tool)
        setattr(context, place, await _run(flow, context, invoke))

    return guard_invocation


def guard_semantic_kernel_function(
    control_or_function: AgentControl | Function,
    function: Function | None = None,
    *,
    control: AgentControl | None = None,
    tool_call_id: str | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
) -> Function:
    """Guards a function's `invoke` at the tool points. It cannot be added to a plugin."""
    chosen, target = control_and_target(control_or_function, function, control)
    name, defaults, mode = _name_of(target), merged(snapshot), EnforcementMode(mode)

    def guard(method: Callable[..., Any]) -> Guarded:
        async def guarded(*args: Any, **keywords: Any) -> Any:
            tool = tool_call(name, keywords.pop(TOOL_CALL_ID_KEYWORD, tool_call_id))
            given = merged(defaults, keywords.pop(SNAPSHOT_KEYWORD, None))
            flow = Flow(chosen, "tool", given, mode, tool=tool)
            if _is(target, "KernelFunction"):
                return await _run(flow, *_split_real(target, method, *args, **keywords))
            others = {**{str(at): value for at, value in enumerate(args) if at > 1}, **keywords}
            flow.other_arguments = {key: others[key] for key in others if key not in _INJECTED}
            return await _run(flow, *_split_lookalike(target, method, *args, **keywords))

        return guarded

    methods = {route: getattr(target, route, None) for route in ("invoke", "invoke_async")}
    methods["__call__"] = target
    routes = {route: guard(method) for route, method in methods.items() if callable(method)}
    if not routes:
        raise AdapterUnsupportedError(f"{type(target).__qualname__} has no method 'invoke'")
    view = restricted(target, routes)
    return cast(Function, _Callable(view, routes["__call__"]) if callable(target) else view)


class _Callable:
    """A restricted view that can also be called."""

    def __init__(self, view: Any, call: Guarded) -> None:
        vars(self).update(_view=view, _call=call)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_view"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._view, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._view.__class__

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._call(*args, **keywords)


def _is(value: object, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("semantic_kernel.functions"), name, ()))


def _name_of(function: object) -> str:
    for holder in (function, getattr(function, "metadata", None)):
        if isinstance(name := getattr(holder, "name", None), str) and name:
            return name
    raise AdapterUnsupportedError(f"{type(function).__qualname__} has no name for the policy")


def _split_real(
    function: Any,
    method: Callable[..., Any],
    /,
    kernel: Any,
    arguments: Any = None,
    metadata: Any = None,
    **keywords: Any,
) -> tuple[Any, Callable[[Any], Any]]:
    """Returns a call's context, and a function that makes the call with other arguments."""
    if arguments is None:
        arguments = sys.modules["semantic_kernel.functions"].KernelArguments(**keywords)
    context = SimpleNamespace(function=function, kernel=kernel, arguments=arguments)
    return context, lambda judged: method(kernel, judged, metadata)


def _split_lookalike(
    function: Any, method: Callable[..., Any], /, *args: Any, **keywords: Any
) -> tuple[Any, Callable[[Any], Any]]:
    """The arguments are the keyword of that name, or follow the kernel, or come alone."""
    if "arguments" in keywords:
        context = SimpleNamespace(function=function, arguments=keywords["arguments"])
        return context, lambda judged: method(*args, **keywords | {"arguments": judged})
    if not args:
        raise AdapterUnsupportedError("the function was given no arguments to judge")
    at = min(len(args) - 1, 1)
    context = SimpleNamespace(function=function, arguments=args[at])
    return context, lambda judged: method(*args[:at], judged, *args[at + 1 :], **keywords)


async def _run(flow: Flow, context: Any, invoke: Callable[[Any], Any]) -> Any:
    """Takes a call through the flow. The policy sees a `FunctionResult` as its value."""
    result: Any = None
    shown, converts = context.arguments, False
    if _is(context.function, "KernelFunctionFromMethod"):
        # The kernel refuses arguments that do not convert, and tells the model in its own way.
        with contextlib.suppress(
            sys.modules["semantic_kernel.exceptions"].FunctionExecutionException
        ):
            shown, converts = _received(context, context.arguments), True

    async def act(judged: Any) -> Any:
        nonlocal result
        if converts:
            judged = _giving(context, shown, judged) if flow.enforcing else context.arguments
        elif _is(shown, "KernelArguments") and not _is(judged, "KernelArguments"):
            judged = _with_members(shown, judged)
        result = await settled(invoke(judged))
        return result.value if _is(result, "FunctionResult") else result

    value = await flow.run(shown, act)
    if not _is(result, "FunctionResult"):
        return value
    return result if value is result.value else result.model_copy(update={"value": value})


def _received(context: Any, arguments: Any) -> dict[str, Any]:
    """Returns what a native function would get, after the kernel's conversions and defaults."""
    function = context.function
    gathered = function.gather_function_parameters(
        SimpleNamespace(kernel=context.kernel, arguments=arguments)
    )
    received = defaults_of(function.method) | gathered
    own = {name: value for name, value in received.items() if name not in _INJECTED}
    return {**gathered.get("arguments", {}), **own}


def _giving(context: Any, shown: Mapping[str, Any], judged: Any) -> Any:
    """Returns arguments from which the function receives what was judged, or blocks."""
    given = context.arguments
    with contextlib.suppress(Exception):  # The kernel's error can quote an argument.
        members = {name: given[name] for name in given if name in judged or name not in shown}
        for name, value in judged.items():
            # A model that was built again could get other defaults, such as a new id.
            is_model = any(map(is_pydantic, value if isinstance(value, list) else [value]))
            if name not in shown or value is not shown[name] or (is_model and name in given):
                members[name] = value
        is_same = members.keys() == given.keys() and all(members[k] is given[k] for k in given)
        arguments = given if is_same else _with_members(given, members)
        received = _received(context, arguments)
        if all(written(b"", received[name]) == written(b"", judged[name]) for name in judged):
            return arguments
    raise _misfit()


def _with_members(arguments: Any, members: Any) -> Any:
    """Returns a copy that keeps the execution settings."""
    if not isinstance(members, Mapping):
        raise _misfit()
    edited = copy.copy(arguments)
    edited.clear()
    edited.update(members)
    return edited


def _misfit() -> AgentControlBlocked:
    denial = refusal("transform_invalid", "the function would not get the judged arguments")
    return AgentControlBlocked(InterventionPoint.PRE_TOOL_CALL, denial)
