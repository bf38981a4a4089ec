// Names and numbers of the Go core. Written by `make generate`; do not edit.

export const RESERVED_PREFIX = "runtime_error:";
export const BLOCKED_MESSAGE = "Request blocked by Agent Control Specification.";
export const DEFAULT_MAX_STREAM_BYTES = 67108864;
export const DEFAULT_MAX_STREAM_EVENTS = 1000000;

export type StreamFormat = "openai_chat" | "openai_responses" | "anthropic_messages";

/** A reserved reason, without its prefix. */
export type ReasonCode =
  | "manifest_invalid"
  | "request_invalid"
  | "intervention_point_unknown"
  | "path_missing"
  | "path_type_mismatch"
  | "tool_unknown"
  | "annotation_failed"
  | "annotation_timeout"
  | "policy_invocation_failed"
  | "policy_output_invalid"
  | "transform_target_forbidden"
  | "transform_invalid"
  | "resource_limit_exceeded"
  | "approval_action_mismatch"
  | "approval_resolver_missing"
  | "approval_resolver_failed"
  | "streaming_unsupported"
  | "adapter_unsupported";

export const InterventionPoint = Object.freeze({
  AgentStartup: "agent_startup",
  Input: "input",
  PreModelCall: "pre_model_call",
  PostModelCall: "post_model_call",
  PreToolCall: "pre_tool_call",
  PostToolCall: "post_tool_call",
  Output: "output",
  AgentShutdown: "agent_shutdown",
});
export type InterventionPoint = (typeof InterventionPoint)[keyof typeof InterventionPoint];

export const EnforcementMode = Object.freeze({
  Enforce: "enforce",
  EvaluateOnly: "evaluate_only",
});
export type EnforcementMode = (typeof EnforcementMode)[keyof typeof EnforcementMode];

export const Decision = Object.freeze({
  Allow: "allow",
  Deny: "deny",
  Warn: "warn",
  Escalate: "escalate",
  Transform: "transform",
});
export type Decision = (typeof Decision)[keyof typeof Decision];

export const ApprovalOutcome = Object.freeze({
  Allow: "allow",
  Deny: "deny",
  Suspend: "suspend",
});
export type ApprovalOutcome = (typeof ApprovalOutcome)[keyof typeof ApprovalOutcome];

export const TelemetryEventType = Object.freeze({
  Decision: "decision",
  AnnotatorDispatch: "annotator_dispatch",
  PolicyEvaluation: "policy_evaluation",
  EvaluationTiming: "evaluation_timing",
  InterventionPointTransformed: "intervention_point.transformed",
  AnnotatorFailed: "annotator_failed",
  PolicyFailed: "policy_failed",
});
export type TelemetryEventType = (typeof TelemetryEventType)[keyof typeof TelemetryEventType];

/** Each flow's points, with the work that leads to each. They only label a flow that has lost its server. */
export const FLOWS = {
  lifecycle: [
    { point: "agent_startup", work: "act" },
    { point: "agent_shutdown", work: "act" },
  ],
  model: [
    { point: "pre_model_call", work: "act" },
    { point: "post_model_call", work: "act" },
  ],
  run: [
    { point: "input", work: "act" },
    { point: "output", work: "act" },
  ],
  tool: [
    { point: "pre_tool_call", work: "act" },
    { point: "post_tool_call", work: "act" },
  ],
  turn: [
    { point: "input", work: "act" },
    { point: "pre_model_call", work: "build_request" },
    { point: "post_model_call", work: "act" },
    { point: "output", work: "select_output" },
  ],
} as const;

/** The limits of docs/reference/options.md. */
export const LIMITS = [
  "annotatorTimeoutMs",
  "manifestUrlTimeoutMs",
  "maxAnnotatorOutputBytes",
  "maxAnnotatorsPerPoint",
  "maxExtendsDepth",
  "maxManifestUrlBytes",
  "maxManifestUrlRedirects",
  "maxMergedManifestBytes",
  "maxPolicyInputDepth",
  "maxPolicyOutputBytes",
  "maxSessionHistoryBytes",
  "maxSessionMemoryBytes",
  "maxSnapshotBytes",
  "maxStreamBytes",
  "maxStreamEvents",
  "policyTimeoutMs",
  "sessionTimeoutMs",
  "sessionTtlSeconds",
] as const;

/** The members of an event that a metric carries. */
export const ATTRIBUTE_NAMES = [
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
];
