package telemetry_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func encode(t *testing.T, v any) string {
	t.Helper()
	encoded, err := value.From(v)
	require.NoError(t, err)
	return encoded.JSON()
}

func call(t *testing.T, operation, arguments string) string {
	t.Helper()
	return value.MustParse(string((*service.Runtime)(nil).Call(t.Context(), nil, operation, []byte(arguments)))).JSON()
}

const decisionEvent = `{"event_type":"decision","intervention_point":"output","decision":"warn","reason_code":"pii",
	"error_class":null,"policy_id":"guard","annotators":["a","b"],"enforcement_mode":"enforce","duration_ms":1.5,
	"evidence_artefact":"sha256:e","evidence_verification_pointer_keys":["key","log"],"action_identity":"sha256:a",
	"metadata":{"policy_digest":"sha256:p"}}`

func TestARuntimeAndAHostShapeTheSameDecision(t *testing.T) {
	evidence := &wire.Evidence{Artefact: new("sha256:e"), VerificationPointers: map[string]string{"log": "x", "key": "y"}}
	report := telemetry.Report{
		Point: wire.Output, Mode: wire.Enforce, PolicyID: "guard", PolicyDigest: "sha256:p", Annotators: []string{"b", "a"},
		Result:   wire.Result{Verdict: wire.Verdict{Decision: wire.Warn, Reason: new("pii"), Evidence: evidence}, EnforcedIdentity: "sha256:a"},
		Duration: 1500 * time.Microsecond,
	}
	assert.JSONEq(t, "["+decisionEvent+"]", encode(t, telemetry.Events(report, 0)))
	assert.Equal(t, []string{"b", "a"}, report.Annotators, "the caller's list is shared between threads")
	assert.JSONEq(t, decisionEvent, call(t, "telemetry_event", `{"intervention_point":"output","mode":"enforce",
		"verdict":`+encode(t, report.Result.Verdict)+`,"action_identity":"sha256:a","duration_ms":1.5,"policy_id":"guard",
		"annotators":["b","a"],"policy_digest":"sha256:p"}`))
}

func TestEveryMemberIsAlwaysPresent(t *testing.T) {
	assert.JSONEq(t, `{"event_type":"decision","intervention_point":"input","decision":"allow","reason_code":null,
		"error_class":null,"policy_id":null,"annotators":[],"enforcement_mode":null,"duration_ms":null,"evidence_artefact":null,
		"evidence_verification_pointer_keys":[],"action_identity":null,"metadata":{}}`,
		call(t, "telemetry_event", `{"intervention_point":"input","verdict":{"decision":"allow","reason":null},"policy_id":null,"annotators":null}`))
}

func TestLevelsSelectTheKinds(t *testing.T) {
	transformed := telemetry.Report{
		Result: wire.Result{Verdict: wire.Verdict{Decision: wire.Transform}, TransformedTarget: value.Null()},
		Stages: []telemetry.Stage{{Annotator: "pii"}, {}},
	}
	for _, tc := range []struct {
		name   string
		report telemetry.Report
		level  int
		want   string
	}{
		{"off", transformed, 0, "decision"},
		{"external", transformed, 1, "annotator_dispatch:pii policy_evaluation decision intervention_point.transformed"},
		{"full", transformed, 2, "annotator_dispatch:pii policy_evaluation decision intervention_point.transformed evaluation_timing"},
		{"a failed annotator", telemetry.Report{Stages: []telemetry.Stage{{Annotator: "pii", Failure: wire.AnnotationTimeout}}}, 1,
			"annotator_dispatch:pii:runtime_error annotator_failed:pii:runtime_error decision"},
		{"a failed policy", telemetry.Report{Stages: []telemetry.Stage{{Failure: wire.PolicyOutputInvalid}}}, 1,
			"policy_evaluation:runtime_error policy_failed:runtime_error decision"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.report.PolicyDigest = "sha256:p"
			var got []string
			for _, event := range telemetry.Events(tc.report, tc.level) {
				parts := append([]string{event.Type}, event.Annotators...)
				if event.ErrorClass != nil {
					parts = append(parts, *event.ErrorClass)
				}
				got = append(got, strings.Join(parts, ":"))
				assert.Equal(t, "sha256:p", event.Metadata["policy_digest"])
			}
			assert.Equal(t, tc.want, strings.Join(got, " "))
		})
	}
}

