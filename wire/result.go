package wire

import "github.com/libacs/libacs/wire/value"

// BlockedMessage is the message of every runtime error's verdict.
const BlockedMessage = "Request blocked by Agent Control Specification."

// Verdict is a policy's answer after it has been checked, or the runtime's deny.
type Verdict struct {
	Decision Decision `json:"decision"`
	// Reason and Message are nil when the policy gave none.
	Reason       *string      `json:"reason,omitempty"`
	Message      *string      `json:"message,omitempty"`
	Transform    *Replacement `json:"transform,omitempty"`
	Evidence     *Evidence    `json:"evidence,omitempty"`
	ResultLabels []string     `json:"result_labels,omitempty"`
	// Warnings come only from policies under a 0.4 manifest.
	Warnings []Warning `json:"warnings,omitempty"`
}

// ReasonText returns the reason, or "" if there is none.
func (v Verdict) ReasonText() string {
	if v.Reason == nil {
		return ""
	}
	return *v.Reason
}

// Replacement is the body of a transform: a new value for a place in the target.
type Replacement struct {
	Path  string      `json:"path"`
	Value value.Value `json:"value"`
}

// Evidence points an auditor to what supports a verdict.
type Evidence struct {
	Artefact             *string           `json:"artefact,omitempty"`
	VerificationPointers map[string]string `json:"verification_pointers,omitempty"`
}

// Warning is a concern that does not stop the action.
type Warning struct {
	Reason  *string `json:"reason,omitempty"`
	Message *string `json:"message,omitempty"`
}

// Result is the outcome of one evaluation.
type Result struct {
	Verdict Verdict
	// TransformedTarget exists only when a transform was applied. It can be null.
	TransformedTarget value.Value
	// PolicyInput is the input as far as it was built, or nil.
	PolicyInput *PolicyInput
	// The identities are empty after a runtime error. An approval is bound to
	// EnforcedIdentity, which JSON also calls action_identity.
	InputIdentity, EnforcedIdentity string
	// Diagnostics explain a runtime error to the developer.
	Diagnostics []Diagnostic
}
