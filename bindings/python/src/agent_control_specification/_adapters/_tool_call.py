"""One tool call of an agent, from its arguments to its result or its error."""

from __future__ import annotations

import contextlib
import decimal
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from .._concurrency import settled
from .._errors import AgentControlBlocked, AgentControlInterruption, AgentControlSuspended
from .._flow import Flow, is_interruption, tool_call
from .._json import convert
from .._library import AgentControlError, operate
from .._messages import written
from .._results import InterventionPointResult
from .._types import ApprovalResolution, JsonObject, JsonValue
from ._guard import Guard, Passage, tool_error_text

Approval = Callable[[JsonObject], object]
"""Takes a question. Gives None until a person has answered, and then a bool or `{approved}`."""


class ToolPaused(AgentControlInterruption):
    """A call waits for a person. The adapter pauses its framework, and shows the `question`."""

    def __init__(self, question: JsonObject) -> None:
        self.question = question
        super().__init__("Agent Control Specification paused pre_tool_call pending approval.")


class ToolCall(Passage):
    """`confirmed` says that the framework has had this call approved for a reason of its own."""

    def __init__(
        self,
        guards: Sequence[Guard],
        name: str,
        call_id: str | None,
        *,
        approval: Approval | None = None,
        confirmed: bool = False,
        **options: Any,
    ) -> None:
        self._approval, self._confirmed = approval, confirmed
        self._question: JsonObject | None = None
        super().__init__(guards, "tool", tool=tool_call(name, call_id), **options)

    async def run(
        self,
        arguments: Any,
        execute: Callable[[Any], Any],
        passes: tuple[type[BaseException], ...] = (),
    ) -> Any:
        """Judges the arguments, runs the tool, and judges its result or its exception."""
        return await self._finish(await self.judge_arguments(arguments), execute, passes)

    async def _finish(
        self,
        arguments: Any,
        execute: Callable[[Any], Any],
        passes: tuple[type[BaseException], ...] = (),
    ) -> Any:
        """Runs the tool, and judges its result or its exception. Those in `passes` are neither."""
        try:
            result = execute(arguments) if self._blocking else await settled(execute(arguments))
        except passes:
            raise
        except Exception as error:
            failure = error
        else:
            return await self.judge_result(result)
        # Outside the handler, so that nothing that is raised here leads back to the original.
        raise await self.judge_exception(failure)

    async def judge_exception(self, error: Exception, arguments: Any = None) -> Exception:
        """Returns the exception to raise in its place."""
        if is_interruption(error):
            await self.report_failure()
            return error
        text = _text_of(error)
        judged = await self.judge_error(text, arguments)
        return error if judged == text else _saying(error, str(judged))

    async def judge_arguments(self, arguments: Any) -> Any:
        try:
            self._convert_with(_with_decimals_as_numbers)
            return await self._judge(self._before, arguments)
        except AgentControlSuspended:
            if self._question is None:
                raise
        finally:
            self._convert_with(None)
        raise ToolPaused(self._question)

    async def judge_result(self, result: Any) -> Any:
        return await self._judge(self._after, result)

    async def judge_error(self, text: Any, arguments: Any = None) -> Any:
        """Judges what the model would be told of a failure.

        Give the model's `arguments` if the framework rejected them before they could be judged.
        """
        async with self._judging():
            for guard, flow in zip(reversed(self._guards), reversed(self._flows), strict=True):
                if not flow.answer:
                    call = {"tool_call": {**(flow.tool or {}), "args": arguments}}
                    flow = guard.with_snapshot(call).flow(self._after, blocking=self._blocking)
                text = await flow.drive(b"failed", written(b"value", text), text)
        return text

    def _reports(self, block: AgentControlBlocked) -> bool:
        """Whether a block is this call's own, and goes to the model as the tool's error."""
        return block is self._stop and any(guard.reports_blocked_tools for guard in self._guards)

    def report(self, block: AgentControlBlocked) -> str:
        """Returns what to tell the model of a block, or raises it if it must end the run."""
        if not self._reports(block):
            raise block
        return tool_error_text(block)

    def _convert_with(self, converter: Callable[[Any], Any] | None) -> None:
        for flow in self._flows:
            flow.converter = converter

    def _open(self, guard: Guard, kind: str, **options: Any) -> Flow:
        if not guard.pauses or self._approval is None:
            return guard.flow(kind, **options)
        return guard.flow(kind, pause=self._ask_framework, confirmed=self._confirmed, **options)

    def _ends_run(self, stop: AgentControlInterruption) -> bool:
        if isinstance(stop, AgentControlBlocked):
            return not self._reports(stop)
        return self._question is None

    def _ask_framework(self, escalation: InterventionPointResult) -> ApprovalResolution | None:
        verdict, identity = escalation.verdict, escalation.action_identity
        call = (escalation.policy_input or {}).get("snapshot", {}).get("tool_call")
        question = {"tool_call": call, "reason": verdict.reason, "message": verdict.message}
        answer = self._approval(question) if self._approval else None
        if answer is None:
            self._question = question
            return ApprovalResolution.suspend(action_identity=identity)
        given: Any = answer if isinstance(answer, Mapping) else {"approved": answer}
        if given.get("approved") is True:
            return ApprovalResolution.allow(identity, approver=given.get("approver"))
        if given.get("approved") is False:
            return ApprovalResolution.deny(approver=given.get("approver"))
        return None


def coerce_arguments(schema: Mapping[str, JsonValue], arguments: JsonValue) -> Any:
    """Gives arguments the types and defaults of a JSON Schema, or raises ValueError."""
    try:
        answer = operate("coerce_arguments", {"schema": schema, "arguments": arguments})
    except AgentControlError:
        raise ValueError("Invalid arguments: they are not JSON data") from None
    if "problem" in answer:
        raise ValueError(f"Invalid arguments: {answer['problem']}")
    return answer["arguments"]


def with_defaults(function: Any, arguments: JsonObject, hidden: Collection[str] = ()) -> JsonObject:
    """Adds a function's own defaults, which a schema that was written for it can lack."""
    defaults = {}
    with contextlib.suppress(TypeError, ValueError):
        defaults = {
            name: own.default for name, own in inspect.signature(function).parameters.items()
        }
    plain = {name: item for name, item in defaults.items() if isinstance(item, str | int | float)}
    return {name: item for name, item in plain.items() if name not in hidden} | arguments


def _with_decimals_as_numbers(value: Any) -> Any:
    """The model wrote a number, and as a text it would pass a rule such as `amount < 0`."""
    return float(value) if isinstance(value, decimal.Decimal) else convert(value)


def _text_of(error: Exception) -> str:
    """Frameworks show `str` or `repr`, and the second has arguments that the first can omit."""
    parts = [
        part if isinstance(part, str) else repr(part)
        for part in error.args
        if not isinstance(part, int | float | None)
    ]
    if type(error).__repr__ is not BaseException.__repr__:
        parts.append(repr(error))
    text = str(error)
    return "\n".join([text, *(part for part in parts if part not in text)])


def _saying(original: Exception, text: str) -> Exception:
    """Keeps the type where it can, and numbers such as a status, since retries go by those."""
    numbers = {name: item for name, item in vars(original).items() if isinstance(item, int)}
    for base in type(original).__mro__:
        for make in base, functools.partial(base.__new__, base):
            with contextlib.suppress(Exception):
                if isinstance(error := make(text), Exception) and text in str(error):
                    vars(error).update(numbers)
                    return error
    return RuntimeError(text)
