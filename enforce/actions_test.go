package enforce_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
)

const chatStream = `data: {"id":"c","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,"delta":{"content":"hello"},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"

func giving(source io.ReadCloser) func(context.Context, object) (io.ReadCloser, error) {
	return func(context.Context, object) (io.ReadCloser, error) { return source, nil }
}

func TestAStreamThatNobodyJudgesIsNotRead(t *testing.T) {
	source, _ := io.Pipe()
	released, err := enforce.Stream(t.Context(), guarding(t, verdicts{wire.PreModelCall: allow}), wire.OpenAIChat, object{}, giving(source))
	require.NoError(t, err)
	assert.Same(t, source, released)
}

func TestCancellingEndsTheWaitForAStream(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	source, sink := io.Pipe()
	go func() {
		_, _ = sink.Write([]byte("data: "))
		cancel()
	}()
	_, err := enforce.Stream(ctx, guarding(t, verdicts{wire.PostModelCall: allow}), wire.OpenAIChat, object{}, giving(source))
	require.ErrorIs(t, err, context.Canceled)
}

func TestAStreamResumesAtEitherPoint(t *testing.T) {
	for _, point := range enforce.KindModel.Points() {
		given := verdicts{wire.PreModelCall: allow, wire.PostModelCall: allow}
		given[point] = escalate
		guard, calls := guarding(t, given), 0
		guard.Resolver = suspend
		call := func(context.Context, object) (io.ReadCloser, error) {
			calls++
			return io.NopCloser(strings.NewReader(chatStream)), nil
		}
		_, err := enforce.Stream(t.Context(), guard, wire.OpenAIChat, object{"stream": true}, call)
		record, approval := approve(t, err)
		released, err := enforce.ResumeStream(t.Context(), guard, wire.OpenAIChat, record, approval, call)
		require.NoError(t, err)
		text, err := io.ReadAll(released)
		require.NoError(t, err)
		assert.Contains(t, string(text), `"content":"hello"`)
		assert.Equal(t, 1, calls)
	}
}

func TestATurnResumesWithOnlyTheWorkThatIsLeft(t *testing.T) {
	for _, point := range enforce.KindTurn.Points() {
		guard, work := guarding(t, verdicts{point: escalate}), ""
		guard.Resolver = suspend
		build := func(input string) []string { work += "build "; return []string{input} }
		call := func(_ context.Context, request []string) (Envelope, error) {
			work += "call "
			return Envelope{request[0]}, nil
		}
		pick := func(answer Envelope) int { work += "pick"; return len(answer.Subject) }
		_, err := enforce.Turn(t.Context(), guard, "four", build, call, pick)
		record, approval := approve(t, err)
		_, err = enforce.Resume(t.Context(), guard, record, approval, call)
		require.ErrorContains(t, err, "use ResumeTurn")
		output, err := enforce.ResumeTurn(t.Context(), guard, record, approval, build, call, pick)
		require.NoError(t, err)
		assert.Equal(t, 4, output)
		assert.Equal(t, "build call pick", work, point)
	}
}

func TestAnActionsErrorComesWithoutItsUnjudgedResult(t *testing.T) {
	got, err := enforce.Tool(t.Context(), guarding(t, verdicts{wire.PostToolCall: allow}), "read", 0, func(context.Context, int) (string, error) {
		return "secret", io.ErrUnexpectedEOF
	})
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, got)
}

func TestTheHostsApprovalTimeoutBlocks(t *testing.T) {
	guard := guarding(t, verdicts{wire.Input: escalate})
	guard.ApprovalTimeout, guard.AllowOnApprovalTimeout = time.Nanosecond, true
	guard.Resolver = func(ctx context.Context, _ wire.Point, _ wire.Result) (enforce.Resolution, error) {
		<-ctx.Done()
		return enforce.Resolution{}, ctx.Err()
	}
	_, err := enforce.Point(t.Context(), guard, wire.Input, "text")
	requireBlocked(t, err, wire.ApprovalResolverFailed)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestMistakesOfTheCallerAreErrors(t *testing.T) {
	guard := guarding(t, verdicts{wire.PreToolCall: escalate})
	guard.Resolver = suspend
	_, err := enforce.Run(t.Context(), enforce.Guard{}, 0, echo)
	require.ErrorContains(t, err, "no Runtime")
	_, err = enforce.Run(t.Context(), enforce.Guard{Runtime: guard.Runtime, Mode: "Enforce"}, 0, echo)
	require.ErrorContains(t, err, "mode must be")
	_, err = enforce.Point(t.Context(), guard, wire.PreToolCall, 0)
	require.ErrorContains(t, err, "not a tool's")

	_, err = enforce.Tool(t.Context(), guard, "send", object{}, echo)
	record, approval := approve(t, err)
	_, err = enforce.ResumeStream(t.Context(), guard, wire.OpenAIChat, record, approval, giving(nil))
	require.ErrorContains(t, err, "use Resume")
	_, err = enforce.Resume(t.Context(), guard, enforce.Record{}, approval, echo[object])
	requireBlocked(t, err, wire.RequestInvalid)
}

// Release 0.1.0 wrote these records, from Python. They must not be written again.
func TestRecordsOfTheFirstReleaseResume(t *testing.T) {
	runtime, err := core.New(t.Context(), wire.Source{Path: "testdata/release-0.1.0/manifest.yaml"}, core.Options{})
	require.NoError(t, err)
	text, err := os.ReadFile("testdata/release-0.1.0/records.json")
	require.NoError(t, err)
	var records map[string]enforce.Record
	require.NoError(t, json.Unmarshal(text, &records))
	for name, want := range map[string]string{
		"before a tool": "pre_tool_call post_tool_call", "after a tool": "post_tool_call", "inside a turn": "pre_model_call post_model_call output",
	} {
		var passed []string
		guard := enforce.Guard{Runtime: runtime, Observe: func(answer enforce.Answer) {
			if answer.Action == enforce.Proceed {
				passed = append(passed, string(answer.Point))
			}
		}}
		approval := enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: records[name].ActionIdentity}
		act := func(_ context.Context, approved object) (object, error) {
			if approved["ask_at"] == "post_tool_call" {
				return nil, errors.New("the tool ran twice")
			}
			return approved, nil
		}
		var got object
		if same := func(given object) object { return given }; name == "inside a turn" {
			got, err = enforce.ResumeTurn(t.Context(), guard, records[name], approval, same, act, same)
		} else {
			got, err = enforce.Resume(t.Context(), guard, records[name], approval, act)
		}
		require.NoError(t, err, name)
		assert.Equal(t, "Zoë", got["name"], name)
		assert.Equal(t, want, strings.Join(passed, " "))
	}
}
