// Names and numbers of the Go core. Written by `make generate`; do not edit.

namespace AgentControlSpecification;

internal static class Generated
{
    public const uint AbiVersion = 1;
    public const string BlockedMessage = "Request blocked by Agent Control Specification.";
    public const int MaxStreamBytes = 67108864;
    public const int MaxStreamEvents = 1000000;

    public static readonly string[] Points = ["agent_startup", "input", "pre_model_call", "post_model_call", "pre_tool_call", "post_tool_call", "output", "agent_shutdown"];
    public static readonly string[] Modes = ["enforce", "evaluate_only"];
    public static readonly string[] Decisions = ["allow", "deny", "warn", "escalate", "transform"];
    public static readonly string[] Outcomes = ["allow", "deny", "suspend"];
    public static readonly string[] StreamFormats = ["openai_chat", "openai_responses", "anthropic_messages"];
    public static readonly string[] EventTypes = ["decision", "annotator_dispatch", "policy_evaluation", "evaluation_timing", "intervention_point.transformed", "annotator_failed", "policy_failed"];
    public static readonly string[] AttributeNames = ["event_type", "intervention_point", "enforcement_mode", "decision", "reason_code", "error_class", "policy_id", "annotators", "evidence_artefact", "evidence_verification_pointer_keys"];

    /// <summary>Each flow's points, with the work that leads to each. They only label a flow that has lost its server; the machine gives the order.</summary>
    public static readonly Dictionary<string, (string Point, string Work)[]> Flows = new()
    {
        ["lifecycle"] = [("agent_startup", "act"), ("agent_shutdown", "act")],
        ["model"] = [("pre_model_call", "act"), ("post_model_call", "act")],
        ["run"] = [("input", "act"), ("output", "act")],
        ["tool"] = [("pre_tool_call", "act"), ("post_tool_call", "act")],
        ["turn"] = [("input", "act"), ("pre_model_call", "build_request"), ("post_model_call", "act"), ("output", "select_output")],
    };
}

internal static class Reasons
{
    public const string Prefix = "runtime_error:";
    public const string ManifestInvalid = Prefix + "manifest_invalid";
    public const string RequestInvalid = Prefix + "request_invalid";
    public const string InterventionPointUnknown = Prefix + "intervention_point_unknown";
    public const string PathMissing = Prefix + "path_missing";
    public const string PathTypeMismatch = Prefix + "path_type_mismatch";
    public const string ToolUnknown = Prefix + "tool_unknown";
    public const string AnnotationFailed = Prefix + "annotation_failed";
    public const string AnnotationTimeout = Prefix + "annotation_timeout";
    public const string PolicyInvocationFailed = Prefix + "policy_invocation_failed";
    public const string PolicyOutputInvalid = Prefix + "policy_output_invalid";
    public const string TransformTargetForbidden = Prefix + "transform_target_forbidden";
    public const string TransformInvalid = Prefix + "transform_invalid";
    public const string ResourceLimitExceeded = Prefix + "resource_limit_exceeded";
    public const string ApprovalActionMismatch = Prefix + "approval_action_mismatch";
    public const string ApprovalResolverMissing = Prefix + "approval_resolver_missing";
    public const string ApprovalResolverFailed = Prefix + "approval_resolver_failed";
    public const string StreamingUnsupported = Prefix + "streaming_unsupported";
    public const string AdapterUnsupported = Prefix + "adapter_unsupported";
}
