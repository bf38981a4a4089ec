package enforce

import (
	"strings"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A framework pauses a run by itself, saves it, and later makes the same tool call again
// with a person's answer. No record of ours survives that. So a session holds what was
// asked under the call's own name, and the answer counts only for that.

const pendingReason = "approval_pending"

func (m *machine) pauses() bool { return m.flow.Pause && m.point() == wire.PreToolCall }

func (m *machine) pauseID() string { return wire.Identity(m.snapshot.Get("tool_call")) }

// pausedAs returns the session's hash of the question about this call, or nothing if none is open.
func (m *machine) pausedAs() string {
	if !m.pauses() || m.at.Loaded == nil {
		return ""
	}
	return m.at.Loaded.Head.Approvals[m.pauseID()]
}

// stillPending makes a call that was paused wait for its answer, though the policy would now let it pass.
func (m *machine) stillPending() {
	pending := *m.result
	pending.Verdict.Decision, pending.Verdict.Reason, pending.Verdict.Transform = wire.Escalate, new(pendingReason), nil
	m.result = &pending
}

// pauseHash covers the host's snapshot and the policies, and then the reason.
func (m *machine) pauseHash(pending *escalation) string {
	reason := wire.Identity(value.String(wire.Verdict{Reason: pending.Reason}.ReasonText()))
	if _, asked, isOpen := strings.Cut(m.pausedAs(), " "); isOpen && m.result != m.evaluated {
		reason = asked
	}
	return wire.Identity(value.Array(m.at.Host.restore(m.snapshot), value.String(pending.PolicyDigest))) + " " + reason
}

// askFramework has the host look for the framework's answer, or pause for one.
func (m *machine) askFramework() Answer {
	answer := m.answer(Ask)
	m.awaits, m.at.Escalation.OfFramework, answer.Pause = EventResolution, true, true
	return answer
}