func TestOnlyAReasonThatIsACodeIsKept(t *testing.T) {
	longest := `"` + strings.Repeat("a", 96) + `"`
	for _, tc := range []struct{ reason, code, class string }{
		{`null`, `null`, `null`},
		{`"pii/email:v1.2-a_b"`, `"pii/email:v1.2-a_b"`, `null`},
		{longest, longest, `null`},
		{`"a` + longest[1:], `"policy_reason"`, `null`},
		{`""`, `"policy_reason"`, `null`},
		{`"two words"`, `"policy_reason"`, `null`},
		{`"code\n"`, `"policy_reason"`, `null`},
		{`"é"`, `"policy_reason"`, `null`},
		{`"runtime_error:path_missing"`, `"runtime_error:path_missing"`, `"runtime_error"`},
	} {
		assert.JSONEq(t, `{"reason_code":`+tc.code+`,"error_class":`+tc.class+`}`, call(t, "telemetry_reason", `{"reason":`+tc.reason+`}`))
	}
}

func TestAttributesLeaveOutTheIdentityAndWhatIsEmpty(t *testing.T) {
	assert.JSONEq(t, `{"attributes":{"event_type":"decision","intervention_point":"output","decision":"warn","reason_code":"pii",
		"policy_id":"guard","annotators":"a,b","enforcement_mode":"enforce","evidence_artefact":"sha256:e",
		"evidence_verification_pointer_keys":"key,log"}}`, call(t, "telemetry_attributes", decisionEvent))
}

func TestBadArgumentsAreErrorsThatQuoteNothing(t *testing.T) {
	for operation, arguments := range map[string]string{
		"telemetry_event":      `{"verdict":{"decision":"MARKER"}}`,
		"telemetry_reason":     `{"reason":["MARKER"]}`,
		"telemetry_attributes": `{"decision":"MARKER"}`,
	} {
		answer := call(t, operation, arguments)
		assert.Contains(t, answer, `{"error":`, operation)
		assert.NotContains(t, answer, "MARKER")
	}
}

func TestNoContentReachesAnEvent(t *testing.T) {
	marked := value.MustParse(`{"MARKER":"MARKER"}`)
	verdict := wire.Verdict{
		Decision: wire.Transform, Reason: new("saw MARKER"), Message: new("MARKER"), ResultLabels: []string{"MARKER"},
		Transform: &wire.Replacement{Path: "$policy_target.MARKER", Value: marked},
		Evidence:  &wire.Evidence{VerificationPointers: map[string]string{"log": "MARKER"}},
		Warnings:  []wire.Warning{{Reason: new("MARKER"), Message: new("MARKER")}},
	}
	events := telemetry.Events(telemetry.Report{
		Point: "MARKER", Mode: "MARKER",
		Result: wire.Result{
			Verdict: verdict, TransformedTarget: marked, Diagnostics: []wire.Diagnostic{{Message: "MARKER"}},
			PolicyInput: &wire.PolicyInput{Target: marked, Snapshot: marked, Annotations: marked, Tool: marked},
		},
		Stages: []telemetry.Stage{{Annotator: "pii", Failure: wire.AnnotationFailed}, {Failure: wire.PolicyInvocationFailed}},
	}, 2)
	require.Len(t, events, 7, "one of each kind")
	assert.NotContains(t, encode(t, events), "MARKER")
	assert.NotContains(t, call(t, "telemetry_event", `{"intervention_point":"MARKER","mode":"MARKER","verdict":`+encode(t, verdict)+`}`), "MARKER")
}
