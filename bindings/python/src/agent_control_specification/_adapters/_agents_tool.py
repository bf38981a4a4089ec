"""A function tool of the OpenAI Agents SDK, guarded by its approval, guardrail and invoke hooks."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from agents import (
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolOutputGuardrail,
)
from agents import tool as tool_module
from agents.function_schema import function_schema

from .._concurrency import settled
from .._control import ENFORCE
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._json import attributes, decode, encode
from .._results import refusal
from ._guard import rebuilding, tool_error_text
from ._scope import current_scope, guards_for, inside
from ._text import parsed
from ._tool_call import ToolCall, ToolPaused, coerce_arguments
from ._versions import require

# The provider runs these, inside a model call.
_HOSTED_TOOLS = (
    "CodeInterpreterTool",
    "FileSearchTool",
    "HostedMCPTool",
    "ImageGenerationTool",
    "ProgrammaticToolCallingTool",
    "ToolSearchTool",
    "WebSearchTool",
)
_CANNOT_PAUSE = "the run cannot pause here, since it has an approval for every call of this tool"


def require_tool_hooks() -> None:
    hooks = ("needs_approval", "tool_input_guardrails", "tool_output_guardrails", "qualified_name")
    require("openai-agents", FunctionTool, *hooks)
    failures = (
        "set_function_tool_failure_error_function",
        "maybe_invoke_function_tool_failure_error_function",
    )
    require("openai-agents", tool_module, *failures)


def guarded_tools(tools: list[Any]) -> list[Any]:
    """Returns an agent's tools as the current run must have them."""
    if not (guards := guards_for("tool")):
        return tools
    allowed = _HOSTED_TOOLS if guards_for("model") else ()
    for tool in tools if any(guard.mode is ENFORCE for guard in guards) else ():
        if not isinstance(tool, FunctionTool) and type(tool).__name__ not in allowed:
            raise AdapterUnsupportedError(
                f"the calls of a {type(tool).__name__} cannot be guarded; use a function "
                "tool, or for a hosted tool bind the model points, which see it"
            )
    return [tool if is_guarded(tool) else _copy_for_run(tool) for tool in tools]


def is_guarded(tool: Any) -> bool:
    return not isinstance(tool, FunctionTool) or isinstance(tool.on_invoke_tool, _Hooks)


def _copy_for_run(tool: Any) -> Any:
    copies = current_scope().notes
    if (key := ("tool", id(tool))) not in copies:
        hooks, guarded = _Hooks(tool), copy.copy(tool)
        guarded.on_invoke_tool = hooks
        # Ours are next to the function, so that a call which another rejects is not counted.
        before, after = tool.tool_input_guardrails or (), tool.tool_output_guardrails or ()
        guarded.tool_input_guardrails = [*before, ToolInputGuardrail(hooks.before, "agent_control")]
        guarded.tool_output_guardrails = [ToolOutputGuardrail(hooks.after, "agent_control"), *after]
        if any(guard.pauses for guard in guards_for("tool")):
            guarded.needs_approval = hooks.needs_approval
        copies[key] = guarded
    return copies[key]


@dataclasses.dataclass
class _Attempt:
    call: ToolCall
    arguments: str
    """As the function is to get them."""
    refusal: str | None = None
    is_paused: bool = False


