"""Flows around a model call."""

from __future__ import annotations

from ._concurrency import settled
from ._control import ENFORCE, AgentControl, Mode, Snapshot
from ._flow import MODEL, TURN, Flow
from ._protocols import ApprovalResolver, Execute
from ._results import ModelCallResult, ModelTurnResult
from ._types import InterventionPoint, JsonValue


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
    flow = Flow(control, MODEL, snapshot, mode, approval_resolver)
    return ModelCallResult(*await flow.around(model_request, execute))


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
    flow = Flow(control, TURN, snapshot, mode, approval_resolver)
    value, on_input = await flow.judge(InterventionPoint.INPUT, input_value)
    if build_request is not None:
        value = await settled(build_request(value))
    value, on_request = await flow.judge(InterventionPoint.PRE_MODEL_CALL, value)
    value = await settled(execute(value))
    value, on_response = await flow.judge(InterventionPoint.POST_MODEL_CALL, value)
    if select_output is not None:
        value = await settled(select_output(value))
    value, on_output = await flow.judge(InterventionPoint.OUTPUT, value)
    return ModelTurnResult(value, on_input, on_request, on_response, on_output)
