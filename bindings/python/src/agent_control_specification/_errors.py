"""The exceptions by which enforcement stops an action."""

from __future__ import annotations

from typing import Any

from ._generated import InterventionPoint
from ._results import InterventionPointResult, refusal
from ._types import Diagnostic, JsonObject, JsonValue, Verdict


class AgentControlInterruption(RuntimeError):
    """Enforcement stopped an action."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default passes the message to __init__, which takes other arguments.
        return type(self).__new__, (type(self), *self.args), vars(self)


class AgentControlBlocked(AgentControlInterruption):
    """A verdict denied the action, or an escalation was not approved."""

    def __init__(
        self, intervention_point: InterventionPoint | str, result: InterventionPointResult
    ) -> None:
        self.intervention_point = InterventionPoint(intervention_point)
        self.result = result
        super().__init__(_message(f"blocked {self.intervention_point.value}", result))
        for diagnostic in result.diagnostics:
            self.add_note(str(diagnostic))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.result.diagnostics


class AgentControlSuspended(AgentControlInterruption):
    """An approval is pending. Store `record`, which is JSON, for `AgentControl.resume`."""

    def __init__(
        self,
        intervention_point: InterventionPoint | str,
        result: InterventionPointResult,
        handle: JsonValue = None,
        record: JsonObject | None = None,
    ) -> None:
        self.intervention_point = InterventionPoint(intervention_point)
        self.result = result
        self.handle = handle
        self.record = record
        event = f"suspended {self.intervention_point.value} pending approval"
        super().__init__(_message(event, result))


class AdapterUnsupportedError(AgentControlBlocked):
    """A wrapper was used in a way that it cannot guard."""

    def __init__(self, message: str) -> None:
        denial = refusal("adapter_unsupported", message)
        verdict = Verdict(denial.verdict.decision, denial.verdict.reason, message)
        result = InterventionPointResult(verdict, diagnostics=denial.diagnostics)
        super().__init__(InterventionPoint.INPUT, result)


class StreamingUnsupportedError(AdapterUnsupportedError):
    """A stream could not be assembled for the policy, or rebuilt after a transform."""

    def __init__(self, result: InterventionPointResult) -> None:
        AgentControlBlocked.__init__(self, InterventionPoint.POST_MODEL_CALL, result)


def _message(event: str, result: InterventionPointResult) -> str:
    reason = f" ({result.verdict.reason})" if result.verdict.reason else ""
    return f"Agent Control Specification {event}{reason}."
