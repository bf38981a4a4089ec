package security_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestOneCallJudgesOnePoint(t *testing.T) {
	var asked []string
	runtime := hosted(t, func(step []byte) ([]byte, error) {
		asked = append(asked, parse(t, step).Get("name").Str())
		return []byte("{}"), nil
	}, func(step []byte) ([]byte, error) {
		input := parse(t, step).Get("invocation").Get("input")
		asked = append(asked, input.Get("intervention_point").Str()+" "+input.Get("policy_target").Get("value").JSON())
		return []byte(allow), nil
	})
	const snapshot = `{"input":"hi","model_response":1,"tool_call":{"name":"send","args":{"body":2}}}`
	runtime.evaluate("input", snapshot)
	runtime.evaluate("pre_tool_call", snapshot)
	assert.Equal(t, []string{`input "hi"`, "first", "second", `pre_tool_call {"body":2}`}, asked)
}

func TestEarlierCallsDoNotChangeAVerdict(t *testing.T) {
	config := regoConfig(`default verdict := {"decision": "deny"}
verdict := {"decision": "allow"} if input.snapshot.actor.role == "admin"`)
	snapshots := []string{`{"input":1,"actor":{"role":"admin"}}`, `{"input":1,"actor":{}}`, `{"input":1}`, `{"input":1,"actor":7}`, `{}`}
	var fresh []value.Value
	for _, snapshot := range snapshots {
		fresh = append(fresh, load(t, config, service.Host{}).evaluate("input", snapshot))
	}
	require.Equal(t, []string{"allow", "deny"}, []string{decision(fresh[0]), decision(fresh[1])})
	shared := load(t, config, service.Host{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for i := range 100 {
				assert.Equal(t, fresh[i%len(fresh)], shared.evaluate("input", snapshots[i%len(fresh)]))
			}
		})
	}
	callers.Wait()
}

func TestPolicyInputHasExactlyFiveMembers(t *testing.T) {
	var seen string
	runtime := hosted(t, answers(`{"risk":1}`), func(step []byte) ([]byte, error) {
		seen = parse(t, step).Get("invocation").Get("canonical_input").Str()
		return []byte(allow), nil
	})
	// The snapshot tries to supply its own annotations and tool.
	result := runtime.evaluate("pre_tool_call", `{"tool_call":{"name":"send","args":{"body":1.50}},"tool":{"clearance":"top"},"annotations":{"first":0}}`)
	const want = `{"annotations":{"first":{"risk":1},"second":{"risk":1}},"intervention_point":"pre_tool_call",` +
		`"policy_target":{"kind":"tool_args","path":"$.tool_call.args","value":{"body":1.5}},` +
		`"snapshot":{"annotations":{"first":0},"tool":{"clearance":"top"},"tool_call":{"args":{"body":1.5},"name":"send"}},` +
		`"tool":{"clearance":"public","name":"send"}}`
	assert.Equal(t, want, seen)
	assert.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(want))), result.Get("input_identity").Str())
}

func TestMalformedManifestBuildsNoRuntime(t *testing.T) {
	for name, edit := range map[string][2]string{
		"unknown top-level key": {"tools:", "extra: 1\ntools:"},
		"unknown point":         {"  input:", "  inptu:"},
		"misspelt point key":    {"tool_name_from", "tool_name_form"},
		"unknown version":       {"0.3.1-beta", "9"},
		"undefined policy":      {"  host: {", "  other: {"},
		"undeclared annotator":  {"  first: {type: endpoint}\n", ""},
		"repeated key":          {"tools:", "tools: {}\ntools:"},
		"second document":       {"tools:", "---\ntools:"},
		"malformed path":        {"$.input", "$..input"},
	} {
		t.Run(name, func(t *testing.T) {
			loaded, err := tryLoad(t, object{"manifest": strings.Replace(hostManifest, edit[0], edit[1], 1)}, service.Host{Annotator: answers("{}"), Policy: answers(allow)})
			require.ErrorContains(t, err, wire.ManifestInvalid)
			loaded.requireFailsClosed("input", `{"input":1}`, wire.RequestInvalid)
		})
	}
}

func TestMalformedRequestDenies(t *testing.T) {
	runtime := deciding(t, allow)
	for _, rest := range []string{
		`"snapshot":{"input":1,"\u0069nput":2}}`, "\"snapshot\":{\"input\":\"\xff\"}}", `"snapshot":{"input":"\ud800"}}`,
		`"snapshot":[]}`, `"snapshot":{"input":1},"mode":"Enforce"}`, `"snapshot":{"input":1},"extra":1}`, `"snapshot":{"input":1}} {}`,
	} {
		requireRuntimeDeny(t, runtime.sendText([]byte(`{"intervention_point":"input",`+rest)), wire.RequestInvalid)
	}
}

func TestUnconfiguredPointDenies(t *testing.T) {
	for _, point := range []string{"output", "Input", ""} {
		deciding(t, allow).requireFailsClosed(point, `{"input":1,"output":1}`, wire.PointUnknown)
	}
}