class _Hooks:
    """The first hook to meet a call judges it, and leaves the outcome for the others."""

    def __init__(self, tool: Any) -> None:
        self._tool = tool

    async def needs_approval(self, context: Any, arguments: Any, call_id: str) -> bool:
        if await self._has_own_question(context, arguments, call_id):
            return True
        attempt = await self._attempt(context, encode(arguments).decode(), call_id)
        if attempt.is_paused:
            self._forget(call_id)
        return attempt.is_paused

    async def before(self, data: Any) -> Any:
        context = data.context
        attempt = await self._attempt(context, context.tool_arguments, context.tool_call_id)
        if attempt.refusal is None:
            return ToolGuardrailFunctionOutput.allow()
        self._forget(context.tool_call_id)
        return ToolGuardrailFunctionOutput.reject_content(attempt.refusal)

    async def __call__(self, context: Any, arguments: str) -> Any:
        attempt = await self._attempt(context, arguments, context.tool_call_id)
        self._forget(context.tool_call_id)
        if attempt.refusal is not None:
            return attempt.refusal
        call, context.tool_arguments = attempt.call, attempt.arguments
        try:
            return await self._invoke(call, context)
        except AgentControlBlocked as block:
            # As a guardrail's answer, the text need not fit the tool's output schema.
            text = current_scope().notes["withheld", context.tool_call_id] = call.report(block)
            return text

    async def _invoke(self, call: ToolCall, context: Any) -> Any:
        """A tool turns its exception into text, and only its error function learns of that."""
        has_failed = False

        async def note_failure(context: Any, error: Exception) -> Any:
            nonlocal has_failed
            has_failed = True
            return await tool_module.maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=context, error=error
            )

        tool = tool_module.set_function_tool_failure_error_function(
            copy.copy(self._tool), note_failure
        )
        try:
            # An agent that this tool runs speaks to the model, and not to the caller.
            with inside(dataclasses.replace(current_scope(), speaker=None)):
                result = await tool.on_invoke_tool(context, context.tool_arguments)
        except Exception as error:
            failure = error
        else:
            return await (call.judge_error if has_failed else call.judge_result)(result)
        raise await call.judge_exception(failure)

    def after(self, data: Any) -> Any:
        text = current_scope().notes.pop(("withheld", data.context.tool_call_id), None)
        if text is None:
            return ToolGuardrailFunctionOutput.allow()
        return ToolGuardrailFunctionOutput.reject_content(text)

    async def _has_own_question(self, context: Any, arguments: Any, call_id: str) -> bool:
        own = self._tool.needs_approval
        if not callable(own):
            return bool(own)
        # The runner would ask for any arguments that its schema changes, and cannot see that now.
        for version in (arguments, self._coerced_or_given(arguments)):
            if await settled(own(context, version, call_id)):
                return True
        return False

    def _forget(self, call_id: str) -> None:
        current_scope().notes.pop((id(self), call_id), None)

    async def _attempt(self, context: Any, arguments: str, call_id: str) -> _Attempt:
        notes, given = current_scope().notes, parsed(arguments or "{}")
        earlier, attempt = notes.get((id(self), call_id), (None, None))
        if attempt is None or earlier != given:
            attempt = await self._judge(context, arguments, given, call_id)
            notes[id(self), call_id] = given, attempt
        return attempt  # type: ignore[no-any-return]

    async def _judge(self, context: Any, text: str, given: Any, call_id: str) -> _Attempt:
        tool = self._tool
        answer = context.is_tool_approved(tool.qualified_name, call_id)
        is_standing = context.is_tool_approved(tool.qualified_name, f"not {call_id}")
        confirmed = (
            answer is True
            and not is_standing
            and await self._has_own_question(context, given, call_id)
        )
        call = ToolCall(
            guards_for("tool"),
            tool.qualified_name,
            call_id or None,
            approval=lambda _question: answer,
            confirmed=confirmed,
        )
        try:
            shown = self._coerced(given)
        except ValueError as misfit:
            if call._enforces:
                return _Attempt(call, text, str(misfit))
            shown = given
        try:
            judged = await call.judge_arguments(shown)
            if not call._enforces:
                return _Attempt(call, text)
            with rebuilding(call._before):
                return _Attempt(call, self._text_for(judged, text if judged is shown else None))
        except ToolPaused:
            block = AgentControlBlocked(
                call._before, refusal("approval_resolver_missing", _CANNOT_PAUSE)
            )
            return _Attempt(call, text, tool_error_text(block), is_paused=True)
        except AgentControlBlocked as block:
            return _Attempt(call, text, call.report(block))

    def _coerced(self, given: Any) -> Any:
        """What the tool would reject is judged as the model gave it."""
        if not isinstance(given, dict):
            return given
        if (function := getattr(self._tool, "__wrapped__", None)) is None:
            return coerce_arguments(self._tool.params_json_schema, given)
        try:
            return attributes(_parameters_of(function)(**copy.deepcopy(given)))
        except Exception:
            return given

    def _coerced_or_given(self, given: Any) -> Any:
        try:
            return decode(encode(self._coerced(given)))
        except (TypeError, ValueError):
            return given

    def _text_for(self, judged: Any, original: str | None) -> str:
        """The tool parses its arguments again, and must arrive at what was judged."""
        if not isinstance(judged, dict) and original is not None:
            return original
        text = encode(judged)
        again = self._coerced_or_given(decode(text))
        if all(again.get(name) == value for name, value in decode(text).items()):
            return text.decode()
        if original is None:
            raise ValueError("the tool's schema changes the transformed arguments")
        return original


@functools.lru_cache(maxsize=1024)
def _parameters_of(function: Callable[..., Any]) -> Any:
    schema = function_schema(function, "tool", use_docstring_info=False, strict_json_schema=False)
    return schema.params_pydantic_model
