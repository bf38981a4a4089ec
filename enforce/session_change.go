package enforce

import (
	"cmp"
	"math"
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func (a *Answer) permits() bool {
	return a.Action == Proceed || a.Action == Edit || a.Action == Release
}

// changeAfter works out what an answer adds to the session. was is the point as the step found it.
func (m *machine) changeAfter(was *atPoint, event *Event, answer *Answer) session.Change {
	change := session.Change{StartLabels: m.flow.Session.Labels, Release: m.released, Spend: m.spent}
	if m.isNote {
		change.UserText, change.Counters, change.Labels = event.Note.UserText, event.Note.Counters, event.Note.Labels
		return change
	}
	permitted, isResumed := answer.permits(), event.Type == EventResume || was.Resumed
	if permitted {
		change.Labels = slices.Concat(answer.Labels, m.at.Labels)
	}
	if answer.Action == Suspend {
		change.Hold, change.Hash = answer.Record.ID, answer.Record.hash()
		if pending := m.at.Escalation; pending.OfFramework {
			change.Hold, change.Hash = m.pauseID(), pending.PauseHash
		}
	}
	switch point := answer.Point; {
	case answer.Action == Release:
	// Otherwise a caller could read nearly all of an answer and never pay for it.
	case m.endsUnread(event, answer):
		change.TokensUnknown = true
	case point == wire.PreToolCall && permitted:
		change.Began, change.Opens = cmp.Or(m.snapshot.Get("tool_call"), value.Object(nil)), m.openID()
	case point == wire.PreModelCall && permitted && !m.relay.uncounted:
		change.ModelCalls, change.TokensUnknown = 1, answer.Reading != nil && answer.Reading.PassThrough
	case point == wire.PostModelCall && !was.TokensCounted && !isResumed && event.Type != EventFailed:
		tokens, known := session.TokensOf(cmp.Or(m.judged, m.snapshot).Get("model_response"))
		change.Tokens, change.TokensUnknown = tokens, !known
		m.tokens, m.at.TokensCounted = tokens, answer.Action == Ask
	// A record that was not used says nothing of its call.
	case point == wire.PostToolCall && (permitted || answer.Action == Block && !isResumed):
		change.Ended = m.ending(event, permitted)
	}
	return change
}

func (m *machine) ending(event *Event, permitted bool) *session.Ending {
	call, result := m.snapshot.Get("tool_call"), m.snapshot.Get("tool_result")
	end := &session.Ending{Link: m.call, Call: call, Closes: m.openID(), Outcome: session.Succeeded}
	switch {
	case event.Type == EventFailed || m.snapshot.Get(toolFailedKey).IsTrue() || slices.ContainsFunc([]value.Value{result, returned(result), m.judged.Get("tool_result")}, session.IsError):
		end.Outcome = session.Failed
	case !permitted:
		end.Outcome = session.Withheld
	default:
		if paths := m.runtime.TrustedResults[call.Get("name").Str()]; paths != nil {
			end.Trusted = session.TrustedTexts(returned(result), paths)
		}
	}
	return end
}

// returned unwraps a tool's result from the envelope that HostSession and agent hooks put it in.
func returned(result value.Value) value.Value {
	for name := range result.Members() {
		if !slices.Contains([]string{"value", "error", "is_error", "duration_ms"}, name) {
			return result
		}
	}
	if result.Get("duration_ms").Exists() || result.Get("is_error").Exists() {
		return cmp.Or(result.Get("value"), result)
	}
	return result
}

// maxCounter keeps a sum exact enough, and finite.
const maxCounter = 1e15

// note checks what a host adds to its session.
func (m *machine) note(event *Event) Answer {
	if m.flow.Session == nil {
		return m.fail(invalid("there is no session to add to; %s", fault.HowToUseSessions))
	}
	if event.Failure != nil {
		return m.fail(event.Failure)
	}
	for name, amount := range event.Note.Counters {
		if slices.Contains(ownCounters, name) || len(name) > maxSessionIDBytes || amount < 0 || amount > maxCounter || math.IsNaN(amount) {
			return m.fail(invalid("a counter grows by a number from 0 to %g, and the session keeps %q itself", maxCounter, ownCounters))
		}
	}
	m.isNote, m.result = true, &wire.Result{Verdict: wire.Verdict{Decision: wire.Allow}}
	return m.answer(Proceed)
}
