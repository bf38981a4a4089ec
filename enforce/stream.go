package enforce

import (
	"cmp"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func (m *machine) takesStream() bool { return m.flow.Stream != nil && m.point() == wire.PostModelCall }

// checkUnstreamed refuses a request for a stream in a flow that expects a whole
// response. The policy would see raw chunks, in which a secret can be split.
func (m *machine) checkUnstreamed(request value.Value) *wire.Error {
	if m.point() != wire.PreModelCall || m.flow.Stream != nil || !m.enforces() || !m.judgesLater() {
		return nil
	}
	others := m.snapshot.Get(OtherArgumentsKey)
	asks := asksForStream(request) || asksForStream(request.Get("extra_body")) || asksForStream(others)
	for _, options := range others.Members() {
		asks = asks || asksForStream(options)
	}
	if asks {
		return fault.New(wire.StreamingUnsupported,
			"the request has stream: true, and this call expects a whole response; use the call for streams, or a guarded client")
	}
	return nil
}

// asksForStream also knows the numbers and texts that lenient clients and servers take for true.
func asksForStream(arguments value.Value) bool {
	flag := arguments.Get("stream")
	number, _ := flag.AsFloat()
	return flag.IsTrue() || number != 0 || flag.Str() != "" && !strings.EqualFold(flag.Str(), "false")
}

func (m *machine) streamLimits() (maxBytes, maxEvents int) {
	limits := m.runtime.Limits.WithDefaults()
	return cmp.Or(m.flow.Stream.MaxBytes, limits.MaxStreamBytes), cmp.Or(m.flow.Stream.MaxEvents, limits.MaxStreamEvents)
}

// reading is nil unless the value after the current point can be a stream.
func (m *machine) reading() *Reading {
	if m.flow.Stream == nil || m.point() != wire.PreModelCall {
		return nil
	}
	reading := &Reading{PassThrough: !m.judgesLater()}
	// Without enforcement the caller gets the whole stream, whatever its size.
	if m.enforces() {
		reading.MaxBytes, reading.MaxEvents = m.streamLimits()
	}
	return reading
}

func (m *machine) receiveStream(event *Event) Answer {
	var response value.Value
	failure := event.Failure
	if failure == nil {
		maxBytes, maxEvents := m.streamLimits()
		response, failure = stream.Assemble(m.flow.Stream.Format, stream.Body(event.Stream), maxBytes, maxEvents)
	}
	switch {
	case failure == nil:
		m.at.Streamed, m.at.AsEvents = true, event.Stream.Events.IsSet()
	case failure.Reason == wire.RequestInvalid:
		failure = &wire.Error{Reason: wire.StreamingUnsupported, Diagnostics: failure.Diagnostics}
	case failure.Reason == wire.ResourceLimitExceeded && m.enforces():
		// The host has stopped reading, so even a skipped point would release a cut stream.
		return m.refuse(failure)
	}
	return m.receive(response, event.Labels, failure)
}

// releaseAnew proceeds with a stream that is made from the response in the snapshot.
func (m *machine) releaseAnew(assembled value.Value) Answer {
	body, failure := stream.Synthesize(m.flow.Stream.Format, m.subject(), assembled, m.at.AsEvents)
	if failure != nil {
		return m.fail(failure)
	}
	answer := m.proceed()
	answer.Stream, answer.Assembled = new(StreamBody(body)), assembled
	return answer
}
