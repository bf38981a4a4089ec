// Package stream turns a model's streamed events into the whole response that a
// policy judges, and a transformed response back into events. Whatever a stream
// would release is in its response; a stream for which that fails is refused.
package stream

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Operations are the stream operations of docs/host-operations.md.
var Operations = map[string]func(value.Value) (any, error){
	"stream_assemble":   assemble,
	"stream_synthesize": synthesize,
}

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
	synthesize   func(response, template value.Value) ([]value.Value, error)
	// envelope has the members that clients need, which a template may supply.
	envelope []string
	// typed events are named after their type in SSE. Others end with [DONE].
	typed bool
	// nameRequired is set if clients skip an event that has no name.
	nameRequired bool
}

var formats = map[string]format{
	"openai_chat": {
		newAssembler: newChat, synthesize: synthesizeChat, envelope: []string{"id", "created", "model"},
	},
	"openai_responses": {
		newAssembler: newResponses, synthesize: synthesizeResponses, typed: true,
		envelope: []string{"id", "created_at", "model", "object", "status"},
	},
	"anthropic_messages": {
		newAssembler: newMessages, synthesize: synthesizeMessages, typed: true, nameRequired: true,
		envelope: []string{"id", "model", "type", "role", "usage"},
	},
}

func readFormat(name value.Value) (format, error) {
	if !name.IsSet() {
		return formats["openai_chat"], nil
	}
	f, known := formats[name.Str()]
	if !known {
		return f, invalid("format must be openai_chat, openai_responses or anthropic_messages")
	}
	return f, nil
}

func invalid(problem string) error { return fault.New(wire.RequestInvalid, "%s", problem) }

// blocked is the answer for a stream that must not be released.
func blocked(err error) (any, error) {
	return map[string]wire.Result{"result": fault.Denial(fault.From(err, wire.StreamingUnsupported))}, nil
}

func assemble(arguments value.Value) (any, error) {
	given := membersOf(arguments)
	f, err := readFormat(given["format"])
	if err != nil {
		return nil, err
	}
	defaults := wire.Limits{}.WithDefaults()
	maxBytes, bytesErr := readLimit(given, "max_stream_bytes", defaults.MaxStreamBytes)
	maxEvents, eventsErr := readLimit(given, "max_stream_events", defaults.MaxStreamEvents)
	sse, sourceErr := readSource(given)
	if err := cmp.Or(bytesErr, eventsErr, sourceErr); err != nil {
		return nil, err
	}
	events := given["events"]
	if len(sse) > maxBytes || (events.IsSet() && events.Size() > maxBytes) {
		return blocked(fault.New(wire.ResourceLimitExceeded, "the stream is over max_stream_bytes (%d)", maxBytes))
	}
	r := reader{format: f, maxEvents: maxEvents}
	r.assembler = f.newAssembler(&r.extras)
	if events.IsSet() {
		err = r.readEvents(events)
	} else {
		err = r.readSSE(sse)
	}
	if err != nil {
		return blocked(err)
	}
	response, err := r.finish()
	if err != nil {
		return blocked(err)
	}
	return value.Object(members{"response": response}), nil
}

func readLimit(given members, name string, fallback int) (int, error) {
	limit, isInteger := given[name].AsInt()
	if given[name].IsSet() && (!isInteger || limit < 0) {
		return 0, invalid(name + " must be a positive integer")
	}
	return cmp.Or(int(limit), fallback), nil
}

// readSource checks that the stream is given in one form, and returns it if that
// form is SSE.
func readSource(given members) ([]byte, error) {
	events, text, encoded := given["events"], given["sse"], given["sse_base64"]
	forms := slices.DeleteFunc([]value.Value{events, text, encoded}, func(form value.Value) bool { return !form.IsSet() })
	switch {
	case len(forms) != 1:
	case events.Kind() == value.KindArray:
		return nil, nil
	case text.Kind() == value.KindString:
		return []byte(text.Str()), nil
	case encoded.Kind() == value.KindString:
		if decoded, err := base64.StdEncoding.DecodeString(encoded.Str()); err == nil {
			return decoded, nil
		}
	}
	return nil, invalid("give exactly one of events (a list), sse (text) and sse_base64 (base64 text)")
}

// reader feeds a stream's events to its assembler.
type reader struct {
	format           format
	assembler        assembler
	extras           extras
	count, maxEvents int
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

func synthesize(arguments value.Value) (any, error) {
	given := membersOf(arguments)
	f, err := readFormat(given["format"])
	if err != nil {
		return nil, err
	}
	form := given["as"].Str()
	if form != "events" && form != "sse" {
		return nil, invalid(`as must be "events" or "sse"`)
	}
	if kind := given["response"].Kind(); kind != value.KindObject {
		return blocked(fmt.Errorf("the transformed response is of type %s, not object", kind))
	}
	response, template := membersOf(given["response"]), given["template"]
	delete(response, extrasName)
	for _, name := range f.envelope {
		response[name] = cmp.Or(response[name], template.Get(name))
	}
	events, err := f.synthesize(value.Object(response), template)
	switch {
	case err != nil:
		return blocked(fmt.Errorf("the transformed response cannot be streamed: %w", err))
	case form == "sse":
		return value.Object(members{"sse": value.String(f.writeSSE(events))}), nil
	}
	return value.Object(members{"events": value.Array(events...)}), nil
}
