// Names and numbers of the Go core. Written by `make generate`; do not edit.

use serde::{Deserialize, Serialize};

pub(crate) const ABI_VERSION: u32 = 1;
pub(crate) const BLOCKED_MESSAGE: &str = "Request blocked by Agent Control Specification.";

/// A place in an agent's work where a policy is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Point {
    /// `agent_startup`
    #[serde(rename = "agent_startup")]
    AgentStartup,
    /// `input`
    #[serde(rename = "input")]
    Input,
    /// `pre_model_call`
    #[serde(rename = "pre_model_call")]
    PreModelCall,
    /// `post_model_call`
    #[serde(rename = "post_model_call")]
    PostModelCall,
    /// `pre_tool_call`
    #[serde(rename = "pre_tool_call")]
    PreToolCall,
    /// `post_tool_call`
    #[serde(rename = "post_tool_call")]
    PostToolCall,
    /// `output`
    #[serde(rename = "output")]
    Output,
    /// `agent_shutdown`
    #[serde(rename = "agent_shutdown")]
    AgentShutdown,
}

/// Whether a verdict is obeyed, or only reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// `enforce`
    #[serde(rename = "enforce")]
    Enforce,
    /// `evaluate_only`
    #[serde(rename = "evaluate_only")]
    EvaluateOnly,
}

/// What a policy decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Decision {
    /// `allow`
    #[serde(rename = "allow")]
    Allow,
    /// `deny`
    #[serde(rename = "deny")]
    Deny,
    /// `warn`
    #[serde(rename = "warn")]
    Warn,
    /// `escalate`
    #[serde(rename = "escalate")]
    Escalate,
    /// `transform`
    #[serde(rename = "transform")]
    Transform,
}

/// The API whose server-sent events a stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StreamFormat {
    /// `openai_chat`
    #[serde(rename = "openai_chat")]
    OpenAiChat,
    /// `openai_responses`
    #[serde(rename = "openai_responses")]
    OpenAiResponses,
    /// `anthropic_messages`
    #[serde(rename = "anthropic_messages")]
    AnthropicMessages,
}

/// The reasons with which the runtime itself denies.
pub mod reason {
    /// `runtime_error:manifest_invalid`
    pub const MANIFEST_INVALID: &str = "runtime_error:manifest_invalid";
    /// `runtime_error:request_invalid`
    pub const REQUEST_INVALID: &str = "runtime_error:request_invalid";
    /// `runtime_error:intervention_point_unknown`
    pub const INTERVENTION_POINT_UNKNOWN: &str = "runtime_error:intervention_point_unknown";
    /// `runtime_error:path_missing`
    pub const PATH_MISSING: &str = "runtime_error:path_missing";
    /// `runtime_error:path_type_mismatch`
    pub const PATH_TYPE_MISMATCH: &str = "runtime_error:path_type_mismatch";
    /// `runtime_error:tool_unknown`
    pub const TOOL_UNKNOWN: &str = "runtime_error:tool_unknown";
    /// `runtime_error:annotation_failed`
    pub const ANNOTATION_FAILED: &str = "runtime_error:annotation_failed";
    /// `runtime_error:annotation_timeout`
    pub const ANNOTATION_TIMEOUT: &str = "runtime_error:annotation_timeout";
    /// `runtime_error:policy_invocation_failed`
    pub const POLICY_INVOCATION_FAILED: &str = "runtime_error:policy_invocation_failed";
    /// `runtime_error:policy_output_invalid`
    pub const POLICY_OUTPUT_INVALID: &str = "runtime_error:policy_output_invalid";
    /// `runtime_error:transform_target_forbidden`
    pub const TRANSFORM_TARGET_FORBIDDEN: &str = "runtime_error:transform_target_forbidden";
    /// `runtime_error:transform_invalid`
    pub const TRANSFORM_INVALID: &str = "runtime_error:transform_invalid";
    /// `runtime_error:resource_limit_exceeded`
    pub const RESOURCE_LIMIT_EXCEEDED: &str = "runtime_error:resource_limit_exceeded";
    /// `runtime_error:approval_action_mismatch`
    pub const APPROVAL_ACTION_MISMATCH: &str = "runtime_error:approval_action_mismatch";
    /// `runtime_error:approval_resolver_missing`
    pub const APPROVAL_RESOLVER_MISSING: &str = "runtime_error:approval_resolver_missing";
    /// `runtime_error:approval_resolver_failed`
    pub const APPROVAL_RESOLVER_FAILED: &str = "runtime_error:approval_resolver_failed";
    /// `runtime_error:streaming_unsupported`
    pub const STREAMING_UNSUPPORTED: &str = "runtime_error:streaming_unsupported";
    /// `runtime_error:adapter_unsupported`
    pub const ADAPTER_UNSUPPORTED: &str = "runtime_error:adapter_unsupported";
}
