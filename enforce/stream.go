package enforce

import (
	"cmp"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// streaming is what a flow knows of its model's stream.
type streaming struct {
	Began    bool `json:"began,omitempty"`
	Ended    bool `json:"ended,omitempty"`
	AsEvents bool `json:"as_events,omitempty"`
	// Assembled is set once the snapshot has the whole response.
	Assembled bool `json:"assembled,omitempty"`
	// Ambiguous is set until a stream has been made in place of an original that clients read differently.
	Ambiguous bool `json:"ambiguous,omitempty"`

	Release *stream.Release `json:"release,omitempty"`
	// Unfinished is set during a step, and Stopped once a policy has objected to one.
	Unfinished bool `json:"unfinished,omitempty"`
	Stopped    bool `json:"stopped,omitempty"`

	// Text takes the place of Release for plain text. Last is the text of the value that ended it.
	Text *stream.Text `json:"text,omitempty"`
	Last string       `json:"last,omitempty"`
	// Interim is set if that value is an output which more will follow.
	Interim bool `json:"interim,omitempty"`
}

func (s *streaming) saw(body StreamBody) {
	s.Began, s.AsEvents = true, s.AsEvents || body.Events.IsSet()
}

// hasReleased reports whether any of the stream left before its final verdict.
func (s *streaming) hasReleased() bool {
	return s.Release != nil && s.Release.Events > 0 || s.Text != nil && s.Text.Sent.Bytes > 0
}

func (m *machine) takesStream() bool {
	return m.flow.Stream != nil && !m.streamsText() && (m.point() == wire.PostModelCall || m.stream.Unfinished)
}

func (m *machine) response() value.Value { return m.snapshot.Get("model_response") }

// checkUnstreamed refuses a request for a stream in a flow that expects a whole
// response. The policy would see raw chunks, in which a secret can be split.
func (m *machine) checkUnstreamed(request value.Value) *wire.Error {
	if m.point() != wire.PreModelCall || m.flow.Stream != nil || !m.enforces() || !m.judgesLater() {
		return nil
	}
	others := m.snapshot.Get(otherArgumentsKey)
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

func (m *machine) streamLimits() stream.Limits {
	limits := m.runtime.Limits.WithDefaults()
	return stream.Limits{Bytes: cmp.Or(m.flow.Stream.MaxBytes, limits.MaxStreamBytes), Events: cmp.Or(m.flow.Stream.MaxEvents, limits.MaxStreamEvents)}
}

// reading is nil unless the value after the current point can be a stream.
func (m *machine) reading() *Reading {
	switch {
	case m.flow.Stream == nil || m.streamsText() || m.point() != wire.PreModelCall:
		return nil
	// Without enforcement the caller gets the whole stream, whatever its size.
	case !m.enforces():
		return &Reading{PassThrough: !m.judgesLater(), Observe: true}
	case m.isIncremental() && m.holdsStream():
		return incrementalReading(1)
	}
	limits := m.streamLimits()
	return &Reading{PassThrough: !m.holdsStream(), MaxBytes: limits.Bytes, MaxEvents: limits.Events}
}

func (m *machine) receiveStream(event *Event) Answer {
	if m.stream.Unfinished {
		m.endStep()
	}
	m.stream.saw(event.Stream)
	m.stream.Ended = true
	var response value.Value
	failure := event.Failure
	switch body := stream.Body(event.Stream); {
	case failure != nil:
	case m.isIncremental() && m.judgesStream():
		response, failure = m.release().End(body, m.streamLimits())
	default:
		var assembly stream.Assembly
		assembly, failure = stream.Assemble(m.flow.Stream.Format, body, m.streamLimits())
		response, m.stream.Ambiguous = assembly.Response, assembly.IsAmbiguous && failure == nil && m.enforces()
		// A caller that stopped reading has seen this much, and did not meet a broken stream.
		if failure != nil && event.Type == EventChunks {
			response, failure = stream.AssembleSoFar(m.flow.Stream.Format, body, m.streamLimits())
			m.snapshot = m.snapshot.With(unfinishedKey, value.Bool(true))
		}
	}
	if m.stream.Assembled = failure == nil; failure != nil && failure.Reason == wire.ResourceLimitExceeded && m.enforces() {
		// The host has stopped reading, so even a skipped point would release a cut stream.
		return m.refuse(failure)
	}
	return m.receive(response, event.Labels, asStreamFailure(failure))
}

func (m *machine) holdsStream() bool { return m.relay.amends || m.judgesLater() }

func (m *machine) judgesStream() bool { return !m.skips(m.point()) || m.holdsStream() }

func asStreamFailure(failure *wire.Error) *wire.Error {
	if failure != nil && failure.Reason == wire.RequestInvalid {
		return fault.WithReason(wire.StreamingUnsupported, failure)
	}
	return failure
}

// releaseAnew proceeds with a stream that is made from the response in the snapshot.
func (m *machine) releaseAnew(assembled value.Value) Answer {
	body, failure := stream.Synthesize(m.flow.Stream.Format, m.subject(), assembled, m.stream.AsEvents)
	if failure != nil {
		return m.fail(failure)
	}
	m.stream.Ambiguous = false
	answer := m.proceed()
	answer.Stream, answer.Assembled = new(StreamBody(body)), assembled
	return answer
}

// withLastEvent gives an answer that stops a stream the event for a host whose response has already begun.
func (s *State) withLastEvent(answer *Answer) {
	if !s.stream.Began || s.stream.AsEvents || answer.Action != Block && answer.Action != Suspend {
		return
	}
	code, message, sent := "blocked_by_policy", "Blocked by policy at "+string(answer.Point), 0
	if answer.Action == Suspend {
		code, message = "approval_pending", "Approval is pending at "+string(answer.Point)
	}
	// A policy can build its reason from the text that it withholds.
	if answer.Result != nil {
		if reason, _ := telemetry.Classify(answer.Result.Verdict.Reason); reason != nil {
			message += ": " + *reason
		}
	}
	if s.stream.Release != nil {
		sent = s.stream.Release.Events
	}
	answer.Stream = new(StreamBody(stream.Failure(s.flow.Stream.Format, code, message, sent)))
}
