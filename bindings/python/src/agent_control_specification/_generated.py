"""Names and numbers of the Go core. Written by `make generate`; do not edit."""

import warnings
from enum import Enum
from typing import Literal, TypedDict

ABI_VERSION = 1
RESERVED_PREFIX = "runtime_error:"
BLOCKED_MESSAGE = "Request blocked by Agent Control Specification."

StreamFormat = Literal["openai_chat", "openai_responses", "anthropic_messages"]

# Each flow's points, with the work that leads to each. They only label a flow that
# has lost its server; the machine gives the order.
FLOWS = {
    "lifecycle": (
        ("agent_startup", "act"),
        ("agent_shutdown", "act"),
    ),
    "model": (
        ("pre_model_call", "act"),
        ("post_model_call", "act"),
    ),
    "run": (
        ("input", "act"),
        ("output", "act"),
    ),
    "tool": (
        ("pre_tool_call", "act"),
        ("post_tool_call", "act"),
    ),
    "turn": (
        ("input", "act"),
        ("pre_model_call", "build_request"),
        ("post_model_call", "act"),
        ("output", "select_output"),
    ),
}

ATTRIBUTE_NAMES = (
    "event_type",
    "intervention_point",
    "enforcement_mode",
    "decision",
    "reason_code",
    "error_class",
    "policy_id",
    "annotators",
    "evidence_artefact",
    "evidence_verification_pointer_keys",
)


class InterventionPoint(str, Enum):
    """A place in an agent's life where the host asks for a verdict."""

    AGENT_STARTUP = "agent_startup"
    INPUT = "input"
    PRE_MODEL_CALL = "pre_model_call"
    POST_MODEL_CALL = "post_model_call"
    PRE_TOOL_CALL = "pre_tool_call"
    POST_TOOL_CALL = "post_tool_call"
    OUTPUT = "output"
    AGENT_SHUTDOWN = "agent_shutdown"

    @property
    def is_tool_intervention_point(self) -> bool:
        return self in ("pre_tool_call", "post_tool_call")


class EnforcementMode(str, Enum):
    """Whether verdicts are obeyed or only reported."""

    ENFORCE = "enforce"
    EVALUATE_ONLY = "evaluate_only"


class Decision(str, Enum):
    """What the host must do."""

    ALLOW = "allow"
    DENY = "deny"
    WARN = "warn"
    ESCALATE = "escalate"
    TRANSFORM = "transform"

    @property
    def permits(self) -> bool:
        """Whether the action may go ahead without approval."""
        return self in ("allow", "warn", "transform")

    @property
    def applies_transform(self) -> bool:
        return self is Decision.TRANSFORM

    @property
    def applies_effects(self) -> bool:
        """Deprecated name of `applies_transform`."""
        warnings.warn("use Decision.applies_transform", DeprecationWarning, stacklevel=2)
        return self.applies_transform


class ApprovalOutcome(str, Enum):
    """An approver's answer to an escalation."""

    ALLOW = "allow"
    DENY = "deny"
    SUSPEND = "suspend"


class TelemetryEventType(str, Enum):
    """What an event describes."""

    DECISION = "decision"
    ANNOTATOR_DISPATCH = "annotator_dispatch"
    POLICY_EVALUATION = "policy_evaluation"
    EVALUATION_TIMING = "evaluation_timing"
    INTERVENTION_POINT_TRANSFORMED = "intervention_point.transformed"
    ANNOTATOR_FAILED = "annotator_failed"
    POLICY_FAILED = "policy_failed"


class Limits(TypedDict, total=False):
    """The limits of docs/reference/options.md."""

    annotator_timeout_ms: int
    manifest_url_timeout_ms: int
    max_annotator_output_bytes: int
    max_annotators_per_point: int
    max_extends_depth: int
    max_manifest_url_bytes: int
    max_manifest_url_redirects: int
    max_merged_manifest_bytes: int
    max_policy_input_depth: int
    max_policy_output_bytes: int
    max_session_history_bytes: int
    max_session_memory_bytes: int
    max_snapshot_bytes: int
    max_stream_bytes: int
    max_stream_events: int
    policy_timeout_ms: int
    session_timeout_ms: int
    session_ttl_seconds: int
