package stream_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire/value"
)

// marker is one character, so no stream can split it. JSON has no reason to escape it.
const marker = "§"

// FuzzAssemble checks that a stream is refused or shown whole to the policy, and
// that what a transform removes is not released.
func FuzzAssemble(f *testing.F) {
	for i, format := range formats {
		text := sse(format, sample(f, format))
		f.Add(uint8(i), strings.ReplaceAll(text, "sk-se", marker))
		f.Add(uint8(i), ": "+marker+"\r\n"+text)
		f.Add(uint8(i), strings.ReplaceAll(sse(format, longStream(format, 2)), "word", marker))
	}
	f.Fuzz(func(t *testing.T, choice uint8, text string) {
		format := formats[int(choice)%len(formats)]
		answer := assembleSSE(t, format, text)
		response := answer.Get("response")
		if !response.Exists() {
			require.Equal(t, "deny", answer.Get("result").Get("verdict").Get("decision").Str())
			require.NotContains(t, answer.JSON(), marker)
			return
		}
		require.Equal(t, response, value.MustParse(response.JSON()), "the response is canonical JSON")
		if hasMarkedContent(text) {
			require.Contains(t, response.JSON(), marker)
		}
		// Redacting names can make two of them equal.
		if redacted, err := value.Parse([]byte(strings.ReplaceAll(response.JSON(), marker, "*"))); err == nil {
			template := response
			for _, name := range []string{"id", "created", "created_at", "model", "object", "status", "type", "role", "usage"} {
				template = template.With(name, redacted.Get(name))
			}
			require.NotContains(t, synthesize(t, format, "sse", redacted, template).JSON(), marker)
		}
	})
}

// hasMarkedContent reports whether a line of SSE text has the marker outside a
// member's name: a name whose value is empty is left out of a response.
func hasMarkedContent(text string) bool {
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		data, isData := strings.CutPrefix(strings.TrimPrefix(line, "\uFEFF"), "data:")
		if event, _ := value.Parse([]byte(data)); isMarked(event) || (!isData && strings.Contains(line, marker)) {
			return true
		}
	}
	return false
}

func isMarked(v value.Value) bool {
	found := strings.Contains(v.Str(), marker)
	for _, member := range v.Members() {
		found = found || isMarked(member)
	}
	for _, element := range v.Elements() {
		found = found || isMarked(element)
	}
	return found
}
