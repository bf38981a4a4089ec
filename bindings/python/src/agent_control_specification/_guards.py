"""Wrappers for any callable or object, whatever its framework."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, NoReturn, Protocol, TypeVar, cast, runtime_checkable

from ._arguments import SUBJECT, argument_namer
from ._control import ENFORCE, AgentControl, Mode, Snapshot
from ._errors import AdapterUnsupportedError
from ._flow import Flow, merged, tool_call
from ._generated import EnforcementMode
from ._protocols import ApprovalResolver
from ._results import InterventionPointResult
from ._types import JsonValue

Guarded = Callable[..., Awaitable[JsonValue]]
_Agent = TypeVar("_Agent")

SNAPSHOT_KEYWORD = "agent_control_snapshot"
TOOL_CALL_ID_KEYWORD = "agent_control_tool_call_id"
_INPUT_KEYWORDS = ("input", "inputs", "prompt", "messages")

_OpenFlow = Callable[[dict[str, Any]], Flow]


class UnguardableError(AdapterUnsupportedError, TypeError):
    """A wrapper was given nothing that it can guard. Programs catch this as either class."""


def guard_run(
    control: AgentControl,
    execute: Callable[..., Any],
    *,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> Guarded:
    """Guards a callable at `input` and `output`. Its first argument is the input."""
    open_flow = _opener(control, "run", snapshot, mode, approval_resolver)
    return _guard(execute, "input_value", open_flow)


def guard_model_call(
    control: AgentControl,
    execute: Callable[..., Any],
    *,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> Guarded:
    """Guards a callable at the two model points. Its first argument is the request."""
    open_flow = _opener(control, "model", snapshot, mode, approval_resolver)
    return _guard(execute, "model_request", open_flow)


def guard_tool(
    control: AgentControl,
    tool_name: str,
    execute: Callable[..., Any],
    *,
    tool_call_id: str | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> Guarded:
    """Guards a callable at the two tool points. Its first argument is the tool's `args`."""
    open_flow = _opener(control, "tool", snapshot, mode, approval_resolver)

    def open_tool_flow(keywords: dict[str, Any]) -> Flow:
        flow, call_id = open_flow(keywords), keywords.pop(TOOL_CALL_ID_KEYWORD, None)
        call_id = tool_call_id if call_id is None else call_id
        flow.tool = tool_call(tool_name, call_id)
        return flow

    return _guard(execute, "args_value", open_tool_flow)


def guard_agent_method(
    control: AgentControl,
    agent: _Agent,
    method_name: str,
    *,
    input_kwarg: str | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    blocked_methods: Sequence[str] = (),
) -> _Agent:
    """Returns a proxy whose named method is async and guarded at `input` and `output`.

    `blocked_methods` raise `AdapterUnsupportedError`. Other attributes are not guarded.
    """
    method = getattr(agent, method_name, None)
    if not callable(method):
        raise AdapterUnsupportedError(f"{type(agent).__qualname__} has no method {method_name!r}")
    if isinstance(blocked_methods, str):
        raise TypeError("blocked_methods must be a list of names")
    open_flow = _opener(control, "run", snapshot, mode, None)
    positional, named = _guard(method, "input_value", open_flow), argument_namer(method)

    @functools.wraps(method, updated=())
    async def guarded(*args: Any, **keywords: Any) -> JsonValue:
        if args:
            return await positional(*args, **keywords)
        flow = open_flow(keywords)
        for name in (input_kwarg, *_INPUT_KEYWORDS):
            if name is not None and name in keywords:
                flow.other_arguments = named((), keywords | {name: SUBJECT})
                return await flow.run(keywords.pop(name), by_keyword(name, keywords))
        if not keywords:
            raise AdapterUnsupportedError(f"{method_name}() was given no input to judge")
        return await flow.run(keywords, with_keywords)

    def by_keyword(name: str, others: Mapping[str, Any]) -> Callable[[Any], Any]:
        return lambda value: method(**others, **{name: value})

    def with_keywords(keywords: Any) -> Any:
        if not isinstance(keywords, Mapping):
            raise AdapterUnsupportedError("the transformed input is not an object of keywords")
        return method(**keywords)

    overrides: dict[str, Any] = {name: _refuser(name, method_name) for name in blocked_methods}
    return cast(_Agent, _Proxy(agent, overrides | {method_name: guarded}))


def _opener(
    control: AgentControl,
    kind: str,
    snapshot: Snapshot | None,
    mode: Mode,
    approval_resolver: ApprovalResolver | None,
) -> _OpenFlow:
    """Returns what starts a call's flow, taking our keyword out of the call's own."""
    defaults, mode = merged(snapshot), EnforcementMode(mode)

    def open_flow(keywords: dict[str, Any]) -> Flow:
        given = merged(defaults, keywords.pop(SNAPSHOT_KEYWORD, None))
        return Flow(control, kind, given, mode, approval_resolver)

    return open_flow


def _guard(execute: Callable[..., Any], subject_keyword: str, open_flow: _OpenFlow) -> Guarded:
    named = argument_namer(execute)

    @functools.wraps(execute, updated=())
    async def guarded(*args: Any, **keywords: Any) -> JsonValue:
        if not args and subject_keyword not in keywords:
            raise TypeError(f"pass the value to judge as a positional or as {subject_keyword}=")
        subject, *others = args or [keywords.pop(subject_keyword)]
        flow = open_flow(keywords)
        flow.other_arguments = named((SUBJECT, *others), keywords)
        return await flow.run(subject, lambda value: call(value, others, keywords))

    def call(value: Any, others: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if not callable(execute):
            raise UnguardableError(f"a {type(execute).__qualname__} cannot be called")
        return execute(value, *others, **keywords)

    return guarded


def _refuser(name: str, guarded_name: str) -> Callable[..., NoReturn]:
    def refuse(*_args: Any, **_keywords: Any) -> NoReturn:
        raise AdapterUnsupportedError(f"{name}() is not guarded; call {guarded_name}()")

    return refuse


class _Proxy:
    def __init__(self, target: object, overrides: Mapping[str, Any]) -> None:
        vars(self).update(overrides, _guarded_target=target)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_guarded_target"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._guarded_target, name, value)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if "__call__" not in vars(self):
            raise AdapterUnsupportedError("calling the agent itself is not guarded")
        return vars(self)["__call__"](*args, **keywords)


class UnsupportedFrameworkAdapter(Generic[_Agent]):
    """Stands for a framework that has no adapter, and refuses to wrap its agents."""

    def __init__(self, framework_name: str) -> None:
        self.framework_name = framework_name

    def guard(self, agent: _Agent, control: AgentControl) -> NoReturn:
        raise AdapterUnsupportedError(
            f"there is no adapter for {self.framework_name}; "
            "use guard_run, guard_model_call and guard_tool"
        )


@runtime_checkable
class FullCoverageAgentAdapter(Protocol[_Agent]):
    """An adapter that guards every point of a framework's agent."""

    def guard(self, agent: _Agent, control: AgentControl) -> _Agent: ...


@runtime_checkable
class ModelInterventionPointMiddleware(Protocol):
    """A framework hook that judges model requests and responses."""

    async def pre_model_call(self, model_request: JsonValue) -> InterventionPointResult: ...

    async def post_model_call(self, model_response: JsonValue) -> InterventionPointResult: ...
