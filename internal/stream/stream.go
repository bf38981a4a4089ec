// Package stream turns a model's streamed events into the whole response that a
// policy judges, and a transformed response back into events. Whatever a stream
// would release is in its response; a stream for which that fails is refused.
package stream

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// maxEventDepth bounds the rescanning of nested members.
const maxEventDepth = 128

// assembler gathers one stream. Its errors name places, never content.
type assembler interface {
	add(event value.Value) error
	finish() (response value.Value, err error)
}

// format is one provider's protocol.
type format struct {
	newAssembler func(*extras) assembler
	synthesize   func(response value.Value) ([]value.Value, error)
	// envelope has the members that clients need, which a template may supply.
	envelope []string
	// typed events are named after their type in SSE. Others end with [DONE].
	typed bool
	// nameRequired is set if clients skip an event that has no name.
	nameRequired bool
}

var formats = map[wire.StreamFormat]format{
	wire.OpenAIChat: {
		newAssembler: newChat, synthesize: synthesizeChat, envelope: []string{"id", "created", "model"},
	},
	wire.OpenAIResponses: {
		newAssembler: newResponses, synthesize: synthesizeResponses, typed: true,
		envelope: []string{"id", "created_at", "model", "object", "status"},
	},
	wire.AnthropicMessages: {
		newAssembler: newMessages, synthesize: synthesizeMessages, typed: true, nameRequired: true,
		envelope: []string{"id", "model", "type", "role", "usage"},
	},
}

// Body is a whole stream: a client library's events if Events is set, and else
// the bytes of server-sent events.
type Body struct {
	SSE    []byte
	Events value.Value
}

// CheckFormat refuses a format that is neither empty nor known.
func CheckFormat(name wire.StreamFormat) *wire.Error {
	if _, known := formats[name]; !known && name != "" {
		return fault.New(wire.RequestInvalid, "format must be openai_chat, openai_responses or anthropic_messages")
	}
	return nil
}

// Assemble returns the response that a stream adds up to, within the two stream
// limits. The format must pass CheckFormat.
func Assemble(name wire.StreamFormat, body Body, maxBytes, maxEvents int) (value.Value, *wire.Error) {
	if len(body.SSE) > maxBytes || (body.Events.IsSet() && body.Events.Size() > maxBytes) {
		return value.Value{}, fault.New(wire.ResourceLimitExceeded, "the stream is over max_stream_bytes (%d)", maxBytes)
	}
	r := reader{format: formats[cmp.Or(name, wire.OpenAIChat)], maxEvents: maxEvents}
	r.assembler = r.format.newAssembler(&r.extras)
	response, err := r.read(body)
	if err != nil {
		return value.Value{}, fault.From(err, wire.StreamingUnsupported)
	}
	return response, nil
}

// reader feeds a stream's events to its assembler.
type reader struct {
	format           format
	assembler        assembler
	extras           extras
	count, maxEvents int
}

func (r *reader) read(body Body) (_ value.Value, err error) {
	if body.Events.IsSet() {
		err = r.readEvents(body.Events)
	} else {
		err = r.readSSE(body.SSE)
	}
	if err != nil {
		return value.Value{}, err
	}
	return r.finish()
}

func (r *reader) readEvents(events value.Value) error {
	for _, event := range events.Elements() {
		if err := r.add(event); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) add(event value.Value) error {
	r.count++
	switch {
	case r.count > r.maxEvents:
		return fault.New(wire.ResourceLimitExceeded, "the stream is over max_stream_events (%d)", r.maxEvents)
	case event.Kind() != value.KindObject:
		return fmt.Errorf("event %d is of type %s, not object", r.count, event.Kind())
	case event.Depth() > maxEventDepth:
		return fault.New(wire.ResourceLimitExceeded, "event %d is nested more than %d deep", r.count, maxEventDepth)
	}
	if err := r.assembler.add(event); err != nil {
		return fmt.Errorf("event %d: %w", r.count, err)
	}
	return nil
}

func (r *reader) finish() (value.Value, error) {
	if r.count == 0 {
		return value.Value{}, errors.New("the stream has no events")
	}
	response, err := r.assembler.finish()
	if err != nil {
		return value.Value{}, err
	}
	return r.extras.addTo(response)
}

// Synthesize returns a stream that spells out a transformed response, which has been
// through WithoutStaleCopies. The template is the response as it was assembled. The format must pass CheckFormat.
func Synthesize(name wire.StreamFormat, transformed, template value.Value, asEvents bool) (Body, *wire.Error) {
	if kind := transformed.Kind(); kind != value.KindObject {
		return Body{}, fault.New(wire.StreamingUnsupported, "the transformed response is of type %s, not object", kind)
	}
	f, response := formats[cmp.Or(name, wire.OpenAIChat)], membersOf(transformed)
	delete(response, extrasName)
	for _, name := range f.envelope {
		response[name] = cmp.Or(response[name], template.Get(name))
	}
	events, err := f.synthesize(value.Object(response))
	switch {
	case err != nil:
		return Body{}, fault.New(wire.StreamingUnsupported, "the transformed response cannot be streamed: %v", err)
	case asEvents:
		return Body{Events: value.Array(events...)}, nil
	}
	return Body{SSE: []byte(f.writeSSE(events))}, nil
}
