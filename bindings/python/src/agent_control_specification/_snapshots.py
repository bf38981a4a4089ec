"""Builds the envelope that says who is acting and what they have spent."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from ._generated import InterventionPoint
from ._types import JsonObject, JsonValue


@dataclass
class SnapshotBuilder:
    """A session's identity and counters. The host advances the counters."""

    agent_id: str
    session_id: str = "session-1"
    tenant_id: str | None = None
    agent_name: str | None = None
    agent_version: str = "1.0.0"
    session_started_at: str | None = None
    tool_call_count: int = 0
    token_count: int = 0
    elapsed_seconds: float = 0.0
    cost_usd: float = 0.0
    trace_id: str | None = None
    span_id: str | None = None

    def __post_init__(self) -> None:
        for name in ("agent_id", "session_id"):
            if not isinstance(text := getattr(self, name), str) or not text.strip():
                raise ValueError(f"{name} must be a string that is not empty")
        self._budgets()
        self.session_started_at = self.session_started_at or _now()

    def record_tool_call(self, count: int = 1) -> None:
        self.tool_call_count += _count("count", count)

    def record_tokens(self, tokens: int) -> None:
        self.token_count += _count("tokens", tokens)

    def record_cost(self, usd: float) -> None:
        self.cost_usd += _amount("usd", usd)

    def record_elapsed(self, seconds: float) -> None:
        self.elapsed_seconds += _amount("seconds", seconds)

    def reset_counters(self) -> None:
        self.tool_call_count = self.token_count = 0
        self.elapsed_seconds = self.cost_usd = 0.0

    def envelope(self, intervention_point: InterventionPoint | str) -> JsonObject:
        name = self.agent_name or self.agent_id
        envelope: JsonObject = {
            "agent": {"id": self.agent_id, "version": self.agent_version, "name": name},
            "session": {"id": self.session_id, "started_at": self.session_started_at},
            "intervention_point": getattr(intervention_point, "value", intervention_point),
            "timestamp": _now(),
            "budgets": self._budgets(),
        }
        if self.tenant_id:
            envelope["tenant"] = {"id": self.tenant_id, "name": self.tenant_id}
        trace = {"trace_id": self.trace_id, "span_id": self.span_id}
        if any(trace.values()):
            envelope["trace"] = {key: text for key, text in trace.items() if text}
        return envelope

    def snapshot(
        self, intervention_point: InterventionPoint | str, **body: JsonValue
    ) -> JsonObject:
        """Returns the body with the envelope, which the body cannot replace."""
        return {**body, "envelope": self.envelope(intervention_point)}

    def _budgets(self) -> JsonObject:
        return {
            "tool_call_count": _count("tool_call_count", self.tool_call_count),
            "token_count": _count("token_count", self.token_count),
            "elapsed_seconds": _amount("elapsed_seconds", self.elapsed_seconds),
            "cost_usd": _amount("cost_usd", self.cost_usd),
        }


def _count(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError(f"{name} must be an integer that is not negative")
    return value


def _amount(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number that is not negative")
    return float(value)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
