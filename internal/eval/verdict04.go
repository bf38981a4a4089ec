package eval

import (
	"strings"

	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Approval is set, for the 0.4 SDK, on a deny that an approver can lift.
func (e *Evaluation) Approval() value.Value { return e.approval }

// decide04 gives the 0.4 SDK's verdict, which is allow, deny or transform. It has no identity, and the host applies it.
func (e *Evaluation) decide04(output value.Value) *wire.Error {
	evidence, checked := output.Get("evidence"), output
	if evidence.Exists() {
		checked = output.With("evidence", value.Value{})
	}
	verdict, failure := ReadVerdict(checked, true)
	r := verdictReader{failure}
	if verdict.Decision == wire.Warn && output.Get("decision").Str() == string(wire.Warn) {
		verdict.Warnings = append(verdict.Warnings, wire.Warning{Reason: verdict.Reason, Message: verdict.Message})
	}
	if api04.IsReserved(verdict.Reason) {
		r.invalid("reason starts with %s, which only the host may use", api04.HostPrefix)
	}
	for _, warning := range verdict.Warnings {
		if api04.IsReserved(warning.Reason) || warning.Reason != nil && *warning.Reason == api04.EvidenceTruncated {
			r.invalid("a warning's reason starts with %s or is %s, which are reserved", api04.HostPrefix, api04.EvidenceTruncated)
		}
	}
	for name := range evidence.Members() {
		if name != "artefact" && name != "verification_pointers" {
			r.invalid("evidence has only artefact and verification_pointers")
		}
	}
	if verdict.Evidence = r.evidenceOfAnySize(evidence); r.failure != nil {
		return r.failure
	} else if verdict.Evidence != nil {
		api04.CutEvidence(&verdict)
	}
	switch verdict.Decision {
	case wire.Warn:
		verdict.Decision = wire.Allow
	case wire.Escalate:
		if verdict.Decision, e.approval = wire.Deny, output.Get("approval"); !e.approval.IsSet() {
			e.approval = value.Object(nil)
		}
	case wire.Transform:
		e.step = stepTransform
		if failure := checkTransform04(verdict.Transform); failure != nil {
			return failure
		}
	}
	e.need, e.result = Done, wire.Result{Verdict: verdict}
	return nil
}

func checkTransform04(replacement *wire.Replacement) *wire.Error {
	root := replacement.Path
	if end := strings.IndexAny(root, ".["); end >= 0 {
		root = root[:end]
	}
	switch {
	case root == string(jsonpath.PolicyTarget):
		return fault.New(wire.TransformInvalid, "transform.path starts at %s, which the 0.4 SDK spells %s", jsonpath.PolicyTarget, api04.TargetRoot)
	case root != api04.TargetRoot:
		return fault.New(wire.TransformTargetForbidden, "transform.path must start at %s", api04.TargetRoot)
	case !api04.IsInTarget(replacement.Path):
		return fault.New(wire.TransformInvalid, `transform.path must go on with .name, [index] or ["name"], and a name has only ASCII letters, digits, _ and -`)
	case !replacement.Value.Exists():
		return fault.New(wire.PolicyOutputInvalid, "transform has no value")
	}
	return nil
}
