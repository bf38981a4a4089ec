// Package security_test has the tests of docs/reference/security.md that belong to no one package.
package security_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"maps"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A fixed seed keeps CI repeatable. -rapid.seed=0 draws a new one.
var _ = flag.Set("rapid.seed", "1")

type object = map[string]any

// raw is JSON text that is passed on as it is.
type raw = json.RawMessage

const version = "agent_control_specification_version: 0.3.1-beta\n"

// hostManifest leaves its annotators and its policy to the test.
const hostManifest = version + `
policies:
  host: {type: custom, adapter: test}
annotators:
  first: {type: endpoint}
  second: {type: endpoint}
tools:
  send: {clearance: public}
intervention_points:
  input: {policy_target: $.input, policy: {id: host}}
  post_model_call: {policy_target: $.model_response, policy: {id: host}}
  pre_tool_call:
    policy_target: $.tool_call.args
    policy_target_kind: tool_args
    tool_name_from: $.tool_call.name
    annotations:
      second: {from: $policy_target.body}
      first: {from: $policy_target}
    policy: {id: host}
`

const (
	allow    = `{"decision":"allow"}`
	redact   = `{"decision":"transform","transform":{"path":"$policy_target.body","value":"[redacted]"}}`
	sendCall = `{"tool_call":{"name":"send","args":{"body":"hello","to":"a@example.com"}}}`
)

var (
	modes     = []string{"enforce", "evaluate_only"}
	errOutage = errors.New("outage")
)

func with(base, changes object) object {
	changed := maps.Clone(base)
	maps.Copy(changed, changes)
	return changed
}

func toJSON(t require.TestingT, v any) []byte {
	text, err := json.Marshal(v)
	require.NoError(t, err)
	return text
}

func parse(t require.TestingT, text []byte) value.Value {
	parsed, err := value.Parse(text)
	require.NoError(t, err)
	return parsed
}

func answers(text string) service.Callback {
	return func([]byte) ([]byte, error) { return []byte(text), nil }
}

func fails(err error) service.Callback {
	// An answer that comes with an error must not count.
	return func([]byte) ([]byte, error) { return []byte(allow), err }
}

func panics([]byte) ([]byte, error) { panic("outage") }

// abi drives a runtime as the C ABI does, with JSON in and JSON out.
type abi struct {
	t       require.TestingT
	runtime *service.Runtime
}

func tryLoad(t require.TestingT, config object, host service.Host) (abi, error) {
	host.Getenv = func(string) string { return "" }
	runtime, err := service.New(context.Background(), toJSON(t, config), host)
	return abi{t, runtime}, err
}

func load(t require.TestingT, config object, host service.Host) abi {
	loaded, err := tryLoad(t, config, host)
	require.NoError(t, err)
	return loaded
}

func hosted(t require.TestingT, annotator, policy service.Callback) abi {
	return load(t, object{"manifest": hostManifest, "perf_telemetry": 2}, service.Host{Annotator: annotator, Policy: policy})
}

// deciding has a policy that always gives this output.
func deciding(t require.TestingT, output string) abi {
	return hosted(t, answers("{}"), answers(output))
}

// regoConfig runs these rules at input, where x is the target.
func regoConfig(rules string) object {
	return object{
		"manifest": version + `policies: {guard: {type: rego, query: data.guard.verdict}}
intervention_points: {input: {policy_target: $.input, policy: {id: guard}}}`,
		"modules": object{"guard.rego": "package guard\nx := input.policy_target.value\n" + rules},
	}
}

func request(point, snapshot, mode string) object {
	return object{"intervention_point": point, "snapshot": raw(snapshot), "mode": mode, "include_policy_input": true}
}

func (a abi) sendText(request []byte) value.Value {
	answer, _ := a.runtime.Evaluate(context.Background(), nil, request)
	return parse(a.t, answer)
}

func (a abi) send(request object) value.Value { return a.sendText(toJSON(a.t, request)) }

func (a abi) evaluate(point, snapshot string) value.Value {
	return a.send(request(point, snapshot, "enforce"))
}

func (a abi) call(operation string, arguments any) value.Value {
	return parse(a.t, a.runtime.Call(context.Background(), nil, operation, toJSON(a.t, arguments)))
}

// requireFailsClosed checks both modes.
func (a abi) requireFailsClosed(point, snapshot, reason string) {
	for _, mode := range modes {
		requireRuntimeDeny(a.t, a.send(request(point, snapshot, mode)), reason)
	}
}

func requireRuntimeDeny(t require.TestingT, result value.Value, reason string) {
	want := object{"decision": "deny", "reason": reason, "message": wire.BlockedMessage}
	require.JSONEq(t, string(toJSON(t, want)), result.Get("verdict").JSON(), result.Get("diagnostics").JSON())
	requireUntransformed(t, result)
	for _, identity := range []string{"input_identity", "enforced_identity", "action_identity"} {
		require.Equal(t, value.Null(), result.Get(identity))
	}
}

func requireUntransformed(t require.TestingT, result value.Value) {
	require.Equal(t, value.Null(), result.Get("transformed_policy_target"))
	require.Equal(t, value.Bool(false), result.Get("transformed_policy_target_applied"))
	require.Equal(t, result.Get("input_identity"), result.Get("enforced_identity"))
}

func decision(result value.Value) string { return result.Get("verdict").Get("decision").Str() }

func reason(result value.Value) string { return result.Get("verdict").Get("reason").Str() }
