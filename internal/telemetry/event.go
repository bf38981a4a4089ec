// Package telemetry shapes the events that describe an evaluation. An event holds
// names, codes, digests and times, and nothing from the snapshot.
package telemetry

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// The kinds of event.
const (
	kindDecision          = "decision"
	kindAnnotatorDispatch = "annotator_dispatch"
	kindPolicyEvaluation  = "policy_evaluation"
	kindEvaluationTiming  = "evaluation_timing"
	kindTransformed       = "intervention_point.transformed"
	kindAnnotatorFailed   = "annotator_failed"
	kindPolicyFailed      = "policy_failed"
)

// EventTypes are the values of an event's event_type.
var EventTypes = []string{
	kindDecision, kindAnnotatorDispatch, kindPolicyEvaluation, kindEvaluationTiming, kindTransformed, kindAnnotatorFailed, kindPolicyFailed,
}

// AttributeNames are the members of an event that a metric carries. The identity is
// left out, since it would make a series for each action.
var AttributeNames = []string{
	"event_type", "intervention_point", "enforcement_mode", "decision", "reason_code", "error_class",
	"policy_id", "annotators", "evidence_artefact", "evidence_verification_pointer_keys",
}

// The values of perf_telemetry that add to the decision event.
const (
	levelExternal = 1
	levelFull     = 2
)

// Event is what a sink receives. Every member is always written.
type Event struct {
	Type                string            `json:"event_type"`
	Point               wire.Point        `json:"intervention_point"`
	Decision            *wire.Decision    `json:"decision"`
	ReasonCode          *string           `json:"reason_code"`
	ErrorClass          *string           `json:"error_class"`
	PolicyID            *string           `json:"policy_id"`
	Annotators          []string          `json:"annotators"`
	Mode                *wire.Mode        `json:"enforcement_mode"`
	DurationMS          *float64          `json:"duration_ms"`
	EvidenceArtefact    *string           `json:"evidence_artefact"`
	EvidencePointerKeys []string          `json:"evidence_verification_pointer_keys"`
	ActionIdentity      *string           `json:"action_identity"`
	Metadata            map[string]string `json:"metadata"`
}

// Report describes a finished evaluation.
type Report struct {
	Point                  wire.Point
	Mode                   wire.Mode
	Result                 wire.Result
	PolicyID, PolicyDigest string
	PolicyType             string
	Annotators             []string
	Duration               time.Duration
	Stages                 []Stage
}

// Stage is one call of an annotator, or of the policy if Annotator is empty.
type Stage struct {
	Annotator string
	Needs     []string
	Duration  time.Duration
	// Failure is the reserved reason that the stage ended with, if any.
	Failure string
	// NeverRan is set if it failed before the call, and HasAnswered if the call itself did not fail.
	NeverRan, HasAnswered bool
}

// Events returns an evaluation's events at a perf_telemetry level. Exactly one of
// them is the decision.
func Events(report Report, level int) []Event {
	decision := report.Decision(milliseconds(report.Duration))
	if level < levelExternal {
		return []Event{decision}
	}
	var events []Event
	for _, stage := range report.Stages {
		events = append(events, report.stageEvents(stage)...)
	}
	events = append(events, decision)
	if report.Result.TransformedTarget.Exists() {
		events = append(events, report.verdictEvent(kindTransformed, nil))
	}
	if level >= levelFull {
		events = append(events, report.verdictEvent(kindEvaluationTiming, decision.DurationMS))
	}
	return events
}

// Decision returns the decision event. Its duration may be unknown.
func (r *Report) Decision(durationMS *float64) Event { return r.verdictEvent(kindDecision, durationMS) }

func (r *Report) stageEvents(stage Stage) []Event {
	ran, failed, annotators := kindPolicyEvaluation, kindPolicyFailed, []string{}
	if stage.Annotator != "" {
		ran, failed, annotators = kindAnnotatorDispatch, kindAnnotatorFailed, []string{stage.Annotator}
	}
	event := r.event(ran, milliseconds(stage.Duration))
	if event.Annotators = annotators; len(stage.Needs) > 0 {
		event.Metadata["annotation_needs"] = value.Strings(stage.Needs).JSON()
	}
	if stage.Failure == "" {
		return []Event{event}
	}
	event.ReasonCode, event.ErrorClass = Classify(&stage.Failure)
	failure := event
	failure.Type = failed
	return []Event{event, failure}
}

func (r *Report) verdictEvent(kind string, durationMS *float64) Event {
	event, verdict := r.event(kind, durationMS), r.Result.Verdict
	event.Decision, event.ActionIdentity = &verdict.Decision, unlessEmpty(r.Result.EnforcedIdentity)
	event.ReasonCode, event.ErrorClass = Classify(verdict.Reason)
	event.Annotators = append(event.Annotators, r.Annotators...)
	slices.Sort(event.Annotators)
	if evidence := verdict.Evidence; evidence != nil {
		event.EvidenceArtefact = evidence.Artefact
		event.EvidencePointerKeys = slices.AppendSeq(event.EvidencePointerKeys, maps.Keys(evidence.VerificationPointers))
		slices.Sort(event.EvidencePointerKeys)
	}
	return event
}

func (r *Report) event(kind string, durationMS *float64) Event {
	event := Event{
		Type: kind, Point: "unknown", PolicyID: unlessEmpty(r.PolicyID), DurationMS: durationMS,
		Annotators: []string{}, EvidencePointerKeys: []string{}, Metadata: map[string]string{},
	}
	// A refused request can have any text as its point and mode.
	if r.Point.Valid() {
		event.Point = r.Point
	}
	if r.Mode == wire.Enforce || r.Mode == wire.EvaluateOnly {
		event.Mode = new(r.Mode)
	}
	if r.PolicyDigest != "" {
		event.Metadata["policy_digest"] = r.PolicyDigest
	}
	return event
}

var codePattern = regexp.MustCompile(`^[A-Za-z0-9_.:/-]{1,96}$`)

// Classify keeps a reason that looks like a code. Prose can quote the snapshot.
func Classify(reason *string) (code, errorClass *string) {
	if reason == nil {
		return nil, nil
	}
	if strings.HasPrefix(*reason, wire.ReservedPrefix) {
		errorClass = new("runtime_error")
	}
	if !codePattern.MatchString(*reason) {
		return new("policy_reason"), errorClass
	}
	return reason, errorClass
}

func milliseconds(d time.Duration) *float64 { return new(float64(d) / float64(time.Millisecond)) }

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
