package telemetry

import (
	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/wire"
)

// Events04 is Events for the 0.4 SDK. That reports failures and transforms at every level, and
// has no mode, identity or digest.
func Events04(report Report, level int) (events []Event) {
	report.Mode, report.PolicyDigest = "", ""
	for _, stage := range report.Stages {
		for _, event := range report.stageEvents(stage) {
			if stage.Annotator == "" {
				event.Metadata["policy_type"] = report.PolicyType
			} else {
				event.PolicyID = nil
			}
			switch {
			case event.Type == kindAnnotatorFailed || event.Type == kindPolicyFailed:
				event.DurationMS = nil
			case level < levelExternal || stage.NeverRan || stage.Annotator != "" && stage.HasAnswered && stage.Failure != "":
				continue
			case stage.HasAnswered:
				event.ReasonCode, event.ErrorClass = nil, nil
			}
			events = append(events, event)
		}
	}
	decision := report.Decision(milliseconds(report.Duration))
	for _, warning := range report.Result.Verdict.Warnings {
		if warning.Reason != nil && *warning.Reason == api04.EvidenceTruncated {
			decision.Metadata[api04.EvidenceTruncated] = "true"
		}
	}
	if events = append(events, decision); report.Result.Verdict.Decision == wire.Transform {
		transformed := decision
		transformed.Type = kindTransformed
		events = append(events, transformed)
	}
	if level >= levelFull {
		timing := report.event(kindEvaluationTiming, decision.DurationMS)
		timing.Decision, timing.ReasonCode, timing.ErrorClass = decision.Decision, decision.ReasonCode, decision.ErrorClass
		events = append(events, timing)
	}
	return events
}
