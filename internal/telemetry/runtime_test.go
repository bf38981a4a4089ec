package telemetry_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const auditedManifest = `
agent_control_specification_version: 0.3.1-beta
policies:
  guard: {type: custom, adapter: host}
annotators:
  pii: {type: classifier}
tools:
  send: {}
intervention_points:
  pre_tool_call:
    policy_target: $.tool_call.args
    tool_name_from: $.tool_call.name
    annotations:
      pii: {from: $policy_target}
    policy: {id: guard}
`

// answering returns a callback that gives text, or fails if text is empty.
func answering(text string) service.Callback {
	return func([]byte) ([]byte, error) {
		if text == "" {
			return nil, errors.New("MARKER")
		}
		return []byte(text), nil
	}
}

func TestARuntimeLeaksNoMarkerIntoItsEvents(t *testing.T) {
	const (
		snapshot   = `"snapshot":{"MARKER":"MARKER","tool_call":{"name":"send","id":"MARKER","args":{"MARKER":"MARKER"}}}`
		request    = `"intervention_point":"pre_tool_call",` + snapshot
		annotation = `{"MARKER":"MARKER"}`
		transform  = `{"decision":"transform","reason":"saw MARKER","message":"MARKER","result_labels":["MARKER"],
			"transform":{"path":"$policy_target.MARKER","value":"MARKER!"},"evidence":{"verification_pointers":{"log":"MARKER"}}}`
	)
	kinds := map[string]bool{}
	for _, tc := range []struct{ name, request, annotation, verdict, reason string }{
		{"a transform", request, annotation, transform, "policy_reason"},
		{"an annotator's error", request, "", "", wire.AnnotationFailed},
		{"a reserved reason in an annotation", request, `{"reason":"runtime_error:MARKER"}`, "", wire.AnnotationFailed},
		{"a dispatcher's error", request, annotation, "", wire.PolicyInvocationFailed},
		{"a bad verdict", request, annotation, `{"decision":"MARKER"}`, wire.PolicyOutputInvalid},
		{"an unknown tool", `"intervention_point":"pre_tool_call","snapshot":{"tool_call":{"name":"MARKER","args":1}}`, "", "", wire.ToolUnknown},
		{"an unknown point", `"intervention_point":"MARKER",` + snapshot, "", "", wire.PointUnknown},
		{"an unknown mode", `"mode":"MARKER",` + request, "", "", wire.RequestInvalid},
		{"malformed JSON", `MARKER`, "", "", wire.RequestInvalid},
	} {
		t.Run(tc.name, func(t *testing.T) {
			runtime, err := service.New(t.Context(), fmt.Appendf(nil, `{"manifest":%q,"perf_telemetry":2}`, auditedManifest),
				service.Host{Annotator: answering(tc.annotation), Policy: answering(tc.verdict), Getenv: os.Getenv})
			require.NoError(t, err)
			defer runtime.Close()
			digest := value.MustParse(string(runtime.Call(t.Context(), nil, "describe", []byte("{}")))).Get("policy_digest").Str()
			require.NotEmpty(t, digest)

			result, _ := runtime.Evaluate(t.Context(), nil, []byte(`{"telemetry":true,`+tc.request+`}`))
			events := value.MustParse(string(result)).Get("events")
			assert.NotContains(t, events.JSON(), "MARKER")
			var reasons []string
			for _, event := range events.Elements() {
				kinds[event.Get("event_type").Str()] = true
				assert.Equal(t, digest, event.Get("metadata").Get("policy_digest").Str())
				if event.Get("event_type").Str() == "decision" {
					reasons = append(reasons, event.Get("reason_code").Str())
				}
			}
			assert.Equal(t, []string{tc.reason}, reasons)
		})
	}
	assert.Len(t, kinds, 7)
}
