// Package wire defines what crosses the boundary of libacs: requests, results,
// options and errors. The JSON Schemas beside it describe their JSON forms.
package wire

import "slices"

// Point is a place in an agent's life where the host asks for a verdict.
type Point string

// The eight intervention points.
const (
	AgentStartup  Point = "agent_startup"
	Input         Point = "input"
	PreModelCall  Point = "pre_model_call"
	PostModelCall Point = "post_model_call"
	PreToolCall   Point = "pre_tool_call"
	PostToolCall  Point = "post_tool_call"
	Output        Point = "output"
	AgentShutdown Point = "agent_shutdown"
)

// Points returns the intervention points in the order an agent meets them.
func Points() []Point {
	return []Point{AgentStartup, Input, PreModelCall, PostModelCall, PreToolCall, PostToolCall, Output, AgentShutdown}
}

// Valid reports whether p is one of the eight points.
func (p Point) Valid() bool { return slices.Contains(Points(), p) }

// IsTool reports whether a tool can be projected at p.
func (p Point) IsTool() bool { return p == PreToolCall || p == PostToolCall }

// Mode says whether a transform is applied. It never changes the verdict.
type Mode string

// The modes. The empty Mode means Enforce.
const (
	Enforce      Mode = "enforce"
	EvaluateOnly Mode = "evaluate_only"
)

// Decision is what the host must do.
type Decision string

// The five decisions.
const (
	Allow     Decision = "allow"
	Warn      Decision = "warn"
	Deny      Decision = "deny"
	Escalate  Decision = "escalate"
	Transform Decision = "transform"
)

// Valid reports whether d is one of the five decisions.
func (d Decision) Valid() bool { return d.Permits() || d == Deny || d == Escalate }

// Permits reports whether the action may go ahead without approval.
func (d Decision) Permits() bool { return d == Allow || d == Warn || d == Transform }

// ReservedPrefix starts every reason that the runtime gives and no policy may.
const ReservedPrefix = "runtime_error:"

// The reserved reasons. The set is closed.
const (
	ManifestInvalid          = ReservedPrefix + "manifest_invalid"
	RequestInvalid           = ReservedPrefix + "request_invalid"
	PointUnknown             = ReservedPrefix + "intervention_point_unknown"
	PathMissing              = ReservedPrefix + "path_missing"
	PathTypeMismatch         = ReservedPrefix + "path_type_mismatch"
	ToolUnknown              = ReservedPrefix + "tool_unknown"
	AnnotationFailed         = ReservedPrefix + "annotation_failed"
	AnnotationTimeout        = ReservedPrefix + "annotation_timeout"
	PolicyInvocationFailed   = ReservedPrefix + "policy_invocation_failed"
	PolicyOutputInvalid      = ReservedPrefix + "policy_output_invalid"
	TransformTargetForbidden = ReservedPrefix + "transform_target_forbidden"
	TransformInvalid         = ReservedPrefix + "transform_invalid"
	ResourceLimitExceeded    = ReservedPrefix + "resource_limit_exceeded"
	ApprovalActionMismatch   = ReservedPrefix + "approval_action_mismatch"
	ApprovalResolverMissing  = ReservedPrefix + "approval_resolver_missing"
	ApprovalResolverFailed   = ReservedPrefix + "approval_resolver_failed"
	StreamingUnsupported     = ReservedPrefix + "streaming_unsupported"
	AdapterUnsupported       = ReservedPrefix + "adapter_unsupported"
)
