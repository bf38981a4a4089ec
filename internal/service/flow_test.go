package service_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestBadFlowRequestsAreErrors(t *testing.T) {
	for arguments, want := range map[string]string{
		`"event":"value"`:                                "give either flow",
		`"flow":{},"state":{}`:                           "give either flow",
		`"state":{},"metadata":{}`:                       "give either flow",
		`"state":{}`:                                     "state is not that of an earlier answer",
		`"flow":{"kind":"walk"}`:                         "kind must be",
		`"flow":{"kind":"run","skip_unbond":true}`:       "skip_unbound",
		`"flow":{"kind":"run","skip_unbound":"yes"}`:     "documented types",
		`"flow":{"kind":"run","leave_to_host":["deny"]}`: "leave_to_host",
		`"flow":{"kind":"run"},"snapshot":[]`:            "snapshot must be an object",
		`"flow":{"kind":"run"},"lables":[]`:              "no argument",
		`"flow":{"kind":"run"},"labels":"secret"`:        "labels must be a list",
		`"flow":{"kind":"run"},"changed":"true"`:         "changed must be a boolean",
		`"flow":{"kind":"run"},"failure":{"reason":"x"}`: "reserved reasons",
	} {
		assert.Contains(t, try(t, "flow", `{"host_evaluates":true,`+arguments+`}`).Get("error").JSON(), want, arguments)
	}
	assert.True(t, try(t, "flow", `{"flow":{"kind":"run"},"event":"value","value":1}`).Get("error").Exists(), "without a runtime")
}

func TestAHostsResultThatIsNoDecisionBlocks(t *testing.T) {
	for _, result := range []string{`{}`, `1`, `{"verdict":{"decision":"Allow"}}`, `{"verdict":{"decision":"allow","result_labels":"secret"}}`} {
		answer := operate(t, "flow", `{"host_evaluates":true,"flow":{"kind":"input"},"event":"result","result":%s}`, result)
		assert.Equal(t, "block", answer.Get("action").Str(), result)
	}
}

func TestAFlowGoesOnAtAnotherRuntimeFromItsThirdLine(t *testing.T) {
	send := func(arguments string) (value.Value, string) {
		runtime, err := service.New(t.Context(), []byte(`{"manifest_path":"../../examples/demo/manifest.yaml"}`), service.Host{Getenv: os.Getenv})
		require.NoError(t, err)
		text := string(runtime.Call(t.Context(), nil, "flow", []byte("{"+arguments+"}")))
		lines := strings.Split(text, "\n")
		require.Len(t, lines, 3)
		return value.MustParse(text), strings.TrimSuffix(lines[2], "}")
	}
	answer, state := send(`"flow":{"kind":"tool"},"tool":{"name":"find_customer"},"event":"value","value":{"note":"two\nlines"}`)
	require.Equal(t, "act", answer.Get("next_work").Str())
	answer, state = send(state + `,"event":"value","value":{"card":"4111"}`)
	assert.Equal(t, value.MustParse(`[{"path":["card"],"value":"[hidden]"}]`), answer.Get("edits"))

	answer, _ = send(state + `,"event":"edited","value":{"card":"4111"}`)
	assertDenies(t, answer.Get("result"), wire.TransformInvalid, "does not show the transform")
	answer, state = send(state + `,"event":"edited","value":{"card":"[hidden]"}`)
	assert.Equal(t, "proceed", answer.Get("action").Str())
	assert.Equal(t, `"state":null`, state)
}

func TestARuntimeOfThe04SDKRunsNoFlow(t *testing.T) {
	const manifest = `{agent_control_specification_version: 0.4.0-alpha.1, policies: {p: {type: test, verdict: {decision: allow}}},
		intervention_points: {input: {policy_target: $.input, policy: {id: p}}}}`
	runtime, err := service.New(t.Context(), []byte(`{"api_0_4":{},"manifest":`+value.String(manifest).JSON()+`}`), service.Host{Getenv: os.Getenv})
	require.NoError(t, err)
	answer := runtime.Call(t.Context(), nil, "flow", []byte(`{"flow":{"kind":"input"},"event":"value","value":1}`))
	assert.Contains(t, value.MustParse(string(answer)).Get("error").Get("message").Str(), "runs no flow")
}
