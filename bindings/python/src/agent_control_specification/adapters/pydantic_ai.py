"""A capability for Pydantic AI."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, Unpack

from pydantic import BaseModel
from pydantic_ai import exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import UserPromptPart
from pydantic_ai.toolsets import WrapperToolset

from .._adapters._versions import require
from .._control import AgentControl
from .._errors import AdapterUnsupportedError, AgentControlBlocked
from .._json import attributes
from . import Adapter, AdapterOptions, Run, ToolPaused, coerce_arguments
from ._pydantic_model import GuardedModel

__all__ = ["AcsCapability"]


class AcsCapability(AbstractCapability):  # type: ignore[misc]
    """Guards an agent's prompt, model requests, tool calls and output."""

    def __init__(self, control: AgentControl, **options: Unpack[AdapterOptions]) -> None:
        wrapping = ("get_wrapper_model", "get_wrapper_toolset", "before_model_request")
        require("pydantic-ai-slim", AbstractCapability, "for_run", "wrap_output_process", *wrapping)
        require("pydantic-ai-slim", exceptions, "ToolFailed")
        super().__init__()
        self._adapter = Adapter(control, **options)
        self._run: Run | None = None
        self._judged_prompts: list[Any] = []

    def get_ordering(self) -> Any:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: Any) -> AcsCapability:
        own = copy.copy(self)
        own._run, own._judged_prompts = await self._adapter.start(ctx.deps, ctx.conversation_id), []
        return own

    def get_wrapper_model(self, model: Any) -> Any:
        return GuardedModel(model, self._started())

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return _GuardedToolset(toolset, self)

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        """A prompt can also come at the end of the history, or be queued during the run."""
        run = self._started()
        new: list[Any] = []
        for message in request_context.messages:
            if message.kind == "response":
                run.input, new = new[-1].content if new else run.input, []
            new += [part for part in message.parts if isinstance(part, UserPromptPart)]
        for part in new:
            if not any(part is judged for judged in self._judged_prompts):
                # In place, so that the run's history has it as it was permitted.
                part.content = await run.judge_input(part.content)
                self._judged_prompts.append(part)
        return request_context

    async def wrap_output_process(
        self, ctx: Any, *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        """An output function or a validator can make something else of the model's answer."""
        given = copy.deepcopy(output) if ctx.partial_output else None
        made = await handler(output)
        is_models_part = ctx.partial_output and made == given
        return made if is_models_part else await self._started().judge_output(made)

    def _started(self) -> Run:
        if self._run is None:
            raise AdapterUnsupportedError("AcsCapability was used outside an agent's run")
        return self._run


@dataclasses.dataclass
class _GuardedToolset(WrapperToolset):  # type: ignore[misc]
    capability: AcsCapability

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        answer, definition = ctx.tool_call_approved or None, tool.tool_def
        call = self.capability._started().tool_call(
            name,
            ctx.tool_call_id,
            approval=lambda _question: answer,
            confirmed=bool(answer) and definition.kind == "unapproved",
        )
        only = None
        if not _takes_anything(tool):
            only = _flattened_parameter(definition, tool_args)
        elif call._enforces:
            try:
                tool_args = coerce_arguments(definition.parameters_json_schema, tool_args)
            except ValueError as misfit:
                raise exceptions.ModelRetry(str(misfit)) from None
        try:
            return await call.run(
                tool_args[only] if only else tool_args,
                lambda judged: self.wrapped.call_tool(
                    name, {only: judged} if only else judged, ctx, tool
                ),
                (exceptions.ApprovalRequired, exceptions.CallDeferred),
            )
        except ToolPaused as pause:
            raise exceptions.ApprovalRequired(pause.question) from None
        except AgentControlBlocked as block:
            raise exceptions.ToolFailed(call.report(block)) from None


def _flattened_parameter(definition: Any, arguments: dict[str, Any]) -> str | None:
    """If a function takes just one model, the tool's arguments are that model's fields."""
    if len(arguments) != 1:
        return None
    [(name, given)] = arguments.items()
    declared = definition.parameters_json_schema.get("properties", {})
    has_fields = isinstance(given, BaseModel) or dataclasses.is_dataclass(given)
    if not has_fields:
        return name if isinstance(given, dict) and declared and name not in declared else None
    return name if declared.keys() != {name} or {*(attributes(given) or ())} == {name} else None


def _takes_anything(tool: Any) -> bool:
    """An MCP tool, for one, has a schema that only its server applies."""
    probe = dict.fromkeys(tool.tool_def.parameters_json_schema.get("properties", ()), object())
    try:
        return bool(probe) and tool.args_validator.validate_python(probe) == probe
    except Exception:
        return False
