package cedar

import (
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// advice is the @advice of a permit. The specification makes malformed advice a
// runtime error of the requests that it matches, so failure is kept until then.
type advice struct {
	decision wire.Decision
	verdict  value.Value
	failure  *wire.Error
}

var allow = value.MustParse(`{"decision":"allow"}`)

func parseAdvice(text string) *advice {
	object, err := value.Parse([]byte(text))
	if err != nil {
		return &advice{failure: wire.Errorf(wire.PolicyOutputInvalid, "is not JSON: %v", err)}
	}
	decision := object.Get("verdict")
	return &advice{
		decision: wire.Decision(decision.Str()),
		verdict:  object.With("verdict", value.Value{}).With("decision", decision),
		failure:  checkAdvice(object),
	}
}

func checkAdvice(object value.Value) *wire.Error {
	for name, member := range object.Members() {
		switch name {
		case "verdict", "transform":
		case "reason", "message":
			if member.IsSet() && member.Kind() != value.KindString {
				return wire.Errorf(wire.PolicyOutputInvalid, "has a %s that is not a string", name)
			}
		default:
			return wire.Errorf(wire.PolicyOutputInvalid, "has the key %q; it takes verdict, reason, message and transform", name)
		}
	}
	transform := object.Get("transform")
	switch wire.Decision(object.Get("verdict").Str()) {
	case wire.Warn, wire.Escalate:
		if transform.IsSet() {
			return wire.Errorf(wire.PolicyOutputInvalid, "has a transform, which needs the verdict transform")
		}
	case wire.Transform:
		if !transform.IsSet() {
			return wire.Errorf(wire.TransformInvalid, "needs a transform with a path and a value")
		}
	default:
		return wire.Errorf(wire.PolicyOutputInvalid, `must be an object with a verdict of "warn", "escalate" or "transform"`)
	}
	return nil
}

// advisedVerdict combines the matching permits. The first of the highest rank
// speaks for all.
func advisedVerdict(permits []*rule) (value.Value, error) {
	var chosen *rule
	for _, permit := range permits {
		switch next := permit.advice; {
		case next == nil:
		case next.failure != nil:
			return value.Value{}, wire.ErrorAt(next.failure.Reason, permit.position,
				"the @advice of %q %s", permit.name, next.failure.Diagnostics[0].Message)
		case chosen == nil, chosen.advice.decision == wire.Warn && next.decision != wire.Warn:
			chosen = permit
		case next.decision != wire.Warn && next.verdict.Get("transform").JSON() != chosen.advice.verdict.Get("transform").JSON():
			return value.Value{}, conflict(chosen, permit)
		}
	}
	if chosen == nil {
		return allow, nil
	}
	return chosen.advice.verdict, nil
}

// conflict reports advice that cannot both be followed: transforms that differ,
// or one beside an escalation, since approving that releases the original value.
func conflict(first, second *rule) error {
	failure := wire.ErrorAt(wire.PolicyOutputInvalid, first.position,
		"%q advises %s, and a verdict can hold one transform or an escalation", first.name, first.advice.decision)
	other := wire.ErrorAt(wire.PolicyOutputInvalid, second.position, "%q also matched, and advises %s", second.name, second.advice.decision)
	failure.Diagnostics = append(failure.Diagnostics, other.Diagnostics...)
	return failure
}
