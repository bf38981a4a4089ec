package stream_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	chat      = "openai_chat"
	responses = "openai_responses"
	messages  = "anthropic_messages"
)

var formats = []string{chat, responses, messages}

type object = map[string]value.Value

func call(t testing.TB, operation, format string, arguments object) value.Value {
	t.Helper()
	arguments["format"] = value.String(format)
	answer := try(t, operation, value.Object(arguments).JSON())
	require.False(t, answer.Get("error").Exists(), answer.JSON())
	return answer
}

func try(t testing.TB, operation, arguments string) value.Value {
	return value.MustParse(string((*service.Runtime)(nil).Call(t.Context(), nil, operation, []byte(arguments))))
}

func list(events []string) value.Value { return value.MustParse("[" + strings.Join(events, ",") + "]") }

func assemble(t testing.TB, format string, events ...string) value.Value {
	t.Helper()
	return call(t, "stream_assemble", format, object{"events": list(events)})
}

func assembleSSE(t testing.TB, format, text string) value.Value {
	t.Helper()
	return call(t, "stream_assemble", format, object{"sse_base64": value.String(base64.StdEncoding.EncodeToString([]byte(text)))})
}

func synthesize(t testing.TB, format, as string, response, template value.Value) value.Value {
	t.Helper()
	return call(t, "stream_synthesize", format, object{"response": response, "template": template, "as": value.String(as)})
}

func responseOf(t testing.TB, answer value.Value) value.Value {
	t.Helper()
	require.False(t, answer.Get("result").Exists(), answer.Get("result").Get("diagnostics").JSON())
	return answer.Get("response")
}

func assertBlocked(t *testing.T, answer value.Value, reason, diagnostic string) {
	t.Helper()
	result := answer.Get("result")
	assert.Equal(t, value.Object(object{"result": result}).JSON(), answer.JSON())
	assert.Equal(t, "deny", result.Get("verdict").Get("decision").Str())
	assert.Equal(t, reason, result.Get("verdict").Get("reason").Str())
	assert.Contains(t, result.Get("diagnostics").Index(0).Get("message").Str(), diagnostic)
	assert.NotContains(t, answer.JSON(), "MARKER")
}

// sample returns an ordinary stream, with "sk-secret" split between two events.
func sample(t testing.TB, format string) []string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + format + ".jsonl")
	require.NoError(t, err)
	return slices.Collect(strings.Lines(string(text)))
}

func sse(format string, events []string) string {
	var text strings.Builder
	for _, event := range events {
		if format != chat {
			fmt.Fprintf(&text, "event: %s\n", value.MustParse(event).Get("type").Str())
		}
		fmt.Fprintf(&text, "data: %s\n\n", strings.TrimSpace(event))
	}
	if format == chat {
		text.WriteString("data: [DONE]\n\n")
	}
	return text.String()
}

func TestEveryFramingGivesTheSameResponse(t *testing.T) {
	for _, format := range formats {
		want, text := responseOf(t, assemble(t, format, sample(t, format)...)), sse(format, sample(t, format))
		assert.Equal(t, want, responseOf(t, call(t, "stream_assemble", format, object{"sse": value.String(text)})))
		for name, framed := range map[string]string{
			"plain":                text,
			"CRLF":                 strings.ReplaceAll(text, "\n", "\r\n"),
			"CR":                   strings.ReplaceAll(text, "\n", "\r"),
			"byte-order mark":      "\uFEFF" + text,
			"no space":             strings.ReplaceAll(text, "data: ", "data:"),
			"no last blank line":   strings.TrimSpace(text),
			"data on two lines":    strings.ReplaceAll(text, "data: {", "data: {\ndata: "),
			"blank and empty ones": strings.ReplaceAll(text, "\n\n", "\n\n\ndata:\n\n"),
		} {
			assert.Equal(t, want, responseOf(t, assembleSSE(t, format, framed)), "%s, %s", format, name)
		}
	}
}