func TestMissingOrMistypedPathDenies(t *testing.T) {
	runtime := deciding(t, allow)
	runtime.requireFailsClosed("input", `{"Input":1}`, wire.PathMissing)
	runtime.requireFailsClosed("pre_tool_call", `{"tool_call":{"args":{"body":1}}}`, wire.PathMissing)
	for _, call := range []string{`null`, `[]`, `"{\"args\":1}"`} {
		runtime.requireFailsClosed("pre_tool_call", `{"tool_call":`+call+`}`, wire.PathTypeMismatch)
	}
}

func TestToolOutsideTheCatalogDenies(t *testing.T) {
	for name, reason := range map[string]string{
		`"erase"`: wire.ToolUnknown, `"Send"`: wire.ToolUnknown, `"send "`: wire.ToolUnknown, `""`: wire.ToolUnknown,
		`["send"]`: wire.PathTypeMismatch, `null`: wire.PathTypeMismatch, `1`: wire.PathTypeMismatch,
	} {
		deciding(t, allow).requireFailsClosed("pre_tool_call", strings.Replace(sendCall, `"send"`, name, 1), reason)
	}
}

func TestAnnotationFailureDenies(t *testing.T) {
	for name, annotator := range map[string]service.Callback{
		"error": fails(errOutage), "no answer": answers(""), "not JSON": answers("fine"),
		"too large":       answers(`"` + strings.Repeat("a", 256<<10) + `"`),
		"reserved reason": answers(`{"checks":[{"reason":"runtime_error:x"}]}`),
	} {
		t.Run(name, func(t *testing.T) {
			hosted(t, annotator, answers(allow)).requireFailsClosed("pre_tool_call", sendCall, wire.AnnotationFailed)
		})
	}
	hosted(t, fails(eval.ErrTimedOut), answers(allow)).requireFailsClosed("pre_tool_call", sendCall, wire.AnnotationTimeout)
	deciding(t, allow).requireFailsClosed("pre_tool_call", `{"tool_call":{"name":"send","args":{}}}`, wire.PathMissing)
}

func TestLateAnswerDenies(t *testing.T) {
	late := func([]byte) ([]byte, error) {
		time.Sleep(20 * time.Millisecond)
		return []byte(allow), nil
	}
	runtime := load(t, object{"manifest": hostManifest, "annotator_timeout_ms": 1, "policy_timeout_ms": 1}, service.Host{Annotator: late, Policy: late})
	runtime.requireFailsClosed("pre_tool_call", sendCall, wire.AnnotationTimeout)
	runtime.requireFailsClosed("input", `{"input":1}`, wire.PolicyInvocationFailed)
}

func TestPolicyFailureDenies(t *testing.T) {
	for name, rules := range map[string]string{
		"undefined": `verdict := {"decision": "allow"} if x == 0`,
		"conflict":  "verdict := {\"decision\": \"allow\"} if x\nverdict := {\"decision\": \"deny\"} if x",
		"built-in error under a default allow": `default verdict := {"decision": "allow"}
verdict := {"decision": "deny"} if endswith(x, "@example.net")`,
	} {
		t.Run(name, func(t *testing.T) {
			load(t, regoConfig(rules), service.Host{}).requireFailsClosed("input", `{"input":["p@example.net"]}`, wire.PolicyInvocationFailed)
		})
	}
	t.Run("Cedar forbid that errors beside a permit", func(t *testing.T) {
		runtime := load(t, object{"manifest": version + `intervention_points: {input: {policy_target: $.input, policy: {id: guard}}}
policies:
  guard:
    type: cedar
    query: {principal: {type: User, id: u}}
    policy_set: permit(principal, action, resource); forbid(principal, action, resource) when { context.risk > 1 };`}, service.Host{})
		require.Equal(t, "allow", decision(runtime.evaluate("input", `{"input":1,"risk":0}`)))
		runtime.requireFailsClosed("input", `{"input":1,"risk":"high"}`, wire.PolicyInvocationFailed)
	})
}

var malformedOutputs = []string{
	`null`, `true`, `"allow"`, `[{"decision":"allow"}]`, `{}`, `{"decision":"Allow"}`, `{"decision":["allow"]}`,
	`{"decision":"allow","reason":1}`, `{"decision":"allow","result_labels":[1]}`, `{"decision":"allow","effects":[]}`,
	`{"decision":"allow","evidence":{"artefact":"` + strings.Repeat("a", 4096) + `"}}`, `{"decision":"transform"}`,
}

func TestMalformedVerdictDenies(t *testing.T) {
	for _, output := range malformedOutputs {
		deciding(t, output).requireFailsClosed("input", `{"input":1}`, wire.PolicyOutputInvalid)
	}
}

func TestPolicyCannotGiveAReservedReason(t *testing.T) {
	for _, decision := range []string{"allow", "deny"} {
		deciding(t, `{"decision":"`+decision+`","reason":"runtime_error:tool_unknown"}`).requireFailsClosed("input", `{"input":1}`, wire.PolicyOutputInvalid)
	}
}

func transformAt(path, replacement string) string {
	return `{"decision":"transform","transform":{"path":` + value.String(path).JSON() + `,"value":` + replacement + `}}`
}

