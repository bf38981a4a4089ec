package cedar

import (
	"github.com/libacs/libacs/internal/fault"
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
		return &advice{failure: fault.New(wire.PolicyOutputInvalid, "is not JSON: %v", err)}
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
				return fault.New(wire.PolicyOutputInvalid, "has a %s that is not a string", name)
			}
		default:
			return fault.New(wire.PolicyOutputInvalid, "has the key %q; it takes verdict, reason, message and transform", name)
		}
	}
	transform := object.Get("transform")
	switch wire.Decision(object.Get("verdict").Str()) {
	case wire.Warn, wire.Escalate:
		if transform.IsSet() {
			return fault.New(wire.PolicyOutputInvalid, "has a transform, which needs the verdict transform")
		}
	case wire.Transform:
		if !transform.IsSet() {
			return fault.New(wire.TransformInvalid, "needs a transform with a path and a value")
		}
	default:
		return fault.New(wire.PolicyOutputInvalid, `must be an object with a verdict of "warn", "escalate" or "transform"`)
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
			return value.Value{}, fault.At(next.failure.Reason, permit.position,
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

// advisedVerdict04 lets an escalation outrank a transform. Two transforms that differ still conflict, where
// Microsoft's runtime drops the second, and so releases what that would have removed.
func advisedVerdict04(permits []*rule) (value.Value, error) {
	for _, permit := range permits {
		if permit.advice == nil {
			continue
		} else if permit.advice.failure != nil {
			_, err := advisedVerdict([]*rule{permit})
			return value.Value{}, fault.WithReason(wire.PolicyInvocationFailed, err)
		}
		for name := range permit.advice.verdict.Get("transform").Members() {
			if name != "path" && name != "value" {
				return value.Value{}, fault.At(wire.PolicyInvocationFailed, permit.position, "the transform of %q has the key %q; it takes path and value", permit.name, name)
			}
		}
	}
	for _, permit := range permits {
		if permit.advice != nil && permit.advice.decision == wire.Escalate {
			return permit.advice.verdict, nil
		}
	}
	return advisedVerdict(permits)
}

// conflict reports advice that cannot both be followed: transforms that differ,
// or one beside an escalation, since approving that releases the original value.
func conflict(first, second *rule) error {
	failure := fault.At(wire.PolicyOutputInvalid, first.position,
		"%q advises %s, and a verdict can hold one transform or an escalation", first.name, first.advice.decision)
	other := fault.At(wire.PolicyOutputInvalid, second.position, "%q also matched, and advises %s", second.name, second.advice.decision)
	failure.Diagnostics = append(failure.Diagnostics, other.Diagnostics...)
	return failure
}
