package security_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func manifest04(policy string) string {
	return `{agent_control_specification_version: 0.4.0-alpha.1, policies: {p: ` + policy + `},
intervention_points: {input: {policy_target: $.input, policy: {id: p}}}}`
}

const custom04, regoPolicy04 = `{type: custom, adapter: test}`, `{type: rego, query: data.guard.verdict}`

func hosted04(t require.TestingT, settings object, policy service.Callback) abi {
	return load(t, object{"manifest": manifest04(custom04), "api_0_4": settings}, service.Host{Policy: policy})
}

// rego04 allows what its rules do not deny. x is the target.
func rego04(rules string) object {
	module := "package guard\nx := input.policy_target.value\ndefault verdict := " + allow + "\n" + rules
	return object{"manifest": manifest04(regoPolicy04), "api_0_4": object{"bundles": object{"p": object{"modules": object{"guard.rego": module}}}}}
}

func (a abi) verdict04(target string) value.Value {
	return a.send(object{"intervention_point": "input", "snapshot": raw(`{"input":` + target + `}`)})
}

func assertDenies04(t *testing.T, result value.Value, want string) {
	t.Helper()
	assert.Equal(t, []string{"deny", want}, []string{decision(result), reason(result)}, result.JSON())
	assert.False(t, result.Get("verdict").Get("approval").Exists(), "an approver could lift it")
	assert.NotContains(t, result.JSON(), "PRIVATE")
}

func TestAFailureDeniesInThe04API(t *testing.T) {
	for _, policy := range []service.Callback{fails(errOutage), nil} {
		assertDenies04(t, hosted04(t, object{}, policy).verdict04(`"PRIVATE"`), wire.PolicyInvocationFailed)
	}
	for _, output := range []string{`{}`, `{"decision":"PRIVATE"}`, `{"decision":"escalate","reason":1}`, `{"decision":"allow","reason":"host_error:a"}`} {
		assertDenies04(t, hosted04(t, object{}, answers(output)).verdict04("1"), wire.PolicyOutputInvalid)
	}
	failing := load(t, rego04(`verdict := {"decision": "deny"} if to_number(x) > 1`), service.Host{})
	assertDenies04(t, failing.verdict04(`"PRIVATE"`), wire.PolicyInvocationFailed)
	assertDenies04(t, failing.send(object{"intervention_point": "output", "snapshot": object{}}), wire.PointUnknown)
}

func TestAnEscalationIsADenyInThe04API(t *testing.T) {
	result := hosted04(t, object{}, answers(`{"decision":"escalate"}`)).verdict04("1")
	assert.Equal(t, `{"approval":{},"decision":"deny"}`, result.Get("verdict").JSON())
}

func TestATransformStaysInItsTargetInThe04API(t *testing.T) {
	transforming := func(path string) value.Value {
		return hosted04(t, object{}, answers(fmt.Sprintf(`{"decision":"transform","transform":{"path":%q,"value":1}}`, path))).verdict04("{}")
	}
	assert.Equal(t, "transform", decision(transforming("$target.a")))
	assertDenies04(t, transforming("$snap.a"), wire.TransformTargetForbidden)
	assertDenies04(t, transforming("$target..a"), wire.TransformInvalid)
}

func TestTheHostsLimitsHoldInThe04API(t *testing.T) {
	assertDenies04(t, hosted04(t, object{}, answers(allow)).verdict04(`"`+strings.Repeat("a", 1<<20)+`"`), wire.ResourceLimitExceeded)
	assertDenies04(t, hosted04(t, object{"limits": object{"max_snapshot_bytes": 0}}, answers(allow)).verdict04("1"), wire.ResourceLimitExceeded)
	_, err := tryLoad(t, object{"manifest": manifest04(custom04), "api_0_4": object{"limits": object{"max_snapshot_byte": 1}}}, service.Host{})
	assert.ErrorContains(t, err, "no limit")
}

// OPA would skip each of these rules, and give the default allow.
func TestARuleThatDeniesInMicrosofts04DeniesHere(t *testing.T) {
	for condition, target := range map[string]string{
		`not x.role in {"admin"}`: `{}`, `{"name": _} := x`: `{"name":1,"more":2}`, `some _ in x`: `1`,
		`glob.match("**/.env", ["/"], x)`: `".env"`, `regex.match("^\\d$", x)`: `"٣"`,
	} {
		runtime := load(t, rego04(`verdict := {"decision": "deny"} if { `+condition+` }`), service.Host{})
		assert.Equal(t, "deny", decision(runtime.verdict04(target)), condition)
	}
}

func TestAKeyAdmitsNoBundleFromMemory(t *testing.T) {
	_, err := tryLoad(t, with(rego04(""), object{"bundle_verification": object{"key": "secret", "algorithm": "HS256"}}), service.Host{})
	assert.ErrorContains(t, err, "no signature")
}

// stream04 is a stream session that has seen ten code points, which the tasks a and b must clear.
type stream04 struct {
	abi
	state value.Value
}

func newStream04(t require.TestingT) *stream04 {
	s := &stream04{abi: abi{t: t}}
	s.state = s.call("stream_0_4", raw(`{"config":{"safety_level":"blocking","response_tasks":["a","b"]}}`)).Get("state")
	s.do("observe", `,"runes":10`)
	return s
}