func TestSSELinesBesideTheDataReachThePolicy(t *testing.T) {
	got := responseOf(t, assembleSSE(t, chat, ": ping\n\n: ping\nevent: a\n\nid: 4\nevent: b\nevent: c\ndata: {}\n\nevent: d\ndata: [DONE]\n\nbye"))
	assert.JSONEq(t, `{"sse":[": ping","event: a","id: 4","event: b","event: c","event: d","bye"]}`, got.Get("stream_extras").JSON())
}

func TestBadFramingBlocks(t *testing.T) {
	for _, tc := range []struct{ format, text, want string }{
		{chat, "", "no events"},
		{chat, "data: [DONE]\n\n", "no events"},
		{chat, "data: {}\n\n", "without [DONE]"},
		{chat, "data: {}\n\ndata: [DONE]\n\ndata: {}\n\n", "follows [DONE]"},
		{chat, "data: MARKER\n\n", "event 1: malformed JSON"},
		{chat, `data: {"MARKER":1,"MARKER":2}`, "duplicate key"},
		{chat, `data: ["MARKER"]`, "not object"},
		{chat, ": \xff\ndata: {}\n\ndata: [DONE]\n\n", "UTF-8"},
		{messages, `data: {"type":"ping"}`, "name is not its type"},
		{responses, "event: MARKER\n" + `data: {"type":"keepalive"}`, "name is not its type"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			assertBlocked(t, assembleSSE(t, tc.format, tc.text), wire.StreamingUnsupported, tc.want)
		})
	}
}

func TestLimits(t *testing.T) {
	events := sample(t, chat)
	text := sse(chat, events)
	for _, tc := range []struct {
		form  string
		given value.Value
		limit string
		size  int
	}{
		{"sse", value.String(text), "max_stream_bytes", len(text)},
		{"sse", value.String(text), "max_stream_events", len(events)},
		{"events", list(events), "max_stream_bytes", list(events).Size()},
		{"events", list(events), "max_stream_events", len(events)},
	} {
		responseOf(t, call(t, "stream_assemble", chat, object{tc.form: tc.given, tc.limit: value.Int(int64(tc.size))}))
		assertBlocked(t, call(t, "stream_assemble", chat, object{tc.form: tc.given, tc.limit: value.Int(int64(tc.size - 1))}), wire.ResourceLimitExceeded, tc.limit)
	}
	assertBlocked(t, assemble(t, chat, strings.Repeat(`{"a":`, 129)+"1"+strings.Repeat("}", 129)), wire.ResourceLimitExceeded, "nested")
}

func TestBadArgumentsAreErrors(t *testing.T) {
	for _, tc := range []struct{ operation, arguments, want string }{
		{"stream_assemble", `{"format":"gemini","events":[]}`, "format must be"},
		{"stream_assemble", `{}`, "exactly one"},
		{"stream_assemble", `{"events":[],"sse":""}`, "exactly one"},
		{"stream_assemble", `{"sse_base64":"%"}`, "exactly one"},
		{"stream_assemble", `{"events":[],"max_stream_events":-1}`, "max_stream_events must be"},
		{"stream_synthesize", `{"response":{}}`, "as must be"},
	} {
		assert.Contains(t, try(t, tc.operation, tc.arguments).Get("error").Get("message").Str(), tc.want, tc.arguments)
	}
}

func TestASplitSecretIsRedacted(t *testing.T) {
	for _, format := range formats {
		t.Run(format, func(t *testing.T) {
			whole := responseOf(t, assemble(t, format, sample(t, format)...))
			require.Contains(t, whole.JSON(), "Key: sk-secret.")
			redacted := value.MustParse(strings.ReplaceAll(whole.JSON(), "sk-secret", "[key]"))

			text := synthesize(t, format, "sse", redacted, whole).Get("sse").Str()
			assert.NotContains(t, text, "sk-se")
			released := responseOf(t, assembleSSE(t, format, text))
			assert.Contains(t, released.JSON(), "Key: [key].")
			assert.Equal(t, whole.Get("usage"), released.Get("usage"))
			assert.Equal(t, released, responseOf(t, call(t, "stream_assemble", format, object{"events": synthesize(t, format, "events", redacted, whole).Get("events")})))
		})
	}
}

