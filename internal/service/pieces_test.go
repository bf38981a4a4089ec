package service_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func try(t *testing.T, operation, arguments string) value.Value {
	return value.MustParse(string((*service.Runtime)(nil).Call(t.Context(), nil, operation, []byte(arguments))))
}

func operate(t *testing.T, operation, format string, args ...any) value.Value {
	t.Helper()
	answer := try(t, operation, fmt.Sprintf(format, args...))
	require.False(t, answer.Get("error").Exists(), answer.JSON())
	return answer
}

func assertDenies(t *testing.T, result value.Value, reason, diagnostic string) {
	t.Helper()
	assert.Equal(t, "deny", result.Get("verdict").Get("decision").Str())
	assert.Equal(t, reason, result.Get("verdict").Get("reason").Str())
	assert.Contains(t, result.Get("diagnostics").Index(0).Get("message").Str(), diagnostic)
}

// judge returns a judged input in the form that a binding holds it.
func judge(point, target, snapshot string) string {
	frame := service.AppendFrame(nil, &wire.PolicyInput{TargetPath: value.String(target), Annotations: value.Object(nil)}, false)
	return fmt.Sprintf(`{"frame":%s,"request":{"intervention_point":%q,"snapshot":%s}}`, frame, point, snapshot)
}

func TestBadArgumentsAreErrors(t *testing.T) {
	for _, tc := range []struct{ operation, arguments, want string }{
		{"refusal", `{"reason":"runtime_error:made_up"}`, "reserved reasons"},
		{"plan_flow", `{"points":["input","outptu"],"bound":[]}`, "points must list"},
		{"plan_flow", `{"points":["input"]}`, "bound must list"},
		{"plan_flow", `{"points":["input"],"bound":{"input":{}},"unbound_points":"skip"}`, "bound must be a list"},
		{"plan_flow", `{"points":["input"],"bound":[],"unbound_points":"Skip"}`, "unbound_points must be"},
		{"write_back", `{"intervention_point":"input"}`, "transformed_policy_target"},
		{"write_back", `{"intervention_point":"input","transformed_policy_target":1,"judged":{}}`, "expected policy_input"},
		{"write_back", `{"intervention_point":"output","transformed_policy_target":1,"judged":` + judge("input", "$.input", `{"input":0}`) + `}`, "not a policy input of output"},
		{"carry_labels", `{"result_labels":[1]}`, "result_labels must be a list"},
		{"carry_labels", `{"snapshot_ifc":"secret"}`, "must be an object"},
		{"carry_labels", `{"snapshot_ifc":{"source_labels":"secret"}}`, "source_labels must be a list"},
		{"approval_begin", `{"has_resolver":"yes"}`, "has_resolver must be a boolean"},
		{"approval_check", `{"changed":1}`, "changed must be a boolean"},
		{"approval_resume", `{"record":{"version":2,"intervention_point":"input"}}`, "version 1"},
	} {
		t.Run(tc.operation+" "+tc.want, func(t *testing.T) {
			require.Contains(t, try(t, tc.operation, tc.arguments).Get("error").Get("message").Str(), tc.want)
		})
	}
}

func TestNoOperationTakesArgumentsThatAreNotAnObject(t *testing.T) {
	for _, name := range []string{"flow", "refusal", "plan_flow", "write_back", "carry_labels", "approval_begin", "approval_check", "approval_resume"} {
		for _, arguments := range []string{`null`, `[]`, `"allow"`} {
			assert.NotContains(t, try(t, name, arguments).JSON(), "proceed", name)
		}
	}
}

func TestRefusalKeepsItsDetailOutOfTheVerdict(t *testing.T) {
	for _, reason := range []string{"adapter_unsupported", wire.AdapterUnsupported} {
		result := operate(t, "refusal", `{"reason":%q,"detail":"100%%s unguarded"}`, reason)
		assertDenies(t, result, wire.AdapterUnsupported, "100%s unguarded")
		assert.Equal(t, wire.BlockedMessage, result.Get("verdict").Get("message").Str())
	}
}

func TestPlanFlow(t *testing.T) {
	for _, tc := range []struct{ name, bound, option, skip, blockedAt string }{
		{"all bound", `["input","post_model_call","output"]`, `null`, `[]`, ""},
		{"a later point is unbound", `["input"]`, `null`, `[]`, "post_model_call"},
		{"the last point is unbound", `["input","post_model_call"]`, `"block"`, `[]`, "output"},
		{"an unbound first point is left to deny", `["post_model_call","output"]`, `null`, `[]`, ""},
		{"skipping", `["post_model_call"]`, `"skip"`, `["input","output"]`, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			plan := operate(t, "plan_flow", `{"points":["input","post_model_call","output"],"bound":%s,"unbound_points":%s}`, tc.bound, tc.option)
			assert.Equal(t, tc.skip, plan.Get("skip").JSON())
			assert.Equal(t, tc.blockedAt, plan.Get("blocked").Get("intervention_point").Str())
			if tc.blockedAt != "" {
				assertDenies(t, plan.Get("blocked").Get("result"), wire.PointUnknown, "intervention_points."+tc.blockedAt)
			}
		})
	}
}

