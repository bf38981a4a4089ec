"""The Agent Control Specification for Python hosts. Start with `AgentControl`."""

from typing import TYPE_CHECKING

from ._adapters import (
    AcsInterceptor,
    guard_anthropic_client,
    guard_langchain_model,
    guard_langchain_runnable,
    guard_langchain_tool,
    guard_mcp_server,
    guard_mcp_tool,
    guard_openai_agents_runner,
    guard_openai_client,
    mcp_approval_resolver,
)
from ._client import NativeRuntimeClient
from ._compat import (
    LiteLLMProxyMiddleware,
    guard_autogen_agent,
    guard_azure_ai_agents,
    guard_crewai_crew,
    guard_foundry_agent,
    guard_litellm_proxy,
    guard_semantic_kernel_filter,
    guard_semantic_kernel_function,
)
from ._concurrency import run_sync
from ._control import AgentControl, GuardedSession, HostOptions
from ._errors import (
    AdapterUnsupportedError,
    AgentControlBlocked,
    AgentControlInterruption,
    AgentControlSuspended,
)
from ._generated import (
    ApprovalOutcome,
    Decision,
    EnforcementMode,
    InterventionPoint,
    TelemetryEventType,
)
from ._guards import (
    FullCoverageAgentAdapter,
    ModelInterventionPointMiddleware,
    UnsupportedFrameworkAdapter,
    guard_agent_method,
    guard_model_call,
    guard_run,
    guard_tool,
)
from ._http import HttpRuntimeClient
from ._labels import LabelTracker
from ._library import AgentControlError
from ._models import run_model_call, run_model_turn
from ._otel import DEFAULT_OTEL_METER_NAME, OtelMetricsTelemetrySink, OtelTraceTelemetrySink
from ._protocols import AnnotatorDispatcher, ApprovalResolver, PolicyDispatcher, RuntimeClient
from ._results import (
    InterventionPointResult,
    ModelCallResult,
    ModelStreamResult,
    ModelTurnResult,
    ResumeResult,
    RunResult,
    ToolRunResult,
    action_identity,
)
from ._session import DEFAULT_APPROVAL_TIMEOUT_SECONDS, HostSession
from ._snapshots import SnapshotBuilder
from ._streams import run_model_stream, stream_model, stream_model_sync
from ._telemetry import (
    InMemoryTelemetrySink,
    JsonStdoutTelemetrySink,
    MultiSink,
    TelemetryEvent,
    TelemetrySink,
)
from ._types import (
    ApprovalResolution,
    Diagnostic,
    Evidence,
    InterventionPointRequest,
    JsonObject,
    JsonValue,
    PerfTelemetry,
    Transform,
    Verdict,
)
from .validation import (
    ArtifactValidationResult,
    ValidationDiagnostic,
    parse_manifest,
    validate_acs_artifacts,
    validate_acs_manifest,
    validate_manifest,
    validate_manifest_overlay,
)

if TYPE_CHECKING:
    from ._compat._litellm_guardrail import AgentControlLiteLLMGuardrail
else:

    def __getattr__(name: str) -> object:
        # Its base class is LiteLLM's, which takes seconds to import.
        if name != "AgentControlLiteLLMGuardrail":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._compat._litellm_guardrail import AgentControlLiteLLMGuardrail

        return AgentControlLiteLLMGuardrail


__all__ = [
    "DEFAULT_APPROVAL_TIMEOUT_SECONDS",
    "DEFAULT_OTEL_METER_NAME",
    "AcsInterceptor",
    "AdapterUnsupportedError",
    "AgentControl",
    "AgentControlBlocked",
    "AgentControlError",
    "AgentControlInterruption",
    "AgentControlLiteLLMGuardrail",
    "AgentControlSuspended",
    "AnnotatorDispatcher",
    "ApprovalOutcome",
    "ApprovalResolution",
    "ApprovalResolver",
    "ArtifactValidationResult",
    "Decision",
    "Diagnostic",
    "EnforcementMode",
    "Evidence",
    "FullCoverageAgentAdapter",
    "GuardedSession",
    "HostOptions",
    "HostSession",
    "HttpRuntimeClient",
    "InMemoryTelemetrySink",
    "InterventionPoint",
    "InterventionPointRequest",
    "InterventionPointResult",
    "JsonObject",
    "JsonStdoutTelemetrySink",
    "JsonValue",
    "LabelTracker",
    "LiteLLMProxyMiddleware",
    "ModelCallResult",
    "ModelInterventionPointMiddleware",
    "ModelStreamResult",
    "ModelTurnResult",
    "MultiSink",
    "NativeRuntimeClient",
    "OtelMetricsTelemetrySink",
    "OtelTraceTelemetrySink",
    "PerfTelemetry",
    "PolicyDispatcher",
    "ResumeResult",
    "RunResult",
    "RuntimeClient",
    "SnapshotBuilder",
    "TelemetryEvent",
    "TelemetryEventType",
    "TelemetrySink",
    "ToolRunResult",
    "Transform",
    "UnsupportedFrameworkAdapter",
    "ValidationDiagnostic",
    "Verdict",
    "action_identity",
    "guard_agent_method",
    "guard_anthropic_client",
    "guard_autogen_agent",
    "guard_azure_ai_agents",
    "guard_crewai_crew",
    "guard_foundry_agent",
    "guard_langchain_model",
    "guard_langchain_runnable",
    "guard_langchain_tool",
    "guard_litellm_proxy",
    "guard_mcp_server",
    "guard_mcp_tool",
    "guard_model_call",
    "guard_openai_agents_runner",
    "guard_openai_client",
    "guard_run",
    "guard_semantic_kernel_filter",
    "guard_semantic_kernel_function",
    "guard_tool",
    "mcp_approval_resolver",
    "parse_manifest",
    "run_model_call",
    "run_model_stream",
    "run_model_turn",
    "run_sync",
    "stream_model",
    "stream_model_sync",
    "validate_acs_artifacts",
    "validate_acs_manifest",
    "validate_manifest",
    "validate_manifest_overlay",
]
