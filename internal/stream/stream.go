// Package stream turns a model's streamed events into the response that a policy
// judges, and a permitted response back into events, all at once or as it grows.
// Whatever a stream would release is in its response; a stream for which that fails is refused.
package stream

import (
	"cmp"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// format is one provider's protocol.
type format struct {
	// spell lists the events of a response.
	spell func(response value.Value, form layout) ([]piece, error)
	// failure is the event for which the provider's clients raise an error.
	failure func(kind string, code, message value.Value) value.Value
	// envelope has the members that clients need, which a template may supply.
	envelope []string
	// typed events are named after their type in SSE. Others end with [DONE].
	typed bool
	// nameRequired is set if clients skip an event that has no name.
	nameRequired bool
	numbered     bool
}

// layout is zero for a stream that leaves all at once.
type layout struct {
	// apart keeps each text in events of its own.
	apart bool
	// opened has the output items whose events may have begun.
	opened value.Value
	// inputs has the arguments of tool calls as the model spelt them, by the calls' ids.
	inputs map[value.Value]string
}

var formats = map[wire.StreamFormat]format{
	wire.OpenAIChat: {spell: spellChat, failure: chatFailure, envelope: []string{"id", "created", "model"}},
	wire.OpenAIResponses: {
		spell: spellResponse, failure: responseFailure, typed: true, numbered: true,
		envelope: []string{"id", "created_at", "model", "object", "status"},
	},
	wire.AnthropicMessages: {
		spell: spellMessage, failure: messageFailure, typed: true, nameRequired: true,
		envelope: []string{"id", "model", "type", "role", "usage"},
	},
}

func formatOf(name wire.StreamFormat) format { return formats[cmp.Or(name, wire.OpenAIChat)] }

// Body is a stream or a stretch of one: a client library's events if Events is set, and
// else the bytes of server-sent events.
type Body struct {
	SSE    []byte
	Events value.Value
}

// CheckFormat refuses a format that is neither empty nor known. Every other function needs one that passes.
func CheckFormat(name wire.StreamFormat) *wire.Error {
	if _, known := formats[name]; !known && name != "" {
		return fault.New(wire.RequestInvalid, "format must be openai_chat, openai_responses or anthropic_messages")
	}
	return nil
}

// Limits are max_stream_bytes and max_stream_events.
type Limits struct{ Bytes, Events int }

// Assembly is what a stream adds up to.
type Assembly struct {
	Response value.Value
	// IsAmbiguous is set if a client could read the original as another response, so only a synthesized stream may leave.
	IsAmbiguous bool
}

// Assemble reads a whole stream.
func Assemble(name wire.StreamFormat, body Body, limits Limits) (Assembly, *wire.Error) {
	r := newReader(name)
	r.extras = new(extras)
	response, failure := r.end(body, limits)
	return Assembly{response, r.Chat != nil && r.Chat.SharesIndex}, failure
}

// AssembleSoFar returns the response of a stream's start, as a step has it.
func AssembleSoFar(name wire.StreamFormat, body Body, limits Limits) (value.Value, *wire.Error) {
	r := newReader(name)
	if failure := r.read(body, limits, false); failure != nil {
		return value.Value{}, failure
	}
	response, _, failure := r.soFar()
	return response, failure
}

// Synthesize returns a stream that spells out a transformed response, which has been
// through WithoutStaleCopies. The template is the response as it was assembled.
func Synthesize(name wire.StreamFormat, transformed, template value.Value, asEvents bool) (Body, *wire.Error) {
	f := formatOf(name)
	pieces, failure := f.pieces(transformed, template, layout{})
	if failure != nil {
		return Body{}, failure
	}
	var events []value.Value
	for _, p := range pieces {
		events = p.appendFrom(events, 0)
	}
	return f.write(events, 0, asEvents, true), nil
}

// Failure returns the server-sent event that ends a stream which was stopped, after so many others.
func Failure(name wire.StreamFormat, code, message string, after int) Body {
	f := formatOf(name)
	return f.write([]value.Value{f.failure("permission_error", value.String(code), value.String(message))}, after, false, false)
}

// Outage is as Failure, for a cause that is no policy's.
func Outage(name wire.StreamFormat, code, message string) Body {
	f := formatOf(name)
	return f.write([]value.Value{f.failure("api_error", value.String(code), value.String(message))}, 0, false, false)
}

func (f format) pieces(permitted, template value.Value, form layout) ([]piece, *wire.Error) {
	if kind := permitted.Kind(); kind != value.KindObject {
		return nil, fault.New(wire.StreamingUnsupported, "the transformed response is of type %s, not object", kind)
	}
	response := membersOf(permitted)
	delete(response, extrasName)
	for _, name := range f.envelope {
		response[name] = cmp.Or(response[name], template.Get(name))
	}
	pieces, err := f.spell(value.Object(response), form)
	if err != nil {
		return nil, fault.New(wire.StreamingUnsupported, "the transformed response cannot be streamed: %v", err)
	}
	return pieces, nil
}

// write frames events that come after so many others.
func (f format) write(events []value.Value, after int, asEvents, isEnd bool) Body {
	for i := 0; f.numbered && i < len(events); i++ {
		events[i] = events[i].With("sequence_number", number(after+i))
	}
	if asEvents {
		return Body{Events: value.Array(events...)}
	}
	return Body{SSE: f.writeSSE(events, isEnd)}
}