func TestAnUnchangedResponseSurvivesSynthesis(t *testing.T) {
	for _, format := range formats {
		whole := responseOf(t, assemble(t, format, sample(t, format)...))
		again := responseOf(t, assembleSSE(t, format, synthesize(t, format, "sse", whole, whole).Get("sse").Str()))
		assert.JSONEq(t, whole.With("stream_extras", value.Value{}).JSON(), again.JSON(), format)
	}
}

func TestAProvidersErrorIsJudgedAndReleased(t *testing.T) {
	for _, tc := range []struct {
		format  string
		after   int
		failure string
	}{
		{chat, 6, `{"error":{"code":429,"message":"slow down"}}`},
		{messages, 11, `{"type":"error","error":{"type":"rate_limit_error","message":"slow down"}}`},
		{responses, 16, `{"type":"error","code":"rate_limit_exceeded","message":"slow down"}`},
	} {
		for _, after := range []int{0, tc.after} {
			text := strings.TrimSuffix(sse(tc.format, append(sample(t, tc.format)[:after], tc.failure)), "data: [DONE]\n\n")
			whole := responseOf(t, assembleSSE(t, tc.format, text))
			assert.Equal(t, "slow down", whole.Get("error").Get("message").Str(), tc.format)
			assert.Equal(t, after > 0, strings.Contains(whole.JSON(), "Key: sk-secret."), tc.format)

			var last value.Value
			for _, event := range synthesize(t, tc.format, "events", whole, whole).Get("events").Elements() {
				last = event.With("sequence_number", value.Value{})
			}
			assert.JSONEq(t, tc.failure, last.JSON())
		}
	}
}

func TestAResponseOfAnotherShapeIsNotStreamed(t *testing.T) {
	for _, tc := range []struct{ format, response, want string }{
		{chat, `"MARKER"`, "of type string"},
		{chat, `null`, "of type null"},
		{chat, `{"choices":[]}`, "one choice"},
		{chat, `{"choices":[{"index":1,"message":{}}]}`, "one choice"},
		{chat, `{"choices":[{"message":{"content":["MARKER"]}}]}`, "string or null"},
		{chat, `{"choices":[{"message":{"tool_calls":[{"index":1}]}}]}`, "not its position"},
		{messages, `{"content":"MARKER"}`, "list of blocks"},
		{responses, `{"output":["MARKER"]}`, "list of items"},
		{responses, `{}`, "list of items"},
	} {
		assertBlocked(t, synthesize(t, tc.format, "events", value.MustParse(tc.response), value.Value{}), wire.StreamingUnsupported, tc.want)
	}
}

// longStream returns a stream whose text is "word " count times.
func longStream(format string, count int) []string {
	repeat := func(event string) []string { return slices.Repeat([]string{event}, count) }
	switch format {
	case messages:
		return slices.Concat([]string{messageStart, textStart}, repeat(textDelta("word ")), []string{messageStop})
	case responses:
		return append(repeat(outputDelta("word ")), completed(strings.Repeat("word ", count)))
	}
	return repeat(chunk(`{"content":"word "}`))
}

func TestAHundredThousandChunks(t *testing.T) {
	for _, format := range formats {
		whole := responseOf(t, assemble(t, format, longStream(format, 100_000)...))
		assert.Equal(t, 100_000, strings.Count(whole.JSON(), "word "), format)
	}
}

func BenchmarkAssemble(b *testing.B) {
	for _, format := range formats {
		for _, count := range []int{10_000, 100_000} {
			text := value.String(sse(format, longStream(format, count)))
			b.Run(fmt.Sprint(format, "/", count), func(b *testing.B) {
				for b.Loop() {
					responseOf(b, call(b, "stream_assemble", format, object{"sse": text}))
				}
			})
		}
	}
}
