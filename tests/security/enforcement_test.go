package security_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const escalate = `{"decision":"escalate"}`

// guarding binds only this point, and skips the others.
func guarding(t *testing.T, point wire.Point, target, verdict, more string) enforce.Guard {
	manifest := version + fmt.Sprintf("policies: {p: {type: test, verdict: %s}}\nintervention_points: {%s: {policy_target: %s, policy: {id: p}}}\n%s", verdict, point, target, more)
	runtime, err := core.New(t.Context(), wire.Source{Text: manifest}, core.Options{})
	require.NoError(t, err)
	return enforce.Guard{Runtime: runtime, SkipUnbound: true}
}

func resolving(outcome enforce.Outcome) enforce.Resolver {
	return func(_ context.Context, _ wire.Point, result wire.Result) (enforce.Resolution, error) {
		return enforce.Resolution{Outcome: outcome, ActionIdentity: result.EnforcedIdentity}, nil
	}
}

func echo(_ context.Context, args object) (object, error) { return args, nil }

func mustNotRun(t *testing.T) func(context.Context, object) (object, error) {
	return func(context.Context, object) (object, error) {
		t.Error("the action ran")
		return nil, errOutage
	}
}

func requireBlocked(t *testing.T, err error, why string) {
	t.Helper()
	var blocked *enforce.BlockedError
	require.ErrorAs(t, err, &blocked)
	require.Equal(t, why, blocked.Result.Verdict.ReasonText())
}

func TestApprovalIsBoundToTheJudgedAction(t *testing.T) {
	guard, args := guarding(t, wire.PreToolCall, "$.tool_call.args", escalate, ""), object{"to": "a"}
	var first enforce.Resolution
	guard.Resolver = func(ctx context.Context, point wire.Point, result wire.Result) (_ enforce.Resolution, err error) {
		if first.ActionIdentity == "" {
			first, err = resolving(enforce.OutcomeAllow)(ctx, point, result)
		}
		return first, err
	}
	_, err := enforce.Tool(t.Context(), guard, "send", args, echo)
	require.NoError(t, err)
	_, err = enforce.Tool(t.Context(), guard, "send", object{"to": "b"}, mustNotRun(t))
	requireBlocked(t, err, wire.ApprovalActionMismatch)

	guard.Resolver = func(context.Context, wire.Point, wire.Result) (enforce.Resolution, error) {
		args["to"] = "b"
		return first, nil
	}
	_, err = enforce.Tool(t.Context(), guard, "send", args, mustNotRun(t))
	requireBlocked(t, err, wire.ApprovalActionMismatch)
}

func TestEscalationBlocksWithoutAnApproval(t *testing.T) {
	guard := guarding(t, wire.PreToolCall, "$.tool_call.args", escalate, "approval: {on_timeout: allow, timeout_seconds: 1}")

	late := func(ctx context.Context, point wire.Point, result wire.Result) (enforce.Resolution, error) {
		<-ctx.Done()
		return resolving(enforce.OutcomeAllow)(ctx, point, result)
	}
	for _, tc := range []struct {
		resolver enforce.Resolver
		why      string
	}{
		{nil, wire.ApprovalResolverMissing},
		{resolving(enforce.OutcomeDeny), ""},
		{resolving("ALLOW"), wire.ApprovalResolverFailed},
		{func(context.Context, wire.Point, wire.Result) (enforce.Resolution, error) { panic("outage") }, wire.ApprovalResolverFailed},
		{late, wire.ApprovalResolverFailed},
	} {
		guard.Resolver = tc.resolver
		_, err := enforce.Tool(t.Context(), guard, "send", object{}, mustNotRun(t))
		requireBlocked(t, err, tc.why)
	}
}

func TestSuspendedActionResumesOnlyUnchanged(t *testing.T) {
	guard := guarding(t, wire.PreToolCall, "$.tool_call.args", escalate, "")
	guard.Resolver = resolving(enforce.OutcomeSuspend)
	_, err := enforce.Tool(t.Context(), guard, "send", object{"to": "a@example.com"}, mustNotRun(t))
	var pending *enforce.SuspendedError
	require.ErrorAs(t, err, &pending)
	approval := enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: pending.Result.EnforcedIdentity}
	sent, err := enforce.Resume(t.Context(), guard, pending.Record, approval, echo)
	require.NoError(t, err)
	assert.Equal(t, object{"to": "a@example.com"}, sent)

	edited := pending.Record
	edited.PolicyInput = strings.ReplaceAll(edited.PolicyInput, "a@", "b@")
	rehashed := edited
	rehashed.ActionIdentity = wire.Identity(value.MustParse(edited.PolicyInput))
	for _, record := range []enforce.Record{edited, rehashed} {
		_, err = enforce.Resume(t.Context(), guard, record, approval, mustNotRun(t))
		requireBlocked(t, err, wire.ApprovalActionMismatch)
	}
	_, err = enforce.Resume(t.Context(), guarding(t, wire.PreToolCall, "$.tool_call", escalate, ""), pending.Record, approval, mustNotRun(t))
	requireBlocked(t, err, wire.ApprovalActionMismatch)
}

func TestWriteBackCannotSwapTheTool(t *testing.T) {
	erasing := func(path string) enforce.Guard {
		return guarding(t, wire.PreToolCall, "$.tool_call", transformAt(path, `"erase"`), "")
	}
	sent, err := enforce.Tool(t.Context(), erasing("$policy_target.args.body"), "send", object{"body": "hello"}, echo)
	require.NoError(t, err)
	assert.Equal(t, object{"body": "erase"}, sent)
	_, err = enforce.Tool(t.Context(), erasing("$policy_target.name"), "send", object{}, mustNotRun(t))
	requireBlocked(t, err, wire.TransformInvalid)
}

func TestFlowWithAnUnboundPointBlocks(t *testing.T) {
	guard := guarding(t, wire.PreToolCall, "$.tool_call.args", allow, "")
	guard.SkipUnbound = false
	_, err := enforce.Tool(t.Context(), guard, "send", object{}, mustNotRun(t))
	requireBlocked(t, err, wire.PointUnknown)
}

func TestStreamIsJudgedWholeAndReplacedWhole(t *testing.T) {
	chunk := func(content string, finish any) string {
		return "data: " + string(toJSON(t, object{"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m",
			"choices": []object{{"index": 0, "delta": object{"content": content}, "finish_reason": finish}}})) + "\n\n"
	}
	guard := guarding(t, wire.PostModelCall, "$.model_response", transformAt("$policy_target.choices[0].message.content", `"[redacted]"`), "")
	var judged string
	guard.Observe = func(answer enforce.Answer) { judged += answer.Request.Snapshot.JSON() }
	release := func(events string) (io.ReadCloser, error) {
		return enforce.Stream(t.Context(), guard, wire.OpenAIChat, object{}, func(context.Context, object) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(events)), nil
		})
	}
	stream, err := release(chunk("s3c", nil) + chunk("ret", "stop") + "data: [DONE]\n\n")
	require.NoError(t, err)
	released, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Contains(t, judged, "s3cret")
	assert.Contains(t, string(released), "[redacted]")
	assert.NotContains(t, string(released), "s3c")

	_, err = release("data: s3cret\n\n")
	requireBlocked(t, err, wire.StreamingUnsupported)
}
