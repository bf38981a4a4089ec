package service

import (
	"strings"

	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func telemetryEvent(arguments value.Value) (any, error) {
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
		return nil, invalid("telemetry_event needs a verdict with a decision, and members of the documented types")
	}
	verdict := wire.Verdict{Decision: given.Verdict.Decision, Reason: given.Verdict.Reason, Evidence: given.Verdict.Evidence}
	report := telemetry.Report{
		Point: given.Point, Mode: given.Mode, Result: wire.Result{Verdict: verdict, EnforcedIdentity: given.ActionIdentity},
		PolicyID: given.PolicyID, PolicyDigest: given.PolicyDigest, Annotators: given.Annotators,
	}
	return report.Decision(given.DurationMS), nil
}

func telemetryReason(arguments value.Value) (any, error) {
	var reason *string
	if arguments.Get("reason").Decode(&reason) != nil {
		return nil, invalid("reason must be a string or null")
	}
	code, errorClass := telemetry.Classify(reason)
	return map[string]*string{"reason_code": code, "error_class": errorClass}, nil
}

func telemetryAttributes(event value.Value) (any, error) {
	found := map[string]string{}
	for _, name := range telemetry.AttributeNames {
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
		return nil, invalid("an event has an event_type and an intervention_point")
	}
	return map[string]any{"attributes": found}, nil
}
