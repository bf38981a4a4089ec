package enforce_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const screening = `findings contains data.agent_control_specification.lib.redact.verdict({"patterns": [data.agent_control_specification.lib.redact.email]})
findings contains {"decision": "deny", "reason": "forbidden"} if contains(json.marshal(target), "forbidden")
findings contains {"decision": "deny", "reason": "no_source"} if {
	input.snapshot.must_cite
	not contains(target.text, "[1]")
}`

var padding = strings.Repeat("añ 😀 word ", 30)

func framed(text string) value.Value { return value.Object(nil).With("text", value.String(text)) }

func textFlow(t *testing.T, guard enforce.Guard, options enforce.StreamOptions, snapshot string) *adapter {
	options.Format = wire.PlainText
	return adapt(t, guard, enforce.Flow{Kind: enforce.Kind(wire.Output), Stream: &options}, enforce.Setting{Snapshot: value.MustParse(snapshot)})
}

// stream returns what left of a text before its end, and the last answer.
func (a *adapter) stream(text string, size int) (early string, last enforce.Answer) {
	for stretch := range slices.Chunk([]rune(text), size) {
		if last = a.send(enforce.Event{Type: enforce.EventText, Text: string(stretch), Frame: framed("$text")}); last.Action != enforce.Release {
			break
		}
		early += last.Text
	}
	return early, last
}

func (a *adapter) end(text string, unfinished bool) enforce.Answer {
	answer := a.send(enforce.Event{Type: enforce.EventValue, Value: framed(text), Text: text, Unfinished: unfinished})
	if answer.Action == enforce.Edit {
		return a.send(enforce.Event{Type: enforce.EventEdited, Value: answer.Value, Text: answer.Value.Get("text").Str()})
	}
	return answer
}

var incremental = enforce.StreamOptions{Release: wire.ReleaseIncremental}

func TestAnyChunkingOfTextReleasesWhatWholeModeDoes(t *testing.T) {
	guard, text := chatIn(t, "memory", screening, wire.Output), padding+"sam@example.com "+padding
	whole := textFlow(t, guard, enforce.StreamOptions{}, `{}`)
	early, _ := whole.stream(text, 5)
	require.Empty(t, early)
	want := whole.end(text, false).Text
	require.Equal(t, strings.Replace(text, "sam@example.com", "[REDACTED]", 1), want)

	for _, size := range []int{1, 3, 7, 64, 310} {
		flow := textFlow(t, guard, incremental, `{}`)
		early, _ := flow.stream(text, size)
		assert.Contains(t, early, "[REDACTED]", size)
		assert.Equal(t, want, early+flow.end(text, false).Text, size)
	}
}

func TestDeniedTextReleasesNothingOfTheMatch(t *testing.T) {
	guard, text := chatIn(t, "memory", screening, wire.Output), padding+"forbidden "+padding
	// The second size puts a step inside the match.
	for _, size := range []int{1, len([]rune(padding + "forb"))} {
		flow := textFlow(t, guard, incremental, `{}`)
		early, last := flow.stream(text, size)
		assert.NotEmpty(t, early)
		assert.True(t, strings.HasPrefix(padding, early))
		assert.False(t, last.Reading.Incremental, "the host need send no more")
		answer := flow.end(text, false)
		assert.Equal(t, enforce.Block, answer.Action)
		assert.Empty(t, answer.Text)
	}
}

func TestTheFinalValueMustBeginWithWhatLeft(t *testing.T) {
	flow := textFlow(t, chatIn(t, "memory", screening, wire.Output), incremental, `{}`)
	flow.stream(padding, 10)
	assert.Equal(t, enforce.Block, flow.end("Other "+padding, false).Action)
}

func TestTextIsJudgedAfterWhatTheRunSaidEarlier(t *testing.T) {
	options := incremental
	options.Earlier = "See [1]. "
	flow := textFlow(t, chatIn(t, "memory", screening, wire.Output), options, `{"must_cite":true}`)
	early, _ := flow.stream(padding, 10)
	assert.NotEmpty(t, early)
	assert.Equal(t, padding, early+flow.end(options.Earlier+padding, false).Text)
}

func TestInterimTextThatIsDeniedIsWithheldAndEndsNothing(t *testing.T) {
	guard := chatIn(t, "memory", screening, wire.Output)
	for snapshot, want := range map[string]enforce.Answer{`{"must_cite":true}`: {Action: enforce.Release}, `{}`: {Action: enforce.Proceed, Text: "One moment."}} {
		answer := textFlow(t, guard, enforce.StreamOptions{}, snapshot).end("One moment.", true)
		assert.Equal(t, want, enforce.Answer{Action: answer.Action, Text: answer.Text})
	}
	failing := guarding(t, verdicts{wire.Output: transform(".absent.place", "1")})
	assert.Equal(t, enforce.Block, textFlow(t, failing, enforce.StreamOptions{}, `{}`).end("One moment.", true).Action)
}

func TestTextNeedsAFrameWithItsMarker(t *testing.T) {
	flow := textFlow(t, chatIn(t, "memory", screening, wire.Output), incremental, `{}`)
	answer := flow.send(enforce.Event{Type: enforce.EventText, Text: padding, Frame: framed("")})
	assert.Equal(t, enforce.Block, answer.Action)
	assert.Empty(t, answer.Text)
}
