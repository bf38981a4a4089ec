package enforce

import (
	"cmp"

	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// An incremental stream comes as chunks. When its text has grown enough, the response so
// far goes through the flow's remaining points as a step, and the flow then returns to
// post_model_call. The end of the stream is judged as a whole one is.

// unfinishedKey is true in the snapshot of a step.
const unfinishedKey = "stream_unfinished"

const (
	defaultHoldback      = 64
	defaultAnnotatorStep = 200
)

func (m *machine) isIncremental() bool {
	return m.flow.Stream.Release == wire.ReleaseIncremental && m.enforces()
}

func (m *machine) pace() stream.Pace {
	options := m.flow.Stream
	pace := stream.Pace{Holdback: *cmp.Or(options.Holdback, new(defaultHoldback))}
	for _, point := range m.points[m.passed:] {
		if len(m.runtime.Points[point].Annotators) > 0 {
			pace.MinStep = cmp.Or(options.AnnotatorStep, defaultAnnotatorStep)
		}
	}
	return pace
}

// release returns the stream's releaser, which the first event of the stream makes.
func (m *machine) release() *stream.Release {
	if m.stream.Release == nil {
		m.stream.Release = stream.NewRelease(m.flow.Stream.Format)
	}
	return m.stream.Release
}

func (m *machine) receiveChunks(event *Event) Answer {
	m.stream.saw(event.Stream)
	failure := event.Failure
	if failure == nil {
		failure = m.release().Add(stream.Body(event.Stream), m.streamLimits())
	}
	switch {
	case failure != nil:
		return m.refuse(asStreamFailure(failure))
	case m.stream.Unfinished:
		return m.receive(m.response(), event.Labels, nil)
	case m.stream.Stopped:
		return m.readOn()
	}
	response, failure := m.release().Step(m.pace())
	switch {
	case failure != nil:
		return m.refuse(failure)
	case !response.Exists():
		return m.readOn()
	}
	m.stream.Unfinished, m.snapshot = true, m.snapshot.With(unfinishedKey, value.Bool(true))
	return m.receive(response, event.Labels, nil)
}

// readOn asks for more chunks. Between the points of a step it needs none.
func (m *machine) readOn() Answer {
	if m.streamsText() {
		return m.readText()
	}
	answer, stepBytes := m.answer(Release), m.release().StepBytes
	if m.stream.Unfinished {
		stepBytes = 0
	} else if m.stream.Stopped {
		stepBytes = m.release().IdleBytes()
	}
	m.awaits, answer.Reading = EventValue, incrementalReading(stepBytes)
	return answer
}

func incrementalReading(stepBytes int) *Reading {
	return &Reading{Incremental: true, StepBytes: stepBytes, MaxStepBytes: stepBytes + stream.BatchBytes}
}

// passStep takes a permitted step to its next point, or lets its text go. It leaves no line in an audit.
func (m *machine) passStep() Answer {
	var (
		labels, isLast = m.at.Labels, !m.judgesLater()
		released       stream.Body
		text           string
		failure        *wire.Error
	)
	switch m.result, m.evaluated = nil, nil; {
	case !isLast:
		m.passed, m.at = m.passed+1, atPoint{}
	case m.streamsText():
		text, failure = m.text().Permit(m.subject())
	default:
		released, failure = m.release().Permit(m.subject())
	}
	if failure != nil {
		return m.fail(failure)
	} else if isLast {
		m.endStep()
	}
	answer := m.readOn()
	if answer.Labels, answer.Text = labels, text; len(released.SSE) > 0 || released.Events.Index(0).Exists() {
		answer.Stream = new(StreamBody(released))
	}
	return answer
}

// refuseStep leaves a policy's own objection to the final verdict, since a rule can be
// false of every part of an answer and true of the whole.
func (m *machine) refuseStep() Answer {
	point := m.point()
	// The policy's target may be yet to come, and no rule can wait for it.
	if m.result.Verdict.ReasonText() == wire.PathMissing {
		m.result, m.evaluated = nil, nil
		m.endStep()
		return m.readOn()
	}
	if isRuntimeError(m.result) {
		m.result = explained(m.result, wire.Diagnostic{
			Message: "the response was not finished; a rule that needs all of it can wait until snapshot." + unfinishedKey + " is absent",
		})
		return m.answer(Block)
	}
	m.endStep()
	m.stream.Stopped = true
	answer := m.readOn()
	answer.Point = point
	return answer
}

func (m *machine) endStep() {
	for ; m.point() != wire.PostModelCall && !m.streamsText(); m.passed-- {
		m.place(value.Value{})
	}
	m.place(value.Value{})
	m.stream.Unfinished, m.at, m.snapshot = false, atPoint{}, m.snapshot.With(unfinishedKey, value.Value{})
}

// endsUnread reports whether an answer ends an incremental stream before its usage has come.
func (m *machine) endsUnread(event *Event, answer *Answer) bool {
	s := &m.stream
	isUnread := s.Release != nil && !s.Assembled || s.Text != nil && !s.Ended && answer.Point == wire.PostModelCall
	return answer.Action == Block && isUnread && (event.Type != EventFailed || s.hasReleased())
}
