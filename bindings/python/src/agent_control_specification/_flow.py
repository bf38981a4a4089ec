"""Takes an action through its intervention points and obeys each verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ._concurrency import settled
from ._edits import UnmappableError, apply_edits
from ._errors import AgentControlBlocked
from ._json import encode
from ._library import AgentControlError, encode_arguments
from ._protocols import ApprovalResolver, Execute
from ._results import InterventionPointResult, denial_for, judged_input, refusal, result_from
from ._types import Decision, EnforcementMode, InterventionPoint, JsonObject, JsonValue, Verdict

if TYPE_CHECKING:
    from ._control import AgentControl

Point = InterventionPoint
RUN = (Point.INPUT, Point.OUTPUT)
TOOL = (Point.PRE_TOOL_CALL, Point.POST_TOOL_CALL)
MODEL = (Point.PRE_MODEL_CALL, Point.POST_MODEL_CALL)
TURN = (Point.INPUT, *MODEL, Point.OUTPUT)
LIFE = (Point.AGENT_STARTUP, Point.AGENT_SHUTDOWN)

# Where each point's snapshot holds the value that the host acts on, or its `args` does.
_SUBJECT_KEYS = {
    Point.AGENT_STARTUP: "agent",
    Point.INPUT: "input",
    Point.PRE_MODEL_CALL: "model_request",
    Point.POST_MODEL_CALL: "model_response",
    Point.PRE_TOOL_CALL: "tool_call",
    Point.POST_TOOL_CALL: "tool_result",
    Point.OUTPUT: "output",
    Point.AGENT_SHUTDOWN: "summary",
}

_SKIPPED = InterventionPointResult(Verdict(Decision.ALLOW))


class Flow:
    """One guarded action. Each subject that passes stays in the snapshot of later points."""

    def __init__(
        self,
        control: AgentControl,
        points: Sequence[InterventionPoint],
        snapshot: Mapping[str, JsonValue] | None = None,
        mode: EnforcementMode | str = EnforcementMode.ENFORCE,
        approval_resolver: ApprovalResolver | None = None,
    ) -> None:
        self.enforcing = EnforcementMode(mode) is EnforcementMode.ENFORCE
        self.snapshot: JsonObject = dict(snapshot or {})
        self.description: JsonObject = {}
        self.operate = control._operate
        self._control, self._points = control, points
        self._mode, self._resolver = mode, approval_resolver
        self._plan: JsonObject | None = None

    async def around(
        self, subject: Any, execute: Execute
    ) -> tuple[Any, InterventionPointResult, InterventionPointResult]:
        """Runs an action between a flow's two points."""
        before, after = self._points
        subject, first = await self.judge(before, subject)
        outcome, last = await self.judge(after, await settled(execute(subject)))
        return outcome, first, last

    async def judge(
        self, point: InterventionPoint, subject: Any
    ) -> tuple[Any, InterventionPointResult]:
        """Returns the subject to act on, after any transform, or raises an interruption."""
        with blocking_on_error(point):
            plan = self._plan if self._plan is not None else await self.prepare()
            self._place(point, subject)
            result = _SKIPPED
            if point not in plan.get("skip", ()):
                subject, result = await self._evaluate(point, subject)
                self._place(point, subject)
            self.require_later_points()
            if self._control._label_tracker is not None:
                self._control._label_tracker.record(result)
        return subject, result

    async def prepare(self) -> JsonObject:
        """Learns what the runtime has loaded, and what to do about unbound points."""
        control, points = self._control, self._points
        plan: JsonObject = {}
        try:
            self.description = await control._describe()
            bound = self.description.get("points", points)
            if not all(point in bound for point in points):
                unbound = control._unbound_points
                arguments = {"points": points, "bound": list(bound), "unbound_points": unbound}
                plan = await self.operate("plan_flow", arguments)
        except AgentControlError as error:
            if self.enforcing:
                denial = denial_for(error)
                await control._report(points[0], self._mode, denial)
                raise AgentControlBlocked(points[0], denial) from None
        self._plan = plan
        return plan

    def require_later_points(self) -> None:
        """Blocks before the action if its outcome could not be judged."""
        if self.enforcing and self._plan and (blocked := self._plan.get("blocked")):
            raise AgentControlBlocked(blocked["intervention_point"], result_from(blocked["result"]))

    async def obey(
        self,
        point: InterventionPoint,
        result: InterventionPointResult,
        has_changed: Callable[[], bool],
    ) -> None:
        """Raises unless the verdict permits the action or an approver does."""
        if result.verdict.decision == Decision.ESCALATE:
            if self._plan is None:
                await self.prepare()
            # Nobody is asked to approve an action that would then be blocked.
            self.require_later_points()
            await self._control._approvals.settle(
                self.operate, point, result, self.description, self._resolver, has_changed
            )
        elif not Decision(result.verdict.decision).permits:
            raise AgentControlBlocked(point, result)

    async def _evaluate(
        self, point: InterventionPoint, subject: Any
    ) -> tuple[Any, InterventionPointResult]:
        control, tracker = self._control, self._control._label_tracker
        snapshot = dict(self.snapshot)
        if tracker is not None:
            try:
                snapshot = await tracker._apply_with(self.operate, snapshot)
            except AgentControlError as error:
                denial = denial_for(error)
                await control._report(point, self._mode, denial)
                if self.enforcing:
                    raise AgentControlBlocked(point, denial) from None
                return subject, denial
        # Other tasks can change the subject only while this one waits.
        has_changed = _watch(subject) if self.enforcing and control._may_wait(point) else None
        result = await control.evaluate_intervention_point(point, snapshot, self._mode)
        if not self.enforcing:
            return subject, result
        if has_changed is None and result.verdict.decision == Decision.ESCALATE:
            has_changed = _watch(subject)
        await self.obey(point, result, has_changed or unchanged)
        transforms = result.verdict.decision == Decision.TRANSFORM
        edits = await self._edits(point, result) if transforms else None
        # Nothing may wait between this check and the action.
        if has_changed is not None and has_changed():
            detail = "the value changed while it was being judged"
            raise AgentControlBlocked(point, refusal("approval_action_mismatch", detail))
        return _edited(point, subject, edits) if edits else subject, result

    async def _edits(self, point: InterventionPoint, result: InterventionPointResult) -> Any:
        target = result.transformed_policy_target
        if target is None and not result.transformed_policy_target_applied:
            detail = "the verdict is a transform, but the result has no transformed target"
            raise AgentControlBlocked(point, refusal("transform_invalid", detail))
        arguments = {"intervention_point": point, "transformed_policy_target": target}
        answer = await self.operate("write_back", arguments, judged=self._judged(point, result))
        if answer.get("result"):
            raise AgentControlBlocked(point, result_from(answer["result"]))
        return answer["edits"]

    def _judged(self, point: InterventionPoint, result: InterventionPointResult) -> bytes | None:
        """A host's own client may give a policy input that has only the target's path, or less."""
        given = vars(result).get("policy_input")
        if not isinstance(given, Mapping) or "snapshot" in given:
            return judged_input(result)
        if "path" not in (given.get("policy_target") or ()):
            return None
        whole = {**given, "intervention_point": point, "snapshot": self.snapshot}
        return encode_arguments("write_back", {"policy_input": whole}, {})

    def _place(self, point: InterventionPoint, subject: Any) -> None:
        if point is Point.PRE_TOOL_CALL:
            subject = {**self.snapshot["tool_call"], "args": subject}
        self.snapshot[_SUBJECT_KEYS[point]] = subject


