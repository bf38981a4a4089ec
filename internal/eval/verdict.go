package eval

import (
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const maxEvidenceBytes = 4096

// verdictReader keeps the first problem, so that reading is a plain list of members.
type verdictReader struct{ failure *wire.Error }

// ReadVerdict checks and normalises a policy's output.
func ReadVerdict(output value.Value, version04 bool) (wire.Verdict, *wire.Error) {
	var r verdictReader
	var verdict wire.Verdict
	var transform, approval, warnings value.Value
	r.expect("the policy's output", output, value.KindObject)
	for name, member := range output.Members() {
		switch name {
		case "decision":
			verdict.Decision = wire.Decision(member.Str())
		case "reason":
			verdict.Reason = r.reason("reason", member)
		case "message":
			verdict.Message = r.optionalString("message", member)
		case "result_labels":
			verdict.ResultLabels = r.labels(member)
		case "evidence":
			verdict.Evidence = r.evidence(member)
		case "effects":
			r.invalid("effects is not supported; use the decision transform")
		case "transform":
			transform = member
		case "approval":
			approval = member
		case "warnings":
			warnings = member
		}
	}
	if !verdict.Decision.Valid() {
		r.invalid(`the policy's output needs a decision of "allow", "warn", "deny", "escalate" or "transform"`)
	}
	verdict.Transform = r.transform(transform, verdict.Decision)
	if version04 {
		r.applyVersion04(&verdict, approval, warnings)
	}
	return verdict, r.failure
}

func (r *verdictReader) invalid(format string, args ...any) {
	if r.failure == nil {
		r.failure = fault.New(wire.PolicyOutputInvalid, format, args...)
	}
}

func (r *verdictReader) expect(what string, v value.Value, kind value.Kind) bool {
	if v.Kind() != kind {
		r.invalid("%s must be of type %s, and is %s", what, kind, v.Kind())
	}
	return v.Kind() == kind
}

// optional reports whether v is set and of this kind. Null counts as absent.
func (r *verdictReader) optional(what string, v value.Value, kind value.Kind) bool {
	return v.IsSet() && r.expect(what, v, kind)
}

func (r *verdictReader) optionalString(what string, v value.Value) *string {
	if !r.optional(what, v, value.KindString) {
		return nil
	}
	return new(v.Str())
}

func (r *verdictReader) reason(what string, v value.Value) *string {
	if strings.HasPrefix(v.Str(), wire.ReservedPrefix) {
		r.invalid("%s starts with %s, which only the runtime may use", what, wire.ReservedPrefix)
	}
	return r.optionalString(what, v)
}

func (r *verdictReader) labels(v value.Value) (labels []string) {
	r.optional("result_labels", v, value.KindArray)
	for _, label := range v.Elements() {
		r.expect("each of result_labels", label, value.KindString)
		labels = append(labels, label.Str())
	}
	return labels
}

func (r *verdictReader) evidence(v value.Value) *wire.Evidence {
	if v.Kind() == value.KindObject && v.Size() > maxEvidenceBytes {
		r.invalid("evidence has %d bytes, over its limit of %d", v.Size(), maxEvidenceBytes)
		return nil
	}
	return r.evidenceOfAnySize(v)
}

func (r *verdictReader) evidenceOfAnySize(v value.Value) *wire.Evidence {
	if !r.optional("evidence", v, value.KindObject) {
		return nil
	}
	evidence := &wire.Evidence{Artefact: r.optionalString("evidence.artefact", v.Get("artefact"))}
	if pointers := v.Get("verification_pointers"); r.optional("evidence.verification_pointers", pointers, value.KindObject) {
		evidence.VerificationPointers = map[string]string{}
		for name, pointer := range pointers.Members() {
			r.expect("each of evidence.verification_pointers", pointer, value.KindString)
			evidence.VerificationPointers[name] = pointer.Str()
		}
	}
	return evidence
}

func (r *verdictReader) transform(v value.Value, decision wire.Decision) *wire.Replacement {
	if decision != wire.Transform {
		if v.IsSet() {
			r.invalid("transform is only allowed with the decision transform")
		}
		return nil
	}
	path := v.Get("path")
	if !r.expect("transform", v, value.KindObject) || !r.expect("transform.path", path, value.KindString) {
		return nil
	}
	return &wire.Replacement{Path: path.Str(), Value: v.Get("value")}
}

// applyVersion04 reads the way 0.4 spells escalate and warn.
func (r *verdictReader) applyVersion04(verdict *wire.Verdict, approval, warnings value.Value) {
	if r.optional("approval", approval, value.KindObject) {
		if verdict.Decision.Permits() {
			r.invalid("approval is only allowed on a deny")
		}
		verdict.Decision = wire.Escalate
	}
	r.optional("warnings", warnings, value.KindArray)
	for _, warning := range warnings.Elements() {
		r.expect("each of warnings", warning, value.KindObject)
		verdict.Warnings = append(verdict.Warnings, wire.Warning{
			Reason:  r.reason("a warning's reason", warning.Get("reason")),
			Message: r.optionalString("a warning's message", warning.Get("message")),
		})
	}
	if len(verdict.Warnings) > 0 && verdict.Decision == wire.Allow {
		verdict.Decision = wire.Warn
	}
}
