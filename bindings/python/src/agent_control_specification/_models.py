"""Flows around a model call."""

from __future__ import annotations

from ._control import ENFORCE, AgentControl, Mode, Snapshot
from ._flow import Flow
from ._protocols import ApprovalResolver, Execute
from ._results import ModelCallResult, ModelTurnResult
from ._types import JsonValue


async def run_model_call(
    control: AgentControl,
    model_request: JsonValue,
    execute: Execute,
    *,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> ModelCallResult:
    """Guards `execute(model_request)` at `pre_model_call` and `post_model_call`."""
    flow = Flow(control, "model", snapshot, mode, approval_resolver)
    return ModelCallResult(await flow.run(model_request, execute), *flow.results)


async def run_model_turn(
    control: AgentControl,
    input_value: JsonValue,
    execute: Execute,
    *,
    build_request: Execute | None = None,
    select_output: Execute | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> ModelTurnResult:
    """Guards a turn at `input`, the two model points and `output`.

    The request is `build_request` of the input that passed, and the output is
    `select_output` of the response that passed. Each defaults to the value itself.
    """
    flow = Flow(control, "turn", snapshot, mode, approval_resolver)
    turn = {"build_request": build_request, "select_output": select_output}
    return ModelTurnResult(await flow.run(input_value, execute, **turn), *flow.results)
