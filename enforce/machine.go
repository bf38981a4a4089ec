package enforce

import (
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Step takes one event, and says what the host does next. It evaluates nothing and
// waits for nothing. An event that the state does not await blocks, in either mode.
func (s State) Step(runtime wire.Description, event Event) (State, Answer) {
	m := machine{State: s, runtime: runtime, points: s.flow.Kind.points()}
	m.awaits, m.hostFailed = "", event.Failure != nil || s.incomplete != nil
	// A result that the host got by itself knew nothing of the session.
	if s.awaits == EventValue && event.Type == EventResult && len(m.points) == 1 {
		m.flow.Session = nil
	}
	var answer Answer
	if m.flow.Session != nil {
		answer = m.takeInSession(s.awaits, &event)
	} else {
		answer = m.take(s.awaits, &event)
	}
	if event.Type != EventStored {
		answer.trace = m.trace
	}
	m.withLastEvent(&answer)
	return m.State, answer
}

// machine is one step. Each of its answers sets awaits, or else the flow is over.
type machine struct {
	State
	runtime wire.Description
	points  []wire.Point
	// result is the current point's, if this step learnt it.
	result *wire.Result
	// released is the id of a record that this step used up, and spent that of an approval without one.
	released, spent string
	trace
}

func (m *machine) take(awaited EventType, event *Event) Answer {
	if awaited == EventResume && event.Type == EventResume {
		return m.resume(event)
	}
	if m.passed < 0 || m.passed >= len(m.points) {
		return blockAt(wire.Input, invalid("the flow is over, or must start with a record"))
	}
	switch {
	case awaited == EventValue && event.Type == EventValue && m.stream.Assembled:
		// The caller gets the stream, so a turn's output is its response.
		return m.receive(m.response(), event.Labels, event.Failure)
	case awaited == EventValue && event.Type == EventValue && m.stream.Release == nil:
		switch {
		case m.flow.Kind == KindLifecycle && m.passed > 0:
			m.snapshot, m.incomplete = hostSnapshot(event.Snapshot)
		case event.Snapshot.Exists():
			return m.fail(invalid("only the first event and a lifecycle's agent_shutdown take a snapshot"))
		case m.takesText():
			m.endText(event)
		}
		return m.receive(event.Value, event.Labels, event.Failure)
	case awaited == EventValue && event.Type == EventText && m.takesText():
		return m.receiveText(event)
	case awaited == EventValue && event.Type == EventFailed && event.Value.Exists() && m.point() == wire.PostToolCall:
		m.snapshot = m.snapshot.With(toolFailedKey, value.Bool(true))
		return m.receive(event.Value, event.Labels, event.Failure)
	case awaited == EventValue && event.Type == EventFailed && m.passed > 0:
		m.isFailure = true
		return m.fail(invalid("the action failed, so the flow is over"))
	case awaited == EventValue && event.Type == EventNote && m.passed == 0:
		return m.note(event)
	case awaited == EventValue && (event.Type == EventStream || event.Type == EventChunks && !m.enforces()) && m.takesStream():
		return m.receiveStream(event)
	case awaited == EventValue && event.Type == EventChunks && m.takesStream() && m.isIncremental():
		return m.receiveChunks(event)
	case event.Type == EventResult && (awaited == EventResult || awaited == EventValue && len(m.points) == 1 && !m.stream.Began):
		return m.obey(event)
	case awaited != event.Type || awaited != EventResolution && awaited != EventEdited:
		return m.fail(invalid("the flow does not await this event"))
	case event.Failure != nil:
		return m.fail(event.Failure)
	case awaited == EventResolution:
		return m.settle(event)
	}
	m.stream.Last = event.Text
	return m.confirmEdits(event.Value)
}

func (m *machine) point() wire.Point { return m.points[m.passed] }

func (m *machine) laterPoints() []wire.Point { return m.points[m.passed+1:] }

func (m *machine) enforces() bool { return m.flow.Mode != wire.EvaluateOnly }

func (m *machine) isUnbound(point wire.Point) bool {
	_, bound := m.runtime.Points[point]
	return m.runtime.Points != nil && !bound
}

func (m *machine) skips(point wire.Point) bool { return m.flow.SkipUnbound && m.isUnbound(point) }

func (m *machine) judgesLater() bool {
	return slices.ContainsFunc(m.laterPoints(), func(point wire.Point) bool { return !m.skips(point) })
}

// receive puts a value into the snapshot, and has it evaluated.
func (m *machine) receive(subject value.Value, labels []string, failure *wire.Error) Answer {
	switch {
	case failure != nil:
		m.incomplete = failure
	case subject.Exists():
		m.place(subject)
	case len(m.points) > 1:
		return m.fail(invalid("the event has no value"))
	}
	if failure := m.checkUnstreamed(subject); failure != nil {
		return m.refuse(failure)
	}
	skipped := m.skips(m.point())
	switch {
	// A later point that could not be judged blocks now, before the action.
	case m.incomplete != nil && (!skipped || m.enforces() && m.holdsStream() && m.flow.Kind != KindLifecycle):
		return m.refuse(m.incomplete)
	case skipped:
		m.result = &wire.Result{Verdict: wire.Verdict{Decision: wire.Allow}}
		answer := m.proceed()
		answer.Skipped = true
		return answer
	}
	if failure := m.carry(labels); failure != nil {
		return m.refuse(failure)
	}
	return m.evaluate(m.snapshot, m.flow.Mode)
}

func (m *machine) evaluate(snapshot value.Value, mode wire.Mode) Answer {
	m.awaits = EventResult
	return Answer{Action: Evaluate, Point: m.point(), Request: wire.Request{Point: m.point(), Snapshot: snapshot, Mode: mode}}
}

// obey carries out a verdict.
func (m *machine) obey(event *Event) Answer {
	switch {
	case event.Failure != nil:
		return m.refuse(event.Failure)
	case event.Result == nil:
		return m.fail(invalid("the event has no result"))
	case m.at.Approved != nil:
		m.evaluated, m.judged = event.Result, m.snapshot
		return m.obeyApproved(event.Result)
	case m.at.Resumed:
		return m.recoverLabels(event.Result)
	}
	m.result, m.at.Labels = m.withSessionHint(event.Result), event.Result.Verdict.ResultLabels
	m.evaluated, m.judged, m.unfinished = m.result, m.snapshot, m.stream.Began && m.snapshot.Get(unfinishedKey).IsTrue()
	decision := m.result.Verdict.Decision
	if !m.enforces() {
		return m.proceed()
	}
	if m.stream.Unfinished && !decision.Permits() {
		return m.refuseStep()
	}
	if m.stream.Interim && !decision.Permits() {
		return m.withhold()
	} else if m.stream.Interim {
		m.evaluated = nil
	}
	if !decision.Permits() && decision != wire.Escalate {
		return m.answer(Block)
	}
	if decision.Permits() && m.pausedAs() != "" {
		m.stillPending()
		decision = wire.Escalate
	}
	// This comes first, so that nobody is asked to approve an action that cannot run.
	if point, found := m.unboundLater(); found {
		return blockAt(point, fault.Unbound(point))
	}
	switch {
	case slices.Contains(m.flow.LeaveToHost, decision):
		// Only the host will know whether the action went ahead. A session assumes that it did.
		if decision == wire.Escalate && !m.inSession() {
			m.at.Labels = nil
		}
	case decision == wire.Escalate:
		return m.ask(event)
	case decision == wire.Transform:
		return m.writeBack(event)
	}
	return m.proceed()
}

// unboundLater finds a point that would deny after the action for want of a policy.
func (m *machine) unboundLater() (wire.Point, bool) {
	if at := slices.IndexFunc(m.laterPoints(), m.isUnbound); at >= 0 && !m.flow.SkipUnbound {
		return m.laterPoints()[at], true
	}
	return "", false
}

// proceed lets the current value go on, and moves to the next point.
func (m *machine) proceed() Answer {
	if m.stream.Unfinished {
		return m.passStep()
	}
	if m.stream.Ambiguous {
		return m.releaseAnew(m.subject())
	}
	answer := m.answer(Proceed)
	if m.stream.Release != nil && len(m.laterPoints()) == 0 && !m.relay.amends {
		rest, failure := m.stream.Release.Rest(m.subject())
		if failure != nil {
			return m.fail(failure)
		}
		answer.Stream = new(StreamBody(rest))
	}
	if m.stream.Text != nil && m.enforces() {
		var failure *wire.Error
		if answer.Text, failure = m.stream.Text.Rest(m.stream.Last); failure != nil {
			return m.fail(failure)
		}
	}
	answer.Labels = m.at.Labels
	if m.stream.Assembled && (m.stream.Release == nil || m.relay.amends) || m.at.Resumed {
		answer.Value = m.subject()
	}
	if m.resumed = m.at.Resumed; m.at.Resumed {
		answer.Snapshot, answer.OtherArguments = m.snapshot, withoutUnreadable(m.snapshot.Get(otherArgumentsKey))
	}
	if later := m.laterPoints(); len(later) > 0 {
		answer.NextPoint, answer.NextWork, answer.Reading = later[0], m.flow.Kind.workBefore(later[0]), m.reading()
		m.awaits = EventValue
	}
	if m.flow.Kind == KindLifecycle {
		m.snapshot = value.Object(nil)
	}
	m.passed, m.at, m.input, m.edited = m.passed+1, atPoint{}, value.Value{}, value.Value{}
	return answer
}

// refuse denies a value that cannot be evaluated. As with any deny, only an enforcing flow stops.
func (m *machine) refuse(failure *wire.Error) (answer Answer) {
	if m.result = new(fault.Denial(failure)); m.enforces() {
		answer = m.answer(Block)
	} else {
		answer = m.proceed()
	}
	answer.Unjudged = true
	return answer
}

func (m *machine) answer(action Action) Answer {
	return Answer{Action: action, Point: m.point(), Result: m.result}
}

// fail blocks in either mode.
func (m *machine) fail(failure *wire.Error) Answer { return blockAt(m.point(), failure) }

// isRuntimeError reports whether a result is a failure, and no policy's own verdict.
func isRuntimeError(result *wire.Result) bool {
	return !result.Verdict.Decision.Valid() || strings.HasPrefix(result.Verdict.ReasonText(), wire.ReservedPrefix)
}

// explained returns a copy with more diagnostics, since the result may be the host's.
func explained(result *wire.Result, more ...wire.Diagnostic) *wire.Result {
	copied := *result
	copied.Diagnostics = slices.Concat(result.Diagnostics, more)
	return &copied
}

func blockAt(point wire.Point, failure *wire.Error) Answer {
	return Answer{Action: Block, Point: point, Result: new(fault.Denial(failure))}
}
