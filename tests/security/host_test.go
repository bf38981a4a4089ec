package security_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func with(base, changes object) object {
	changed := maps.Clone(base)
	maps.Copy(changed, changes)
	return changed
}

// escalation returns the arguments of an approval_check that approves the call.
func escalation(runtime abi, call string) object {
	result := runtime.evaluate("pre_tool_call", call)
	return object{
		"action_identity": result.Get("action_identity"), "judged": object{"policy_input": result.Get("policy_input")},
		"resolution":    object{"outcome": "allow", "action_identity": result.Get("action_identity")},
		"policy_digest": runtime.call("describe", object{}).Get("policy_digest"),
	}
}

func requireBlocks(t *testing.T, answer value.Value, why string) {
	t.Helper()
	require.Equal(t, "block", answer.Get("action").Str())
	require.Equal(t, why, reason(answer.Get("result")))
}

func TestApprovalIsBoundToTheJudgedAction(t *testing.T) {
	runtime := deciding(t, `{"decision":"escalate"}`)
	approved, other := escalation(runtime, sendCall), escalation(runtime, strings.Replace(sendCall, "a@", "b@", 1))
	require.Equal(t, "proceed", runtime.call("approval_check", approved).Get("action").Str())
	for _, changes := range []object{
		{"resolution": other["resolution"]}, {"resolution": object{"outcome": "allow"}},
		{"judged": other["judged"]}, {"judged": nil}, {"changed": true},
	} {
		requireBlocks(t, runtime.call("approval_check", with(approved, changes)), wire.ApprovalActionMismatch)
	}
}

func TestEscalationBlocksWithoutAnApproval(t *testing.T) {
	runtime := deciding(t, `{"decision":"escalate"}`)
	requireBlocks(t, runtime.call("approval_begin", object{"has_resolver": false}), "")
	requireBlocks(t, runtime.call("approval_begin", object{"has_resolver": false, "approval": object{"default_resolver": "desk"}}), wire.ApprovalResolverMissing)
	pending := with(escalation(runtime, sendCall), object{"approval": object{"on_timeout": "allow"}})
	for outcome, why := range map[string]string{
		"deny": "", "failed": wire.ApprovalResolverFailed, "ALLOW": wire.ApprovalResolverFailed, "timed_out": wire.ApprovalResolverFailed,
	} {
		resolution := object{"outcome": outcome, "action_identity": pending["action_identity"]}
		requireBlocks(t, runtime.call("approval_check", with(pending, object{"resolution": resolution})), why)
	}
}

func TestSuspendedActionResumesOnlyUnchanged(t *testing.T) {
	runtime := deciding(t, `{"decision":"escalate"}`)
	pending := escalation(runtime, sendCall)
	record := runtime.call("approval_check", with(pending, object{"resolution": object{"outcome": "suspend", "action_identity": pending["action_identity"]}})).Get("record")
	resumption := object{"record": record, "resolution": pending["resolution"], "policy_digest": pending["policy_digest"]}
	require.Equal(t, `{"body":"hello","to":"a@example.com"}`, runtime.call("approval_resume", resumption).Get("subject").JSON())

	edited := record.With("policy_input", value.String(strings.ReplaceAll(record.Get("policy_input").Str(), "a@", "b@")))
	rehashed := edited.With("action_identity", runtime.call("identity", raw(edited.Get("policy_input").Str())).Get("identity"))
	for _, changes := range []object{{"record": edited}, {"record": rehashed}, {"policy_digest": "sha256:other"}} {
		requireBlocks(t, runtime.call("approval_resume", with(resumption, changes)), wire.ApprovalActionMismatch)
	}
}

func TestWriteBackCannotSwapTheTool(t *testing.T) {
	writeBack := func(path string) value.Value {
		wholeCall := strings.NewReplacer("$.tool_call.args", "$.tool_call", "$policy_target.body", "$policy_target").Replace(hostManifest)
		runtime := load(t, object{"manifest": wholeCall}, service.Host{Annotator: answers("{}"), Policy: answers(transformAt(path, `"erase"`))})
		result := runtime.evaluate("pre_tool_call", sendCall)
		return runtime.call("write_back", object{
			"intervention_point": "pre_tool_call", "transformed_policy_target": result.Get("transformed_policy_target"),
			"judged": object{"policy_input": result.Get("policy_input")},
		})
	}
	assert.Equal(t, `{"edits":[{"path":["body"],"value":"erase"}]}`, writeBack("$policy_target.args.body").JSON())
	requireRuntimeDeny(t, writeBack("$policy_target.name").Get("result"), wire.TransformInvalid)
}

func TestFlowWithAnUnboundPointBlocks(t *testing.T) {
	flow := object{"points": []string{"pre_tool_call", "post_tool_call"}, "bound": []string{"pre_tool_call"}}
	requireRuntimeDeny(t, deciding(t, allow).call("plan_flow", flow).Get("blocked").Get("result"), wire.PointUnknown)
}

func TestStreamIsJudgedWholeAndReplacedWhole(t *testing.T) {
	chunk := func(content string, finish any) object {
		return object{"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m",
			"choices": []object{{"index": 0, "delta": object{"content": content}, "finish_reason": finish}}}
	}
	runtime := deciding(t, transformAt("$policy_target.choices[0].message.content", `"[redacted]"`))
	events := []object{chunk("s3c", nil), chunk("ret", "stop")}
	response := runtime.call("stream_assemble", object{"events": events}).Get("response")
	require.Contains(t, response.JSON(), "s3cret")

	result := runtime.evaluate("post_model_call", `{"model_response":`+response.JSON()+`}`)
	released := runtime.call("stream_synthesize", object{"response": result.Get("transformed_policy_target"), "template": response, "as": "sse"}).Get("sse").Str()
	assert.Contains(t, released, "[redacted]")
	assert.NotContains(t, released, "s3c")

	requireRuntimeDeny(t, runtime.call("stream_assemble", object{"events": events, "max_stream_events": 1}).Get("result"), wire.ResourceLimitExceeded)
	requireRuntimeDeny(t, runtime.call("stream_assemble", object{"sse": "data: s3cret\n\n"}).Get("result"), wire.StreamingUnsupported)
}
