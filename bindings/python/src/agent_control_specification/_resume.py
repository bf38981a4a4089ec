"""Continues a suspended action from its record."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ._approvals import wire_resolution
from ._concurrency import settled
from ._errors import AgentControlBlocked
from ._flow import MODEL, RUN, TOOL, Flow, blocking_on_error
from ._protocols import ApprovalResolver, Execute
from ._results import ResumeResult, result_from
from ._types import ApprovalResolution, EnforcementMode, InterventionPoint, JsonValue

if TYPE_CHECKING:
    from ._control import AgentControl

_POINT_AFTER_ACTION = dict([RUN, TOOL, MODEL])


async def resume(
    control: AgentControl,
    record: Mapping[str, JsonValue],
    resolution: ApprovalResolution,
    execute: Execute | None,
    approval_resolver: ApprovalResolver | None,
) -> ResumeResult:
    if not isinstance(record, Mapping):
        raise TypeError("record must be the mapping from AgentControlSuspended.record")
    # The record's own word on its point serves only to label a failure.
    claimed = record.get("intervention_point")
    with blocking_on_error(_point_or_input(claimed)):
        arguments = {
            "record": record,
            "resolution": wire_resolution(resolution),
            "policy_digest": (await control._describe()).get("policy_digest"),
        }
        answer = await control._operate("approval_resume", arguments)
        point = _point_or_input(answer.get("intervention_point"))
        if answer["action"] != "proceed":
            raise AgentControlBlocked(point, result_from(answer["result"]))

        after = _POINT_AFTER_ACTION.get(point)
        if after is None:
            await _carry_labels(control, point, answer["snapshot"])
            return ResumeResult(answer["subject"], point)
        if execute is None:
            raise TypeError(f"the record is from {point.value}, so resume needs execute")
        flow = Flow(
            control, [point, after], answer["snapshot"], approval_resolver=approval_resolver
        )
        await flow.prepare()
        flow.require_later_points()
        await _carry_labels(control, point, answer["snapshot"])
    value, post_result = await flow.judge(after, await settled(execute(answer["subject"])))
    return ResumeResult(value, point, post_result)


async def _carry_labels(
    control: AgentControl, point: InterventionPoint, snapshot: Mapping[str, JsonValue]
) -> None:
    """Asks the policy again, because a verdict's labels are outside the hashed input."""
    if (tracker := control._label_tracker) is not None:
        mode = EnforcementMode.EVALUATE_ONLY
        result = await control.evaluate_intervention_point(point, snapshot, mode)
        if (result.verdict.reason or "").startswith("runtime_error:"):
            raise AgentControlBlocked(point, result)
        tracker.record(result)


def _point_or_input(name: object) -> InterventionPoint:
    return InterventionPoint(name) if name in list(InterventionPoint) else InterventionPoint.INPUT
