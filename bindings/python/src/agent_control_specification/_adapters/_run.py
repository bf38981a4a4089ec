"""An adapter's settings, and one run of an agent under them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Unpack

from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._flow import merged
from .._generated import FLOWS, InterventionPoint
from .._json import decode, encode
from .._messages import stream_members
from .._protocols import ApprovalResolver, StreamOptions
from .._results import refusal
from ._guard import Guard, OnBlockedTool, new_guard
from ._model_call import ModelCall, ResponseShape
from ._text import TextFlow
from ._tool_call import Approval, ToolCall

Session = bool | str | Mapping[str, Any]
_NOTHING: Any = object()


class AdapterOptions(StreamOptions, total=False):
    session: Session | Callable[[Any], Session]
    snapshot: Snapshot | Callable[[Any], Snapshot] | None
    mode: Mode
    approval_resolver: ApprovalResolver | None
    on_blocked_tool: OnBlockedTool
    pause_for_approval: bool


class Adapter:
    """What an adapter keeps between runs. Threads and event loops may share it."""

    def __init__(self, control: AgentControl, **options: Unpack[AdapterOptions]) -> None:
        if not isinstance(control, AgentControl):
            raise TypeError("pass an AgentControl, such as AgentControl.from_path(manifest)")
        self._session, self._snapshot = options.pop("session", False), options.pop("snapshot", None)
        guard = new_guard(
            control,
            None if callable(self._snapshot) else self._snapshot,
            options.pop("mode", ENFORCE),
            options.pop("approval_resolver", None),
            options.pop("on_blocked_tool", "report"),
        )
        pauses = options.pop("pause_for_approval", True)
        stream_members(options)
        self._guard = replace(guard, pauses=pauses, streaming=options)

    @classmethod
    def _of_wrapper(
        cls,
        control: AgentControl,
        options: AdapterOptions,
        on_blocked_tool: OnBlockedTool = "report",
    ) -> Adapter:
        """A program that uses a wrapper expects an escalation to block or to be raised."""
        defaults: AdapterOptions = {"pause_for_approval": False, "on_blocked_tool": on_blocked_tool}
        return cls(control, **defaults | options)

    async def start(
        self, context: Any = None, conversation_id: object = None, *, blocking: bool = False
    ) -> Run:
        """`context` is the application's own, and `conversation_id` is the framework's."""
        guard = self._guard_for(context, conversation_id)
        bound = await guard.flow("run", blocking=blocking).bound_points()
        if not any(point in bound for point, _ in (*FLOWS["turn"], *FLOWS["tool"])):
            raise AdapterUnsupportedError("the manifest binds no point that an agent's run passes")
        return Run(guard, bound, blocking)

    async def _start_wrapped(self, guard: Guard, blocking: bool) -> Run:
        """A wrapper's run passes `input` and `output`, whatever the manifest binds."""
        bound = await guard.flow("run", blocking=blocking).bound_points()
        return Run(guard, [*bound, "input"], blocking)

    def _guard_for(self, context: Any, conversation_id: object) -> Guard:
        guard = replace(self._guard, stops=[])
        if callable(self._snapshot):
            guard = guard.with_snapshot(merged(self._snapshot(context)))
        if self._session is False or self._session is None:
            return guard
        chosen = self._session(context) if callable(self._session) else self._session
        if isinstance(chosen, Mapping):
            session = {"id": conversation_id, **chosen}
        else:
            session = {"id": conversation_id if chosen is True else chosen}
        # A tenant that is missing would put two customers in one session.
        lacking = [name for name in ("id", "tenant") if session.get(name, 0) in (None, "")]
        if lacking or chosen is False:
            if guard.mode is not ENFORCE:
                return guard
            detail = (
                f"the adapter has sessions on, and this run has no session {[*lacking, 'id'][0]}; "
                "docs/adapters.md says where each framework keeps it"
            )
            raise AgentControlBlocked(InterventionPoint.INPUT, refusal("request_invalid", detail))
        session |= {name: str(session[name]) for name in ("id", "tenant") if name in session}
        control = guard.control.with_session(session.pop("id"), **session)
        return replace(guard, control=control, origin=guard.control)


class Run:
    """A pair of points applies if the manifest binds either of them."""

    def __init__(self, guard: Guard, bound: Collection[str], blocking: bool) -> None:
        self._guard, self._blocking = guard, blocking
        self._guards = {
            kind: (guard,) if any(point in bound for point, _ in FLOWS[kind]) else ()
            for kind in ("run", "model", "tool")
        }
        self._judges_run = bool(self._guards["run"])
        self._answer = _NOTHING
        self.input: Any = None
        """What passed `input`. An adapter sets it for a run that it takes up in the middle."""
        self.said = ""
        """The text that the run has handed to its caller, with a newline between responses."""

    async def judge_input(self, value: Any) -> Any:
        if self._judges_run:
            value = await self._guard.flow("run", blocking=self._blocking).judge(value)
        self.input = value
        return value

    async def judge_output(self, value: Any) -> Any:
        """Judges an answer, unless it has passed already as the text of a model's response."""
        self._guard.raise_if_stopped()
        if not self._judges_run or self._is_answer(value):
            return value
        self._answer = await self._open_output().end(value)
        return self._answer

    def tool_call(
        self,
        name: str,
        call_id: str | None,
        *,
        approval: Approval | None = None,
        confirmed: bool = False,
    ) -> ToolCall:
        options = {"approval": approval, "confirmed": confirmed, "blocking": self._blocking}
        return ToolCall(self._guards["tool"], name, call_id or None, **options)  # type: ignore[arg-type]

    def model_call(
        self,
        shape: ResponseShape,
        *,
        streamed: bool = False,
        structured: bool = False,
        nested: bool = False,
    ) -> ModelCall:
        """The text of a `nested` agent is a tool's result, and not the run's output."""
        options = {"streamed": streamed, "structured": structured, "blocking": self._blocking}
        return ModelCall(self._guards["model"], shape, None if nested else self, **options)

    def _open_output(self, earlier: str = "", **options: Any) -> TextFlow:
        guard = self._guard.with_snapshot(None if self.input is None else {"input": self.input})
        return TextFlow(guard, "output", earlier=earlier, blocking=self._blocking, **options)

    def _note_said(self, text: str, value: Any, is_answer: bool) -> None:
        self.said = "\n".join(filter(None, (self.said, text)))
        self._answer = value if is_answer else _NOTHING

    def _is_answer(self, value: Any) -> bool:
        with contextlib.suppress(Exception):
            return bool(decode(encode(value)) == decode(encode(self._answer)))
        return False