func (s *stream04) arguments(method, more string) raw {
	return fmt.Appendf(nil, `{"state":%s,"method":%q,"track":"response","source_type":"model_generated"%s}`, s.state.JSON(), method, more)
}

func (s *stream04) do(method, more string) value.Value {
	answer := s.call("stream_0_4", s.arguments(method, more))
	s.state = answer.Get("state")
	return answer.Get("result")
}

func span04(task string, start, end int, verdict string) string {
	return fmt.Sprintf(`,"task":%q,"start":%d,"end":%d,"verdict":%s`, task, start, end, verdict)
}

func TestAStreamSessionReleasesOnlyWhatEveryTaskCleared(t *testing.T) {
	partlyCleared := func() *stream04 {
		s := newStream04(t)
		s.do("record_verdict", span04("a", 0, 10, allow))
		s.do("record_verdict", span04("b", 0, 4, allow))
		require.Equal(t, "4", s.do("advance", "").JSON())
		return s
	}
	assert.Equal(t, value.Bool(false), partlyCleared().do("finish", "").Get("is_clean"))
	for span, end := range map[string]string{
		span04("b", 4, 10, `{"decision":"deny"}`):                "denied",
		span04("b", 5, 10, allow):                                "failed",
		span04("b", 4, 11, allow):                                "failed",
		span04("c", 0, 10, allow):                                "failed",
		span04("b", 4, 10, `{"decision":"allow","approval":{}}`): "failed",
		span04("b", 4, 10, `{"decision":"transform","transform":{"path":"$target","value":""}}`): "failed",
	} {
		s := partlyCleared()
		s.do("record_verdict", span)
		s.do("record_verdict", span04("b", 4, 10, allow))
		assert.Equal(t, end, s.state.Get("end_reason").Get("kind").Str(), span)
		assert.Equal(t, []string{"null", "null"}, []string{s.do("advance", "").JSON(), s.do("safe_offset", "").JSON()}, span)
	}
}

// No arguments make an operation of the 0.4 API panic. Those that follow a manifest to
// files and servers get a fixed one.
func FuzzOperations04(f *testing.F) {
	names := []string{"stream_0_4", "parse_0_4", "validate_0_4", "compile_0_4", "merge_0_4"}
	f.Add(uint8(0), []byte(newStream04(f).arguments("record_verdict", span04("a", 0, 4, `{"decision":"allow","warnings":[{}],"evidence":{"artefact":"a"}}`))))
	f.Add(uint8(0), []byte(newStream04(f).arguments("finish", "")))
	f.Add(uint8(1), toJSON(f, object{"manifest": manifest04(regoPolicy04) + "\n", "limits": object{"max_manifest_aliases": 0}}))
	for i := range names {
		f.Add(uint8(i), []byte(`{"limits":{"max_manifest_depth":3},"bundles":{"p":{"data":[{"mount":["a"],"document":1}],
			"modules":{"a.rego":"package guard\nf({\"a\": b}) := b\nverdict if { some {\"c\": d} in input; not f(d) }"}}}}`))
	}
	f.Fuzz(func(t *testing.T, choice uint8, text []byte) {
		at := int(choice) % len(names)
		if at > 1 {
			given, _ := value.Parse(text)
			source := value.String(manifest04(regoPolicy04))
			fixed := map[string]value.Value{"limits": given.Get("limits"), "bundles": given.Get("bundles"), "manifest": source}
			text = []byte(value.Object(fixed).JSON())
		}
		answer := parse(t, (*service.Runtime)(nil).Call(t.Context(), nil, names[at], text))
		require.NotContains(t, answer.JSON(), "the operation panicked")
	})
}

// Any request and any output of a policy give well-formed JSON, and only that policy's allow or warn gives an allow.
func FuzzVerdict04(f *testing.F) {
	const request = `{"intervention_point":"input","telemetry":true,"snapshot":{"z":1.0,"input":{"b":[1],"a":"\u00e9"}}}`
	f.Add([]byte(request), `{"decision":"warn","reason":"a","warnings":[{"message":"b"}],"evidence":{"artefact":"c","verification_pointers":{"d":"e"}}}`)
	f.Add([]byte(request), `{"decision":"escalate","approval":{"z":1,"a":2},"result_labels":["a"]}`)
	f.Add([]byte(request), `{"decision":"transform","transform":{"value":{"z":1e2,"a":2},"path":"$target.b[0]"}}`)
	var asked, output []byte
	runtime := hosted04(f, object{}, func(question []byte) ([]byte, error) {
		asked = question
		return output, nil
	}).runtime
	f.Fuzz(func(t *testing.T, request []byte, given string) {
		asked, output = []byte("{}"), []byte(given)
		result := abi{t, runtime}.sendText(request)
		parse(t, asked)
		require.NotContains(t, result.Get("diagnostics").JSON(), "panicked")
		require.Contains(t, []string{"allow", "deny", "transform"}, decision(result))
		if decision(result) == "allow" {
			require.Contains(t, []string{"allow", "warn"}, parse(t, output).Get("decision").Str())
		}
	})
}
