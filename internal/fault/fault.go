// Package fault makes the errors of the runtime, and the results that deny for them.
package fault

import (
	"errors"
	"fmt"

	"github.com/libacs/libacs/wire"
)

// HowToUseSessions ends the diagnostic of a policy that needs a session and has none.
const HowToUseSessions = "run the action on control.with_session(id) (in Go, set Guard.Session); give a proxy --session-store; in acs test, write a conversation"

// Cancelled is the failure of an evaluation whose context has ended.
var Cancelled = New(wire.PolicyInvocationFailed, "the evaluation was cancelled")

// Unbound is the failure of a flow that has a later point which the manifest does not bind.
func Unbound(point wire.Point) *wire.Error {
	return New(wire.PointUnknown, `the action was not run, because the manifest does not bind %[1]s, `+
		`which would deny afterwards; add intervention_points.%[1]s, or set the host option unbound_points to "skip"`, point)
}

// New returns an error with one diagnostic.
func New(reason, format string, args ...any) *wire.Error {
	return At(reason, wire.Position{}, format, args...)
}

// At returns an error with one diagnostic that has a position.
func At(reason string, at wire.Position, format string, args ...any) *wire.Error {
	return &wire.Error{Reason: reason, Diagnostics: []wire.Diagnostic{{Message: fmt.Sprintf(format, args...), Position: at}}}
}

// From returns the *wire.Error in err's chain, or else err's text under the
// fallback reason.
func From(err error, fallback string) *wire.Error {
	if coded, ok := errors.AsType[*wire.Error](err); ok {
		return coded
	}
	return New(fallback, "%v", err)
}

// WithReason returns err's diagnostics under another reason.
func WithReason(reason string, err error) *wire.Error {
	return &wire.Error{Reason: reason, Diagnostics: From(err, reason).Diagnostics}
}

// Denial returns the result for a failure. Its verdict has no content.
func Denial(failure *wire.Error) wire.Result {
	return wire.Result{
		Verdict:     wire.Verdict{Decision: wire.Deny, Reason: new(failure.Reason), Message: new(wire.BlockedMessage)},
		Diagnostics: failure.Diagnostics,
	}
}

// ReservedReasons returns every reason that the runtime or a flow can give.
func ReservedReasons() []string {
	return []string{
		wire.ManifestInvalid, wire.RequestInvalid, wire.PointUnknown, wire.PathMissing, wire.PathTypeMismatch, wire.ToolUnknown,
		wire.AnnotationFailed, wire.AnnotationTimeout, wire.PolicyInvocationFailed, wire.PolicyOutputInvalid,
		wire.TransformTargetForbidden, wire.TransformInvalid, wire.ResourceLimitExceeded,
		wire.ApprovalActionMismatch, wire.ApprovalResolverMissing, wire.ApprovalResolverFailed,
		wire.StreamingUnsupported, wire.AdapterUnsupported,
	}
}
