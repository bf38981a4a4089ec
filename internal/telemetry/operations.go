package telemetry

import (
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Operations are the telemetry operations of docs/host-operations.md.
var Operations = map[string]func(value.Value) (any, error){
	"telemetry_event":      decisionEvent,
	"telemetry_reason":     reasonCodes,
	"telemetry_attributes": attributes,
}

func decisionEvent(arguments value.Value) (any, error) {
	var given struct {
		Point   wire.Point `json:"intervention_point"`
		Mode    wire.Mode  `json:"mode"`
		Verdict struct {
			Decision wire.Decision  `json:"decision"`
			Reason   *string        `json:"reason"`
			Evidence *wire.Evidence `json:"evidence"`
		} `json:"verdict"`
		ActionIdentity string   `json:"action_identity"`
		DurationMS     *float64 `json:"duration_ms"`
		PolicyID       string   `json:"policy_id"`
		Annotators     []string `json:"annotators"`
		PolicyDigest   string   `json:"policy_digest"`
	}
	if arguments.Decode(&given) != nil || !given.Verdict.Decision.Valid() {
		return nil, fault.New(wire.RequestInvalid, "telemetry_event needs a verdict with a decision, and members of the documented types")
	}
	verdict := wire.Verdict{Decision: given.Verdict.Decision, Reason: given.Verdict.Reason, Evidence: given.Verdict.Evidence}
	report := Report{
		Point: given.Point, Mode: given.Mode, Result: wire.Result{Verdict: verdict, EnforcedIdentity: given.ActionIdentity},
		PolicyID: given.PolicyID, PolicyDigest: given.PolicyDigest, Annotators: given.Annotators,
	}
	return report.verdictEvent(kindDecision, given.DurationMS), nil
}

func reasonCodes(arguments value.Value) (any, error) {
	var reason *string
	if arguments.Get("reason").Decode(&reason) != nil {
		return nil, fault.New(wire.RequestInvalid, "reason must be a string or null")
	}
	code, errorClass := classify(reason)
	return map[string]*string{"reason_code": code, "error_class": errorClass}, nil
}

// attributeNames leaves out the identity, which would make a series per action.
var attributeNames = []string{
	"event_type", "intervention_point", "enforcement_mode", "decision", "reason_code", "error_class",
	"policy_id", "annotators", "evidence_artefact", "evidence_verification_pointer_keys",
}

func attributes(event value.Value) (any, error) {
	found := map[string]string{}
	for _, name := range attributeNames {
		member := event.Get(name)
		var items []string
		for _, item := range member.Elements() {
			items = append(items, item.Str())
		}
		if text := member.Str() + strings.Join(items, ","); text != "" {
			found[name] = text
		}
	}
	if found["event_type"] == "" || found["intervention_point"] == "" {
		return nil, fault.New(wire.RequestInvalid, "an event has an event_type and an intervention_point")
	}
	return map[string]any{"attributes": found}, nil
}
