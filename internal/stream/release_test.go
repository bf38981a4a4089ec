package stream_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func framed(format string, events []string) []string {
	return strings.SplitAfter(sse(format, events), "\n\n")
}

// stalled gives the events to the machine, and returns what left before the stream's end.
func stalled(t *testing.T, verdict, format, options string, events ...string) string {
	t.Helper()
	return host{runtimeWith(t, verdict), format, incremental + options, true}.run(t, framed(format, events)).early
}

// wordySample goes on after its key, so that the match is no longer open.
func wordySample(t *testing.T, format string) []string {
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(strings.Join(sample(t, format), "")), "cret.", "cret and so on and on."), "\n")
}

func content(text string) string { return chunk(fmt.Sprintf(`{"content":%q}`, text)) }

func TestTheHoldbackIsCountedInCodePointsOfTheOriginal(t *testing.T) {
	const redacting = `redact.verdict({"patterns": [redact.email]})`
	for _, tc := range []struct{ name, verdict, text, want string }{
		{"plain", allow, "один два три ", "один два"},
		{"an edit before it", redacting, "to kit@example.org, два три ", "to [REDACTED], два"},
		{"an edit inside it", redacting, "один kit@example.org ", "один "},
		{"an open match", allow, "key sk-" + strings.Repeat("aB3", 40), "key "},
	} {
		_, answer := read(stalled(t, tc.verdict, chat, `,"holdback":5`, content(tc.text)))
		assert.Equal(t, tc.want, answer, tc.name)
	}
}

func TestTextArrivesWhenEveryStepEditsItsEnd(t *testing.T) {
	rows := slices.Repeat([]string{content("kit@example.org, ")}, 20)
	_, answer := read(stalled(t, `redact.verdict({"patterns": [redact.email]})`, chat, "", rows...))
	assert.Contains(t, answer, strings.Repeat("[REDACTED], ", 14))
}

func TestEachTextHasItsOwnHoldback(t *testing.T) {
	early := stalled(t, allow, chat, `,"holdback":4`, chunk(`{"reasoning_content":"so it is "}`), chunk(`{"refusal":"I will not "}`))
	reasoning, answer := read(early)
	assert.Equal(t, []string{"so it", "I will "}, []string{reasoning, answer})
}

func TestReasoningThatHasEndedLeavesWithItsSignatureBeforeTheAnswer(t *testing.T) {
	early := stalled(t, allow, messages, `,"holdback":4`, wordySample(t, messages)...)
	var order []string
	for line := range strings.Lines(early) {
		if event, err := value.Parse([]byte(strings.TrimPrefix(line, "data: "))); err == nil {
			order = append(order, event.Get("delta").Get("type").Str()+event.Get("index").JSON())
		}
	}
	assert.Equal(t, []string{"null", "0", "thinking_delta0", "signature_delta0", "0", "1", "text_delta1"}, slices.Compact(order))
	assert.NotContains(t, early, "cited_text")
}

func TestOnlyTextLeavesBeforeTheVerdict(t *testing.T) {
	for _, format := range formats {
		early := stalled(t, allow, format, `,"holdback":0`, wordySample(t, format)...)
		reasoning, answer := read(early)
		assert.NotEmpty(t, reasoning, format)
		// There the answer follows a web search.
		assert.Equal(t, format != responses, strings.Contains(answer, "Key:"), format)
		for _, withheld := range []string{"find", `"logprob"`, ".done", "total_tokens", "encrypted", "url_citation", `"finish_reason":"`} {
			assert.NotContains(t, early, withheld, format)
		}
	}
	// A step has no calls, unless a transform puts one there.
	const calling = `{"decision": "transform", "transform": {"path": "$policy_target.content",
		"value": [{"type": "tool_use", "id": "a", "name": "find", "input": {}}, {"type": "text", "text": "Key:"}]}}`
	assert.NotContains(t, stalled(t, calling, messages, `,"holdback":0`, wordySample(t, messages)...), "find")
}

func TestAPolicyThatChangesReleasedTextBlocks(t *testing.T) {
	const late = `redact.verdict({"patterns": ["start.*end"]})`
	got := host{runtimeWith(t, late), chat, incremental + `,"holdback":4`, true}.run(t, framed(chat, []string{content("start and on and on "), content("to the end")}))
	assert.Equal(t, wire.StreamingUnsupported, got.reason)
	assert.Contains(t, got.diagnostics, "stream_holdback")
	assert.NotContains(t, got.released, "to the")
}

func TestATransformOfTheShapeReleasesOnlyWhatItLeft(t *testing.T) {
	const dropsReasoning = `{"decision": "transform", "transform": {"path": "$policy_target.content", "value": [b | some b in input.policy_target.value.content; b.type != "thinking"]}}`
	got := host{runtimeWith(t, dropsReasoning), messages, incremental + `,"holdback":4`, true}.run(t, framed(messages, wordySample(t, messages)))
	require.Empty(t, got.reason, got.diagnostics)
	assert.NotContains(t, got.released, "thinking")
	assert.Contains(t, got.early, "Key:")

	const makesAString = `{"decision": "transform", "transform": {"path": "$policy_target", "value": "no"}}`
	got = host{runtimeWith(t, makesAString), messages, incremental + `,"holdback":4`, true}.run(t, framed(messages, wordySample(t, messages)))
	assert.Equal(t, wire.StreamingUnsupported, got.reason)
	assert.Empty(t, got.early)
}

