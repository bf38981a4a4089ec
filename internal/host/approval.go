package host

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/judged"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// What a resolver answers, and what a host reports for one that took too long.
const (
	outcomeAllow    = "allow"
	outcomeDeny     = "deny"
	outcomeSuspend  = "suspend"
	outcomeTimedOut = "timed_out"
)

const (
	resolverFailedMessage = "Approval resolver failed closed."
	noOutcome             = "the approval resolver failed, or gave no outcome of allow, deny or suspend"
	otherIdentity         = "the resolution's action_identity is missing or is that of another action"
)

// maxTimeoutSeconds keeps a timeout within the 32-bit timers of Node and .NET.
const maxTimeoutSeconds = math.MaxInt32 / 1000

func answer(action string, details members) value.Value {
	return value.Object(details).With("action", value.String(action))
}

func block(result value.Value) value.Value { return answer("block", members{"result": result}) }

func beginApproval(arguments value.Value) (any, error) {
	hasResolver, flagErr := readFlag(arguments, "has_resolver")
	registered, listErr := readStrings(arguments, "registered")
	if err := errors.Join(flagErr, listErr); err != nil {
		return nil, err
	}
	section, ask := arguments.Get("approval"), members{}
	switch name := section.Get("default_resolver"); {
	case hasResolver:
	case !section.IsSet():
		return answer("block", nil), nil
	case !name.IsSet():
		return block(denial(wire.ApprovalResolverMissing,
			"the host gave no approval resolver, and the manifest has no approval.default_resolver")), nil
	case !slices.Contains(registered, name.Str()):
		return block(denial(wire.ApprovalResolverMissing,
			"approval.default_resolver is %s, and the host registered no resolver of that name (it has %q)", name.JSON(), registered)), nil
	default:
		ask["resolver"] = name
	}
	if seconds, _ := section.Get("timeout_seconds").AsFloat(); seconds > 0 {
		ask["timeout_ms"] = value.Int(int64(min(seconds, maxTimeoutSeconds) * 1000))
	}
	return answer("ask", ask), nil
}

func checkApproval(arguments value.Value) (any, error) {
	changed, changedErr := readFlag(arguments, "changed")
	allowOnTimeout, allowErr := readFlag(arguments, "allow_on_timeout")
	if err := errors.Join(changedErr, allowErr); err != nil {
		return nil, err
	}
	// An input that cannot be rebuilt is absent, and matches no identity.
	input, _ := judged.Input(arguments.Get("judged"))
	identity, resolution := arguments.Get("action_identity").Str(), arguments.Get("resolution")
	outcome, approved := resolution.Get("outcome").Str(), resolution.Get("action_identity").Str()
	if outcome == outcomeTimedOut {
		var problem string
		if outcome, problem = afterTimeout(arguments.Get("approval"), allowOnTimeout); problem != "" {
			return block(resolverFailure(input, identity, problem)), nil
		}
		approved = identity
	}
	switch {
	case outcome == outcomeDeny:
		return answer("block", nil), nil
	case outcome != outcomeAllow && outcome != outcomeSuspend:
		return block(resolverFailure(input, identity, noOutcome)), nil
	case !pointOf(input).Valid():
		return block(mismatch("the result has no policy input to check the approval against")), nil
	case changed || wire.Identity(input) != identity:
		return block(mismatch("the action changed after it was judged")), nil
	case approved != identity:
		return block(mismatch(otherIdentity)), nil
	case outcome == outcomeSuspend:
		return answer("suspend", members{"record": newRecord(input, identity, arguments.Get("policy_digest"), arguments.Get("verdict"))}), nil
	}
	return answer("proceed", nil), nil
}

// afterTimeout returns the outcome that the manifest's on_timeout stands for, or
// the reason to block.
func afterTimeout(section value.Value, hostAllows bool) (outcome, problem string) {
	problem = "the approval resolver did not answer in time"
	if seconds := section.Get("timeout_seconds"); seconds.IsSet() {
		problem += fmt.Sprintf(" (approval.timeout_seconds is %s)", seconds.JSON())
	}
	switch outcome = section.Get("on_timeout").Str(); {
	case outcome == outcomeSuspend, outcome == outcomeAllow && hostAllows:
		return outcome, ""
	case outcome == outcomeAllow:
		problem += "; on_timeout: allow takes effect only with the host option allow_on_approval_timeout"
	}
	return "", problem
}

func mismatch(problem string) value.Value {
	return denial(wire.ApprovalActionMismatch, "%s", problem)
}

func resolverFailure(input value.Value, identity, problem string) value.Value {
	result := fault.Denial(fault.New(wire.ApprovalResolverFailed, "%s", problem))
	result.Verdict.Message = new(resolverFailedMessage)
	return resultAbout(input, identity, result)
}

// resultAbout returns the JSON of a result that says which action it concerns.
func resultAbout(input value.Value, identity string, result wire.Result) value.Value {
	result.InputIdentity, result.EnforcedIdentity = identity, identity
	return encode(result).With("policy_input", input)
}
