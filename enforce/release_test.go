package enforce_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const streamEnd = `data: {"choices":[{"finish_reason":"stop"}],"usage":{"total_tokens":7}}` + "\n\ndata: [DONE]\n\n"

func delta(text string) string {
	return fmt.Sprintf(`data: {"choices":[{"delta":{"content":%q}}]}`+"\n\n", text)
}

// model gives one chunk for each read.
type model struct {
	chunks []string
	closed int
}

func saying(word string, count int) *model {
	return &model{chunks: strings.SplitAfter(strings.Repeat(delta(word), count)+streamEnd, "\n\n")}
}

func (m *model) Read(into []byte) (int, error) {
	if len(m.chunks) == 0 {
		return 0, io.EOF
	}
	size := copy(into, m.chunks[0])
	m.chunks = m.chunks[1:]
	return size, nil
}

func (m *model) Close() error {
	m.closed++
	return nil
}

// firstText opens an incremental stream, and reads what its first step releases.
func firstText(t *testing.T, guard enforce.Guard, source io.ReadCloser) io.ReadCloser {
	guard.StreamRelease = wire.ReleaseIncremental
	stream, err := enforce.Stream(t.Context(), guard, wire.OpenAIChat, object{}, giving(source))
	require.NoError(t, err)
	_, err = stream.Read(make([]byte, 1<<16))
	require.NoError(t, err)
	return stream
}

const labelAndShow = `findings contains {"decision": "allow", "result_labels": ["spoken"]} if point == "post_model_call"
findings contains {"decision": "transform", "transform": {"path": "$policy_target", "value": {
	"labels": input.snapshot.ifc.source_labels, "tokens": input.snapshot.envelope.budgets.token_count}}} if point == "pre_tool_call"`

func factsOf(t *testing.T, guard enforce.Guard) string {
	facts, err := enforce.Tool(t.Context(), guard, "show", value.Object(nil), echo)
	require.NoError(t, err)
	return facts.JSON()
}

func TestAStepCommitsItsLabelsAndCountsNothing(t *testing.T) {
	guard, source := chatIn(t, "memory", labelAndShow), saying("word ", 500)
	stream := firstText(t, guard, source)
	assert.Greater(t, len(source.chunks), 450, "a slow reader slows the source")
	assert.JSONEq(t, `{"labels":["spoken"],"tokens":0}`, factsOf(t, guard))
	_, err := io.ReadAll(stream)
	require.NoError(t, err)
	require.NoError(t, stream.Close())
	assert.JSONEq(t, `{"labels":["spoken"],"tokens":7}`, factsOf(t, guard))
}