func TestADeletedMatchDoesNotLetOutTheLikeOneAfterIt(t *testing.T) {
	const note = "<note>the customer is on the watch list</note>"
	var words []string
	for word := range slices.Chunk([]byte("Hello there. "+note+note+" Bye."), 3) {
		words = append(words, content(string(word)))
	}
	got := host{runtimeWith(t, policies["removal"]), chat, incremental, true}.run(t, framed(chat, words))
	_, answer := read(got.released)
	assert.Equal(t, "Hello there.  Bye.", answer)
}

func TestWhatChangesShapeAfterItsTextHasLeftStillPasses(t *testing.T) {
	long := strings.Repeat("word ", 30)
	thinking := func(closed bool, thought string) string {
		return chunk(fmt.Sprintf(`{"content":[{"type":"thinking","closed":%t,"thinking":[%s]}]}`, closed, thought))
	}
	added := func(index int, item string) string {
		return event("output_item.added", fmt.Sprintf(`"output_index":%d,"item":%s`, index, item))
	}
	said := `{"id":"m","type":"message","content":[{"type":"output_text","text":"` + long + `"}]}`
	delta := event("output_text.delta", `"item_id":"m","delta":"`+long+`"`)
	for name, events := range map[string][]string{
		"a thought gains a reference": {
			content(long), thinking(false, `{"type":"text","text":"`+long+`"}`), thinking(true, `{"type":"reference","ids":[1]}`), chunk(`{"reasoning_content":"` + long + `"}`),
		},
		"an empty item is left out": {added(0, `{"id":"r","type":"reasoning"}`), added(1, `{"id":"m","type":"message"}`), delta, finalOutput(said)},
		"an item is put first":      {added(0, `{"id":"m","type":"message"}`), delta, finalOutput(`{"id":"r","type":"reasoning"},` + said)},
	} {
		format := map[bool]string{true: chat, false: responses}[strings.Contains(events[0], "choices")]
		got := host{runtimeWith(t, allow), format, incremental, true}.run(t, framed(format, events))
		require.Empty(t, got.reason, "%s: %s", name, got.diagnostics)
		_, answer := read(got.released)
		assert.Equal(t, long, answer, name)
		assert.NotEmpty(t, got.early, name)
		responseOf(t, assembleSSE(t, format, got.released))
	}
}

func TestCallsThatShareAnIndexLeaveApartInWholeModeToo(t *testing.T) {
	named := func(name string) string {
		return chunk(`{"tool_calls":[{"index":0,"function":{"name":"` + name + `","arguments":"{}"}}]}`)
	}
	events := []string{named("delete_"), named("file")}
	got := host{runtime: runtimeWith(t, allow), format: chat, options: `"release":"whole"`}.run(t, framed(chat, events))
	assert.Contains(t, got.released, `"name":"file"},"id":"","index":1`)
	assert.True(t, assemble(t, chat, events...).Get("must_synthesize").IsTrue())
}

func TestLimitsCountTheWholeStream(t *testing.T) {
	for _, limit := range []string{`"max_events":50`, `"max_bytes":5000`} {
		got := host{runtime: runtimeWith(t, allow), format: chat, options: incremental + "," + limit}.run(t, framed(chat, longStream(chat, 200)))
		assert.Equal(t, wire.ResourceLimitExceeded, got.reason)
	}
}

func TestALongStreamTakesFewStepsAndLittleState(t *testing.T) {
	const count = 10_000
	for _, format := range formats {
		got := host{runtime: runtimeWith(t, allow), format: format, options: incremental}.run(t, framed(format, longStream(format, count)))
		_, answer := read(got.released)
		assert.True(t, answer == strings.Repeat("word ", count), format)
		assert.Less(t, got.exchanges, 400, format)
		assert.Less(t, got.stateBytes, 3*len(answer), format)
	}
}

func TestLongArgumentsTakeFewExchanges(t *testing.T) {
	fragment := chunk(`{"tool_calls":[{"index":0,"function":{"arguments":"` + strings.Repeat("word ", 40) + `"}}]}`)
	for _, round := range [][]string{{fragment}, {content(" "), fragment, fragment, fragment}} {
		got := host{runtime: runtimeWith(t, allow), format: chat, options: incremental}.run(t, framed(chat, slices.Repeat(round, 2000/len(round))))
		assert.Empty(t, got.reason)
		assert.Less(t, got.exchanges, 300)
	}
}

// FuzzRelease checks on any bytes that both modes agree, and that no text which is denied leaves.
func FuzzRelease(f *testing.F) {
	for i, format := range formats {
		f.Add(uint8(i), uint8(30), sse(format, sample(f, format)))
		f.Add(uint8(i), uint8(7), strings.ReplaceAll(sse(format, sample(f, format)), "cret", "cr"+marker))
	}
	f.Fuzz(func(t *testing.T, choice, size uint8, text string) {
		h := host{runtime: runtimeWith(t, `{"decision": "deny", "reason": "marked"} if contains(seen, "`+marker+`") else := `+allow), format: formats[int(choice)%len(formats)], options: `"release":"whole"`}
		whole := h.run(t, []string{text})
		var cut []string
		for piece := range slices.Chunk([]byte(text), int(size)+1) {
			cut = append(cut, string(piece))
		}
		h.options = incremental + `,"holdback":1`
		got := h.run(t, cut)
		require.NotContains(t, got.released, marker)
		if whole.reason == wire.StreamingUnsupported {
			require.NotEmpty(t, got.reason)
		}
		if got.reason == "" && whole.reason == "" {
			response := responseOf(t, assembleSSE(t, h.format, text))
			wantReasoning, wantAnswer := read(synthesize(t, h.format, "sse", response, response).Get("sse").Str())
			reasoning, answer := read(got.released)
			require.Equal(t, []int{len(wantReasoning), len(wantAnswer)}, []int{len(reasoning), len(answer)})
		}
	})
}
