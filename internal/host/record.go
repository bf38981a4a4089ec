package host

import (
	"cmp"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const recordVersion = 1

// newRecord returns what a host stores while an approval is pending.
func newRecord(input value.Value, identity string, policyDigest, verdict value.Value) value.Value {
	record := members{
		"version":            value.Int(recordVersion),
		"intervention_point": input.Get("intervention_point"),
		"action_identity":    value.String(identity),
		"policy_digest":      cmp.Or(policyDigest, value.Null()),
		"policy_input":       value.String(input.JSON()),
	}
	for _, name := range []string{"reason", "message"} {
		if text := verdict.Get(name); text.IsSet() {
			record[name] = text
		}
	}
	return value.Object(record)
}

func resumeApproval(arguments value.Value) (any, error) {
	record := arguments.Get("record")
	// Some stores give every number back as a float.
	if version, _ := record.Get("version").AsFloat(); version != recordVersion || !pointOf(record).Valid() {
		return nil, invalid("record is not a suspension record of version %d", recordVersion)
	}
	// Text that does not parse leaves the input absent, which is a mismatch.
	input, _ := value.Parse([]byte(record.Get("policy_input").Str()))
	point := record.Get("intervention_point")
	if result := refuseResumption(record, input, arguments.Get("resolution"), arguments.Get("policy_digest").Str()); result.Exists() {
		return answer("block", members{"intervention_point": point, "result": result}), nil
	}
	snapshot := input.Get("snapshot")
	subject, _ := subjects[pointOf(input)].Read(snapshot)
	return answer("proceed", members{"intervention_point": point, "snapshot": snapshot, "subject": cmp.Or(subject, value.Null())}), nil
}

// refuseResumption returns the result to block with, which is absent if the
// resolution approves this very input under the loaded policies.
func refuseResumption(record, input, resolution value.Value, policyDigest string) value.Value {
	identity := wire.Identity(input)
	switch outcome := resolution.Get("outcome").Str(); {
	case identity != record.Get("action_identity").Str() || pointOf(input) != pointOf(record):
		return mismatch("the record was changed after it was made")
	case outcome == outcomeDeny || outcome == outcomeSuspend:
		verdict := wire.Verdict{Decision: wire.Escalate, Reason: optional(record.Get("reason")), Message: optional(record.Get("message"))}
		return resultAbout(input, identity, wire.Result{Verdict: verdict})
	case outcome != outcomeAllow:
		return resolverFailure(input, identity, noOutcome)
	case resolution.Get("action_identity").Str() != identity:
		return mismatch(otherIdentity)
	case policyDigest == "":
		return mismatch("the runtime gives no policy digest, so a change of policy could not be noticed")
	case policyDigest != record.Get("policy_digest").Str():
		return mismatch("the manifest or its policies changed after the action was suspended; evaluate it again")
	}
	return value.Value{}
}

func optional(text value.Value) *string {
	if content, isString := text.AsString(); isString {
		return &content
	}
	return nil
}