func TestACallerThatStopsReadingClosesTheSourceAndCannotHideItsTokens(t *testing.T) {
	guard, source := chatIn(t, "memory", labelAndShow), saying("word ", 500)
	stream := firstText(t, guard, source)
	require.NoError(t, stream.Close())
	assert.Equal(t, 1, source.closed)
	assert.JSONEq(t, `{"labels":["spoken"],"tokens":null}`, factsOf(t, guard))
	_, err := stream.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestCloseEndsAReadThatWaits(t *testing.T) {
	source, sink := io.Pipe()
	go func() { _, _ = sink.Write([]byte(delta(strings.Repeat("word ", 50)))) }()
	stream := firstText(t, guarding(t, verdicts{wire.PostModelCall: allow}), source)
	go func() {
		_, _ = sink.Write([]byte("data: "))
		_ = stream.Close()
	}()
	_, err := io.ReadAll(stream)
	require.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestOnlyAStepThatStopsTheReleaseIsLogged(t *testing.T) {
	const untilFinished = `findings contains {"decision": "deny"} if { input.snapshot.stream_unfinished; count(target.choices[0].message.content) > 200 }`
	for rules, want := range map[string]int{"": 0, untilFinished: 1} {
		var log bytes.Buffer
		guard := chatIn(t, "memory", rules, wire.PostModelCall)
		guard.Audit = &enforce.Audit{Log: &log}
		text, err := io.ReadAll(firstText(t, guard, saying("word ", 500)))
		require.NoError(t, err)
		assert.Contains(t, string(text), "[DONE]")
		lines := parseLines(t, log.String())
		require.Len(t, lines, want+2, log.String())
		assert.Equal(t, want == 1, lines[0].Get("stream_unfinished").IsTrue())
		assert.Equal(t, []string{"ran", "allow"}, []string{lines[want].Get("event").Str(), lines[want+1].Get("decision").Str()})
	}
}

func TestAnnotatorsHaveTheirOwnStep(t *testing.T) {
	manifest, asked := testfile.Write(t, t.TempDir(), "manifest.yaml", `agent_control_specification_version: 0.3.1-beta
annotators: {tone: {type: classifier}}
policies: {p: {type: test, verdict: {decision: allow}}}
intervention_points:
  post_model_call: {policy_target: $.model_response, policy: {id: p}, annotations: {tone: {from: $policy_target}}}`), 0
	guard := chatUnder(t, manifest, "memory", core.Options{Annotator: func(context.Context, string, value.Value, wire.PolicyInput) ([]byte, error) {
		asked++
		return []byte(`{}`), nil
	}})
	for step, most := range map[int]int{0: 6, 500: 3} {
		asked, guard.StreamAnnotatorStep = 0, step
		_, err := io.ReadAll(firstText(t, guard, saying("word ", 200)))
		require.NoError(t, err)
		assert.LessOrEqual(t, asked, most)
	}
}

func TestAStreamThatIsOnlyObservedGetsItsVerdictWhenItIsClosed(t *testing.T) {
	for read, isUnfinished := range map[string]bool{delta("a") + streamEnd: false, delta("a") + "data: {": true} {
		var log bytes.Buffer
		guard := guarding(t, verdicts{wire.PostModelCall: `{"decision":"deny","reason":"no"}`})
		guard.Mode, guard.Audit = wire.EvaluateOnly, &enforce.Audit{Log: &log}
		stream := firstText(t, guard, &model{chunks: []string{read}})
		require.Empty(t, log.String())
		require.NoError(t, stream.Close())
		lines := parseLines(t, log.String())
		require.Len(t, lines, 2)
		assert.Equal(t, "no", lines[1].Get("reason").Str())
		assert.Equal(t, isUnfinished, lines[1].Get("stream_unfinished").IsTrue())
	}
}

func TestAStreamThatIsOnlyObservedGetsItsVerdictWhenItIsCancelled(t *testing.T) {
	var log bytes.Buffer
	guard := guarding(t, verdicts{wire.PostModelCall: `{"decision":"deny","reason":"no"}`})
	guard.Mode, guard.Audit = wire.EvaluateOnly, &enforce.Audit{Log: &log}
	ctx, cancel := context.WithCancel(t.Context())
	source, sink := io.Pipe()
	go func() {
		_, _ = sink.Write([]byte(delta("a")))
		cancel()
	}()
	stream, err := enforce.Stream(ctx, guard, wire.OpenAIChat, object{}, giving(source))
	require.NoError(t, err)
	_, err = io.ReadAll(stream)
	require.ErrorIs(t, err, context.Canceled)
	assert.Contains(t, log.String(), `"reason":"no"`)
}

func TestTheLogSaysThatTextHadLeftABlockedStream(t *testing.T) {
	var log bytes.Buffer
	guard := chatIn(t, "memory", `findings contains {"decision": "allow", "reason": to_number(text)} if { text := target.choices[0].message.content; count(text) > 200 }`, wire.PostModelCall)
	guard.Audit = &enforce.Audit{Log: &log}
	_, err := io.ReadAll(firstText(t, guard, saying("word ", 500)))
	requireBlocked(t, err, wire.PolicyInvocationFailed)
	lines := parseLines(t, log.String())
	require.Len(t, lines, 3)
	assert.Equal(t, "ran", lines[0].Get("event").Str())
	assert.True(t, lines[2].Get("text_released").IsTrue())
}

func TestAStepThatFailsReleasesNothing(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains {"decision": "allow", "reason": to_number(point)} if input.snapshot.stream_unfinished`, wire.PostModelCall)
	guard.StreamRelease = wire.ReleaseIncremental
	stream, err := enforce.Stream(t.Context(), guard, wire.OpenAIChat, object{}, giving(saying("word ", 500)))
	require.NoError(t, err)
	text, err := io.ReadAll(stream)
	requireBlocked(t, err, wire.PolicyInvocationFailed)
	assert.NotContains(t, string(text), "word")
}

func TestATargetThatIsYetToComeHoldsTheTextAndNoMore(t *testing.T) {
	guard := chatUnder(t, testfile.Write(t, t.TempDir(), "manifest.yaml", `agent_control_specification_version: 0.3.1-beta
policies: {p: {type: test, verdict: {decision: allow}}}
intervention_points: {post_model_call: {policy_target: $.model_response.usage, policy: {id: p}}}`), "memory", core.Options{})
	source := saying("word ", 100)
	firstText(t, guard, source)
	assert.Less(t, len(source.chunks), 3)
}

func TestATurnsStepsPassOutputToo(t *testing.T) {
	guard := chatIn(t, "memory", `import data.agent_control_specification.lib.redact
findings contains redact.verdict({"patterns": [{"post_model_call": "one", "output": "two"}[point]], "replacement": "#"})`, wire.PostModelCall, wire.Output)
	state, err := enforce.Start(enforce.Flow{Kind: enforce.KindTurn, SkipUnbound: true, Stream: &enforce.StreamOptions{Release: wire.ReleaseIncremental, Holdback: new(4)}}, enforce.Setting{})
	require.NoError(t, err)
	send := func(event enforce.Event) (answer enforce.Answer) {
		for state, answer = state.Step(guard.Runtime.Describe(), event); answer.Action == enforce.Evaluate; {
			state, answer = state.Step(guard.Runtime.Describe(), enforce.Event{Type: enforce.EventResult, Result: new(guard.Runtime.Evaluate(t.Context(), answer.Request))})
		}
		return answer
	}
	next := enforce.Event{Type: enforce.EventValue, Value: value.Object(nil)}
	send(next)
	send(next)
	between := send(enforce.Event{Type: enforce.EventChunks, Stream: enforce.StreamBody{SSE: []byte(delta("one two three four "))}})
	require.Nil(t, between.Stream)
	require.Zero(t, between.Reading.StepBytes)
	assert.Contains(t, string(send(enforce.Event{Type: enforce.EventChunks}).Stream.SSE), `"content":"# # three f"`)
	require.Nil(t, send(enforce.Event{Type: enforce.EventStream, Stream: enforce.StreamBody{SSE: []byte(delta("two one") + streamEnd)}}).Stream)
	assert.Contains(t, string(send(next).Stream.SSE), `"content":"our # #"`)
}

func TestBadStreamOptionsAreRefused(t *testing.T) {
	for want, flow := range map[string]enforce.Flow{
		"stream_release must be": {Stream: &enforce.StreamOptions{Release: "live"}},
		"cannot be negative":     {Stream: &enforce.StreamOptions{Holdback: new(-1)}},
		"can leave nothing":      {Stream: &enforce.StreamOptions{Release: wire.ReleaseIncremental}, LeaveToHost: []wire.Decision{wire.Transform}},
	} {
		_, err := enforce.Start(flow, enforce.Setting{})
		require.ErrorContains(t, err, want)
	}
}
