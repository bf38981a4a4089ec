package enforce

import (
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A framework streams its own objects, so its adapter sends only their text. Each step is
// judged in a frame that the adapter gives. The finished value comes as any other does,
// with its text, so that the machine can say what is left to release.

func (m *machine) streamsText() bool {
	return m.flow.Stream != nil && m.flow.Stream.Format == wire.PlainText
}

func (m *machine) takesText() bool {
	return m.streamsText() && len(m.laterPoints()) == 0 && (m.point() == wire.PostModelCall || m.point() == wire.Output)
}

func (m *machine) text() *stream.Text {
	if m.stream.Text == nil {
		m.stream.Began, m.stream.AsEvents, m.stream.Text = true, true, stream.NewText(m.flow.Stream.Earlier)
	}
	return m.stream.Text
}

func (m *machine) receiveText(event *Event) Answer {
	text := m.text()
	if !m.isIncremental() || m.stream.Stopped {
		return m.readText()
	}
	step, failure := value.Value{}, event.Failure
	if failure == nil {
		step, failure = text.Add(event.Text, event.Frame, m.pace())
	}
	switch {
	case failure != nil:
		return m.refuse(asStreamFailure(failure))
	case !step.Exists():
		return m.readText()
	}
	m.stream.Unfinished, m.snapshot = true, m.snapshot.With(unfinishedKey, value.Bool(true))
	return m.receive(step, event.Labels, nil)
}

// readText asks for no more text if none can leave before the final verdict.
func (m *machine) readText() Answer {
	answer := m.answer(Release)
	if m.awaits, answer.Reading = EventValue, new(Reading); m.isIncremental() && !m.stream.Stopped {
		answer.Reading = &Reading{Incremental: true, StepBytes: m.stream.Text.Missing}
	}
	return answer
}

// endText notes the text of the value that ends the stream.
func (m *machine) endText(event *Event) {
	m.text()
	m.stream.Ended, m.stream.Last = true, event.Text
	if event.Unfinished && m.point() == wire.Output {
		m.stream.Interim, m.snapshot = true, m.snapshot.With(unfinishedKey, value.Bool(true))
	}
}

// withhold ends the flow of an interim output that a policy objects to. The run goes on without it.
func (m *machine) withhold() Answer {
	if m.at.Labels = nil; isRuntimeError(m.result) && m.result.Verdict.ReasonText() != wire.PathMissing {
		return m.answer(Block)
	}
	return m.answer(Release)
}
