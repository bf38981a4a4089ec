package service_test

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

const transferArgs = `{"amount":12345678901234567890,"rate":1.0}`

var (
	transfer         = judge("pre_tool_call", "$.tool_call.args", `{"tool_call":{"name":"pay","args":`+transferArgs+`}}`)
	transferInput, _ = service.JudgedInput(value.MustParse(transfer))
	transferIdentity = wire.Identity(transferInput)
)

func resolution(outcome, identity string) string {
	return fmt.Sprintf(`{"outcome":%q,"action_identity":%q}`, outcome, identity)
}

// with returns an object with the members of changes set in it.
func with(object value.Value, changes string) value.Value {
	for name, member := range value.MustParse(changes).Members() {
		object = object.With(name, member)
	}
	return object
}

func check(t *testing.T, changes string) value.Value {
	t.Helper()
	approved := value.MustParse(fmt.Sprintf(`{"approval":null,"action_identity":%q,"judged":%s,"resolution":%s,
		"policy_digest":"sha256:v1","verdict":{"decision":"escalate","reason":"large_payment"}}`,
		transferIdentity, transfer, resolution("allow", transferIdentity)))
	return operate(t, "approval_check", "%s", with(approved, changes).JSON())
}

func TestApprovalBegin(t *testing.T) {
	for _, tc := range []struct{ name, arguments, want string }{
		{"the host's resolver", `{"approval":null,"has_resolver":true}`, `{"action":"ask"}`},
		{"it wins over a named one", `{"approval":{"default_resolver":"chat","timeout_seconds":2},"has_resolver":true,"registered":["chat"]}`, `{"action":"ask","timeout_ms":2000}`},
		{"a named resolver", `{"approval":{"default_resolver":"chat"},"registered":["mail","chat"]}`, `{"action":"ask","resolver":"chat"}`},
		{"a timeout fits a timer", `{"approval":{"timeout_seconds":99999999999999999999},"has_resolver":true}`, `{"action":"ask","timeout_ms":2147483000}`},
		{"no section and no resolver", `{"approval":null,"registered":["chat"]}`, `{"action":"block"}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			assert.JSONEq(t, tc.want, operate(t, "approval_begin", "%s", tc.arguments).JSON())
		})
	}
	for section, want := range map[string]string{`{}`: "no approval.default_resolver", `{"default_resolver":"chat"}`: `(it has ["mail"])`} {
		got := operate(t, "approval_begin", `{"approval":%s,"registered":["mail"]}`, section)
		assert.Equal(t, "block", got.Get("action").Str())
		assertDenies(t, got.Get("result"), wire.ApprovalResolverMissing, want)
	}
}

func TestApprovalCheck(t *testing.T) {
	const timedOut = `"resolution":{"outcome":"timed_out"}`
	other := judge("pre_tool_call", "$.tool_call.args", `{"tool_call":{"name":"pay","args":{"amount":1}}}`)
	for _, tc := range []struct{ name, changes, action, reason, diagnostic string }{
		{"approved", `{}`, "proceed", "", ""},
		{"approved with a whole input", `{"judged":{"policy_input":` + transferInput.JSON() + `}}`, "proceed", "", ""},
		{"refused", `{"resolution":{"outcome":"deny"}}`, "block", "", ""},
		{"no identity", `{"resolution":{"outcome":"allow"}}`, "block", wire.ApprovalActionMismatch, "missing"},
		{"no identity anywhere", `{"resolution":{"outcome":"allow"},"action_identity":null}`, "block", wire.ApprovalActionMismatch, ""},
		{"another identity", `{"resolution":` + resolution("suspend", "sha256:0") + `}`, "block", wire.ApprovalActionMismatch, "another action"},
		{"other arguments", `{"judged":` + other + `}`, "block", wire.ApprovalActionMismatch, "changed"},
		{"live arguments changed", `{"changed":true}`, "block", wire.ApprovalActionMismatch, "changed"},
		{"nothing to recompute", `{"judged":null}`, "block", wire.ApprovalActionMismatch, "no policy input"},
		{"the resolver failed", `{"resolution":{"outcome":"failed"}}`, "block", wire.ApprovalResolverFailed, "failed"},
		{"an unknown outcome", `{"resolution":` + resolution("ALLOW", transferIdentity) + `}`, "block", wire.ApprovalResolverFailed, "no outcome"},
		{"a timeout", `{` + timedOut + `,"approval":{"timeout_seconds":5},"allow_on_timeout":true}`, "block", wire.ApprovalResolverFailed, "timeout_seconds is 5"},
		{"a manifest cannot fail open", `{` + timedOut + `,"approval":{"on_timeout":"allow"}}`, "block", wire.ApprovalResolverFailed, "allow_on_approval_timeout"},
		{"the host opts in", `{` + timedOut + `,"approval":{"on_timeout":"allow"},"allow_on_timeout":true}`, "proceed", "", ""},
		{"but not for a changed action", `{` + timedOut + `,"approval":{"on_timeout":"allow"},"allow_on_timeout":true,"changed":true}`, "block", wire.ApprovalActionMismatch, "changed"},
		{"a timeout suspends", `{` + timedOut + `,"approval":{"on_timeout":"suspend"}}`, "suspend", "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := check(t, tc.changes)
			assert.Equal(t, tc.action, got.Get("action").Str())
			if tc.reason == "" {
				assert.False(t, got.Get("result").Exists())
			} else {
				assertDenies(t, got.Get("result"), tc.reason, tc.diagnostic)
			}
		})
	}
}

func TestAFailedResolverLeavesTheActionIdentified(t *testing.T) {
	result := check(t, `{"resolution":{"outcome":"failed"}}`).Get("result")
	assert.Equal(t, "Approval resolver failed closed.", result.Get("verdict").Get("message").Str())
	assert.Equal(t, transferIdentity, result.Get("action_identity").Str())
	assert.Equal(t, transferInput, result.Get("policy_input"))
}

func suspend(t *testing.T) value.Value {
	t.Helper()
	return check(t, `{"resolution":`+resolution("suspend", transferIdentity)+`}`).Get("record")
}

func TestResumeGivesBackExactlyWhatWasJudged(t *testing.T) {
	record := suspend(t)
	require.JSONEq(t, fmt.Sprintf(`{"version":1,"intervention_point":"pre_tool_call","action_identity":%q,
		"policy_digest":"sha256:v1","reason":"large_payment","policy_input":%q}`, transferIdentity, transferInput.JSON()), record.JSON())

	got := operate(t, "approval_resume", `{"record":%s,"resolution":%s,"policy_digest":"sha256:v1"}`,
		with(record, `{"version":1.0,"subject":"ignored"}`).JSON(), resolution("allow", transferIdentity))
	assert.Equal(t, `{"action":"proceed","intervention_point":"pre_tool_call","snapshot":`+transferInput.Get("snapshot").JSON()+
		`,"subject":`+transferArgs+`}`, got.JSON())
}

func TestResumeBlocks(t *testing.T) {
	edited := strings.ReplaceAll(transferInput.JSON(), "12345", "99999")
	approval := resolution("allow", transferIdentity)
	for _, tc := range []struct{ name, changes, resolution, digest, reason string }{
		{"other arguments", fmt.Sprintf(`{"policy_input":%q}`, edited), approval, "sha256:v1", wire.ApprovalActionMismatch},
		{"other arguments under their own identity", fmt.Sprintf(`{"policy_input":%q,"action_identity":%q}`, edited, wire.Identity(value.MustParse(edited))), approval, "sha256:v1", wire.ApprovalActionMismatch},
		{"another point", `{"intervention_point":"post_tool_call"}`, approval, "sha256:v1", wire.ApprovalActionMismatch},
		{"a truncated input", `{"policy_input":"{"}`, approval, "sha256:v1", wire.ApprovalActionMismatch},
		{"a changed policy", `{}`, approval, "sha256:v2", wire.ApprovalActionMismatch},
		{"no digest on either side", `{"policy_digest":null}`, approval, "", wire.ApprovalActionMismatch},
		{"an approval without an identity", `{}`, `{"outcome":"allow"}`, "sha256:v1", wire.ApprovalActionMismatch},
		{"no outcome", `{}`, `null`, "sha256:v1", wire.ApprovalResolverFailed},
		{"a refusal", `{}`, `{"outcome":"deny"}`, "sha256:v1", "large_payment"},
		{"still pending", `{}`, resolution("suspend", transferIdentity), "sha256:v1", "large_payment"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := operate(t, "approval_resume", `{"record":%s,"resolution":%s,"policy_digest":%q}`, with(suspend(t), tc.changes).JSON(), tc.resolution, tc.digest)
			assert.Equal(t, "block", got.Get("action").Str())
			assert.Equal(t, tc.reason, got.Get("result").Get("verdict").Get("reason").Str())
			assert.False(t, got.Get("subject").Exists())
		})
	}
}