func TestCarryLabels(t *testing.T) {
	assert.JSONEq(t, `{"labels":[],"ifc":{"source_labels":[]}}`, operate(t, "carry_labels", `{}`).JSON())
	assert.JSONEq(t, `{"labels":["internal","secret"],"ifc":{"origin":"crm","source_labels":["internal","public","secret"]}}`,
		operate(t, "carry_labels", `{"labels":["secret"],"result_labels":["secret","internal"],
			"snapshot_ifc":{"origin":"crm","source_labels":["public","secret"]}}`).JSON())
}

const emailCall = `{"tool_call":{"name":"send","args":{"body":"pin 1234","cc":["a","b"],"size":1.0}},"user":"u"}`

func TestWriteBackEdits(t *testing.T) {
	for _, tc := range []struct{ name, target, transformed, want string }{
		{"one field", "$.tool_call.args.body", `"pin"`, `[{"path":["body"],"value":"pin"}]`},
		{"quoted steps", `$snap["tool_call"].args.cc[1]`, `null`, `[{"path":["cc",1],"value":null}]`},
		{"the arguments", "$.tool_call.args", `{"body":"pin","cc":["a","c"],"size":1.0}`, `[{"path":["body"],"value":"pin"},{"path":["cc",1],"value":"c"}]`},
		{"the whole call", "$.tool_call", `{"name":"send","args":{"body":"pin","cc":["a","b"],"size":1.0}}`, `[{"path":["body"],"value":"pin"}]`},
		{"the whole snapshot", "$", `{"tool_call":{"name":"send","args":[]},"user":"u"}`, `[{"path":[],"value":[]}]`},
		{"members removed and added", "$.tool_call.args", `{"body":"pin 1234","size":1.0,"dry":true}`, `[{"path":["cc"]},{"path":["dry"],"value":true}]`},
		{"a shorter list", "$.tool_call.args.cc", `["b"]`, `[{"path":["cc"],"value":["b"]}]`},
		{"null for the subject", "$.tool_call.args", `null`, `[{"path":[],"value":null}]`},
		{"no change outside the subject", "$.user", `"u"`, `[]`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := operate(t, "write_back", `{"intervention_point":"pre_tool_call","transformed_policy_target":%s,"judged":%s}`,
				tc.transformed, judge("pre_tool_call", tc.target, emailCall))
			assert.Equal(t, `{"edits":`+tc.want+`}`, got.JSON())
		})
	}
}

func TestWriteBackBlocksWhatAHostCannotApply(t *testing.T) {
	for _, tc := range []struct{ name, point, target, transformed string }{
		{"the tool's name", "pre_tool_call", "$.tool_call.name", `"other"`},
		{"the name with the arguments", "pre_tool_call", "$.tool_call", `{"name":"other","args":{}}`},
		{"a call without arguments", "pre_tool_call", "$.tool_call", `{"name":"send"}`},
		{"a call that is text", "pre_tool_call", "$.tool_call", `"redacted"`},
		{"another key", "pre_tool_call", "$.user", `"v"`},
		{"arguments that were already used", "post_tool_call", "$.tool_call.args.body", `"pin"`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := operate(t, "write_back", `{"intervention_point":%q,"transformed_policy_target":%s,"judged":%s}`,
				tc.point, tc.transformed, judge(tc.point, tc.target, emailCall))
			assert.False(t, got.Get("edits").Exists())
			assertDenies(t, got.Get("result"), wire.TransformInvalid, "outside")
			assert.NotContains(t, got.JSON(), "1234")
		})
	}
}

func TestEveryPointHasItsSubject(t *testing.T) {
	for point, key := range map[string]string{
		"agent_startup": "agent", "input": "input", "pre_model_call": "model_request", "post_model_call": "model_response",
		"post_tool_call": "tool_result", "output": "output", "agent_shutdown": "summary",
	} {
		got := operate(t, "write_back", `{"intervention_point":%q,"transformed_policy_target":2,"judged":%s}`,
			point, judge(point, "$."+key+".n", `{"`+key+`":{"n":1}}`))
		assert.JSONEq(t, `{"edits":[{"path":["n"],"value":2}]}`, got.JSON(), point)
	}
}

func TestWriteBackWithoutAnInputReplacesTheSubject(t *testing.T) {
	got := operate(t, "write_back", `{"intervention_point":"output","transformed_policy_target":null}`)
	assert.JSONEq(t, `{"edits":[{"path":[],"value":null}]}`, got.JSON())
}

func TestCoercionGivesArgumentsOrAProblem(t *testing.T) {
	const request = `{"schema":{"properties":{"amount":{"type":"integer"},"force":{"default":true}}},"arguments":%s}`
	assert.JSONEq(t, `{"arguments":{"amount":-5,"force":true}}`, operate(t, "coerce_arguments", request, `{"amount":"-5"}`).JSON())
	assert.Contains(t, operate(t, "coerce_arguments", request, `{"amount":"many"}`).Get("problem").Str(), "must be of type integer")
	assert.True(t, try(t, "coerce_arguments", `{"schema":{}}`).Get("error").Exists())
}