def tool_call(name: str, call_id: str | None) -> JsonObject:
    """Returns a snapshot's `tool_call`, whose `args` a flow fills in."""
    if call_id is None:
        return {"name": name}
    if not isinstance(call_id, str):
        raise TypeError("tool_call_id must be a string")
    if not call_id:
        raise ValueError("tool_call_id must not be empty")
    return {"name": name, "id": call_id}


def merged(*snapshots: Mapping[str, JsonValue] | None) -> JsonObject:
    if not all(snapshot is None or isinstance(snapshot, Mapping) for snapshot in snapshots):
        raise TypeError("a snapshot must be a mapping")
    return {key: value for snapshot in snapshots for key, value in (snapshot or {}).items()}


@contextmanager
def blocking_on_error(point: InterventionPoint) -> Iterator[None]:
    """Turns a host operation that fails into a block."""
    try:
        yield
    except AgentControlError as error:
        raise AgentControlBlocked(point, denial_for(error)) from None


def unchanged() -> bool:
    return False


def _watch(subject: Any) -> Callable[[], bool]:
    def fingerprint() -> object:
        try:
            return encode(subject)
        except Exception:
            return object()

    before = fingerprint()
    return lambda: fingerprint() != before


def _edited(point: InterventionPoint, subject: Any, edits: Sequence[JsonObject]) -> Any:
    try:
        return apply_edits(subject, edits)
    except Exception as error:
        cause = str(error) if isinstance(error, UnmappableError) else type(error).__qualname__
        detail = f"the transform does not fit the {type(subject).__qualname__}: {cause}"
        raise AgentControlBlocked(point, refusal("transform_invalid", detail)) from None
