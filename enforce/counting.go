package enforce

import (
	"cmp"
	"slices"

	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// In a session the machine loads before it has a point evaluated, and keeps back its
// answer until what follows from that answer is committed. If another commit comes
// between the two, a call is judged again. So judging and counting are one step, and no
// lock is held while anybody waits.

// held is an answer that waits for the store. It never leaves the process.
type held struct {
	// next is the state that goes with the answer. The flow's own stays as it was judged.
	next   State
	answer Answer
	change session.Change
	// judgesAgain is set if the answer must not outlive the facts that it rests on.
	judgesAgain bool
	base        *loaded
	// earlier is the input of the evaluation that lost, for its annotations.
	earlier *wire.PolicyInput
}

func (m *machine) takeInSession(awaited EventType, event *Event) Answer {
	if awaited == EventStored && event.Type == EventStored && m.held != nil {
		return m.takeStored(event)
	}
	before := m.State
	answer := m.take(awaited, event)
	switch {
	case answer.Action == Evaluate && (!m.at.Resumed || m.at.Approved != nil):
		return m.load(&held{answer: answer})
	case answer.Action == Evaluate || event.Type == EventEdited:
		return answer
	}
	h := &held{base: before.at.Loaded, change: m.changeAfter(&before.at, event, &answer)}
	h.judgesAgain = h.base != nil && answer.permits() && (answer.Point == wire.PreToolCall || answer.Point == wire.PreModelCall || before.at.Approved != nil)
	m.unread = before.at.Unread
	m.dropFacts(before.at.Host, &answer)
	if !m.needsCommit(h, &answer) {
		return answer
	}
	answer.trace = m.trace
	if h.next, h.answer = m.State, answer; m.result != nil {
		h.earlier = m.result.PolicyInput
	}
	// The flow stays at this point until the store has answered, with the value that the event brought.
	if awaited == EventResume {
		before.flow, before.passed = m.flow, max(0, slices.Index(m.points, answer.Point))
	}
	if awaited != EventResult {
		before.snapshot = m.snapshot
	}
	if m.State = before; h.base == nil {
		return m.load(h)
	}
	return m.commit(h)
}

// dropFacts gives the host its own snapshot back. An approver is shown the one that was judged.
func (m *machine) dropFacts(host *hostMembers, answer *Answer) {
	// The time that an approver takes is no part of a contest for the session.
	m.at.Loaded, m.at.Unread, m.at.ContendedMS = nil, value.Value{}, 0
	if answer.Action == Ask {
		return
	}
	m.snapshot, m.at.Host = host.restore(m.snapshot), nil
	if answer.Snapshot.Exists() {
		answer.Snapshot = m.snapshot
	}
}

func (m *machine) needsCommit(h *held, answer *Answer) bool {
	if h.base == nil {
		return m.isNote || h.change.Changes(&session.Head{Labels: h.change.StartLabels})
	}
	startsClock := h.base.Head.Revision == 0 && answer.Action == Proceed
	return startsClock || h.change.Changes(&h.base.Head)
}

func (m *machine) useStore(h *held, request *storeRequest) Answer {
	m.held, m.awaits = h, EventStored
	request.key, request.contendedMS = session.KeyOf(m.flow.Session.Tenant, m.flow.Session.ID), m.at.ContendedMS
	return Answer{Action: UseStore, Point: h.answer.Point, Request: h.answer.Request, store: request}
}

func (m *machine) load(h *held) Answer {
	withLog := false
	if h.base = nil; h.answer.Action == Evaluate {
		calls, sources := m.readsHistory()
		withLog = calls || sources || m.allFacts
	}
	return m.useStore(h, &storeRequest{withLog: withLog})
}

func (m *machine) commit(h *held) Answer {
	return m.useStore(h, &storeRequest{change: &h.change, base: h.base})
}

func (m *machine) takeStored(event *Event) Answer {
	h := *m.held
	m.held = nil
	switch isLoad := h.base == nil; {
	case event.Failure != nil:
		return m.withoutStore(&h, event.Failure)
	case isLoad && event.stored == nil:
		return m.withoutStore(&h, errNoStore)
	case isLoad && h.answer.Action == Evaluate:
		return m.evaluateWith(event.stored, h.earlier)
	case isLoad:
		h.base = event.stored
		return m.commit(&h)
	case event.stored != nil:
		if head := &event.stored.Head; h.change.Began.Exists() {
			h.next.call = session.Link{StartedMS: head.StartedMS, Call: head.ToolCalls}
		} else if h.change.ModelCalls > 0 {
			h.next.call = session.Link{StartedMS: head.StartedMS}
		}
		m.State = h.next
		return h.answer
	}
	m.at.ContendedMS = cmp.Or(m.at.ContendedMS, event.storedMS)
	if h.judgesAgain {
		m.snapshot, m.at.Host = m.at.Host.restore(m.snapshot), nil
		h = held{answer: m.evaluate(m.snapshot, m.flow.Mode), earlier: h.earlier}
	}
	return m.load(&h)
}

// withoutStore denies what the store could not be told of. A block stays the block that
// it was, and says what is lost: a declined record, for one, can still be used.
func (m *machine) withoutStore(h *held, failure *wire.Error) Answer {
	switch {
	case h.answer.Action == Block:
		if h.answer.Result != nil {
			h.answer.Result = explained(h.answer.Result, failure.Diagnostics...)
		}
		return h.answer
	case h.answer.Action == Suspend || h.answer.trace.isNote:
		return blockAt(h.answer.Point, failure)
	}
	m.snapshot, m.at.Host, m.at.Labels = m.at.Host.restore(m.snapshot), nil, nil
	return m.refuse(failure)
}

func (m *machine) evaluateWith(s *loaded, earlier *wire.PolicyInput) Answer {
	if approved := m.at.Approved; approved != nil && !approved.isOpenIn(&s.Head) {
		if m.pauses() {
			return mismatch(m.point(), "the session holds no open question that this approval answers: it was answered before, or the call, the snapshot, the policy or its reason has changed, or the session is gone, as one in memory is after a restart")
		}
		return mismatch(m.point(), "the session does not hold this record: it was used or declined, was changed, is another session's, or its session expired")
	}
	m.at.Loaded = &loaded{Head: s.Head, NowMS: s.NowMS}
	if failure := cmp.Or(m.unaudited, m.addFacts(s)); failure != nil {
		// The store works, so what this point adds is still counted.
		return m.takeInSession(EventResult, &Event{Type: EventResult, Failure: failure})
	}
	answer := m.evaluate(m.snapshot, m.flow.Mode)
	answer.Request.Earlier = earlier
	return answer
}