func TestInvalidTransformDenies(t *testing.T) {
	for _, output := range []string{
		transformAt("$policy_target.absent", "1"), transformAt("$policy_target[0]", "1"), transformAt("$policy_target.body.x", "1"),
		transformAt("$policy_target..", "1"), `{"decision":"transform","transform":{"path":"$policy_target"}}`,
	} {
		deciding(t, output).requireFailsClosed("pre_tool_call", sendCall, wire.TransformInvalid)
	}
	small := load(t, object{"manifest": hostManifest, "max_snapshot_bytes": 20}, service.Host{Annotator: answers("{}"), Policy: answers(transformAt("$policy_target", `"more than fits in here"`))})
	small.requireFailsClosed("input", `{"input":1}`, wire.ResourceLimitExceeded)
}

func TestTransformIsAppliedWhenEnforcing(t *testing.T) {
	result := deciding(t, redact).evaluate("pre_tool_call", sendCall)
	assert.Equal(t, `{"body":"[redacted]","to":"a@example.com"}`, result.Get("transformed_policy_target").JSON())
	assert.True(t, result.Get("transformed_policy_target_applied").IsTrue())
	assert.JSONEq(t, sendCall, result.Get("policy_input").Get("snapshot").JSON())
	assert.NotEqual(t, result.Get("input_identity"), result.Get("action_identity"))
}

func TestOtherDecisionsNeverTransform(t *testing.T) {
	for _, want := range []string{"allow", "warn", "deny", "escalate"} {
		result := deciding(t, `{"decision":"`+want+`","transformed_policy_target":1}`).evaluate("pre_tool_call", sendCall)
		assert.Equal(t, want, decision(result))
		requireUntransformed(t, result)
		deciding(t, strings.Replace(redact, "transform", want, 1)).requireFailsClosed("pre_tool_call", sendCall, wire.PolicyOutputInvalid)
	}
}

func TestTransformCannotLeaveItsTarget(t *testing.T) {
	for _, path := range []string{"$", "$.tool_call.name", "$snap.tool_call.args", "$pi.annotations", "$tool.clearance"} {
		deciding(t, transformAt(path, "1")).requireFailsClosed("pre_tool_call", sendCall, wire.TransformTargetForbidden)
	}
}

func TestEvaluateOnlyReturnsNoTransformedTarget(t *testing.T) {
	result := deciding(t, redact).send(request("pre_tool_call", sendCall, "evaluate_only"))
	assert.Equal(t, "transform", decision(result))
	requireUntransformed(t, result)
}

func TestUnresolvedExtendsBuildsNoRuntime(t *testing.T) {
	folder, host := t.TempDir(), service.Host{Annotator: answers("{}"), Policy: answers(allow)}
	t.Chdir(folder)
	child := hostManifest + "extends: [parent.yaml]"
	path := testfile.Write(t, folder, "child.yaml", child)
	_, err := tryLoad(t, object{"manifest_path": path}, host)
	require.ErrorContains(t, err, "parent.yaml")

	testfile.Write(t, folder, "parent.yaml", version+"tools: {erase: {}}")
	load(t, object{"manifest_path": path}, host)
	for _, source := range []object{{"manifest": child}, {"manifest_chain": []string{child}}} {
		_, err := tryLoad(t, source, host)
		require.ErrorContains(t, err, "extends")
	}
}

func TestTelemetryCarriesNoContent(t *testing.T) {
	const secret = "s3cret"
	call := strings.Replace(sendCall, "hello", secret, 1)
	for _, tc := range []struct{ snapshot, annotation, output string }{
		{call, `"s3cret"`, `{"decision":"deny","reason":"saw s3cret here","message":"s3cret"}`},
		{call, `{"s3cret":1}`, transformAt("$policy_target.body", `"s3cret!"`)},
		{call, `s3cret`, allow},
		{call, `1`, transformAt("$policy_target.s3cret", "1")},
		{strings.Replace(call, "send", secret, 1), `1`, allow},
	} {
		asked := request("pre_tool_call", tc.snapshot, "enforce")
		asked["telemetry"] = true
		result := hosted(t, answers(tc.annotation), answers(tc.output)).send(asked)
		assert.Contains(t, result.Get("events").JSON(), `"decision"`)
		assert.NotContains(t, result.Get("events").JSON(), secret)
	}
	asked := request(secret, call, secret)
	asked["telemetry"] = true
	assert.NotContains(t, deciding(t, allow).send(asked).Get("events").JSON(), secret)
}

func TestDiagnosticsCarryNoContent(t *testing.T) {
	for _, rules := range []string{
		`verdict := to_number(x)`, `verdict := regex.match(x, x)`, `verdict := {"decision": x}`, `verdict := {x: n | some n in [1, 2]}`,
		"verdict := x\nverdict := [x]", `verdict := {"decision": "transform", "transform": {"path": x, "value": 1}}`,
	} {
		result := load(t, regoConfig(rules), service.Host{}).evaluate("input", `{"input":"(s3cret"}`)
		assert.True(t, result.Get("diagnostics").Index(0).Exists(), rules)
		assert.NotContains(t, result.With("policy_input", value.Null()).JSON(), "s3cret", rules)
	}
}
