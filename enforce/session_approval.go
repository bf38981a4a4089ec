package enforce

import (
	"crypto/rand"
	"slices"

	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A session's facts move while an approver thinks, and they are part of the identity. So
// in a session an approval is not the last word: the call is judged again, and the
// approval stands for the same escalation of the same call.

// approved is an approval that waits for the call to be judged again.
type approved struct {
	Reason   string   `json:"reason"`
	Approval Approval `json:"approval"`
	Approver string   `json:"approver,omitempty"`
	// Identity is what the approver saw.
	Identity string `json:"identity"`
	// The session must hold these, if the approval came with a record.
	RecordID   string `json:"record_id,omitempty"`
	RecordHash string `json:"record_hash,omitempty"`
	// Spends names an approval that the session never held, and must not have seen used.
	Spends string `json:"spends,omitempty"`
}

func (a *approved) isOpenIn(head *session.Head) bool {
	return (a.RecordID == "" || head.Approvals[a.RecordID] == a.RecordHash) && !slices.Contains(head.Spent, a.Spends)
}

// resumption is what a record carries beside its policy input.
type resumption struct {
	Host   hostMembers  `json:"host"`
	Call   session.Link `json:"call"`
	Tokens int64        `json:"tokens"`
}

func (m *machine) judgeApproved(given *approved) Answer {
	m.snapshot, m.at.Host, m.at.Approved, m.at.Escalation, m.input = m.at.Host.restore(m.snapshot), nil, given, nil, value.Value{}
	return m.evaluate(m.snapshot, m.flow.Mode)
}

func (m *machine) obeyApproved(result *wire.Result) (answer Answer) {
	given, verdict := m.at.Approved, result.Verdict
	m.result, m.at.Labels, m.approver, m.approvedIdentity = result, verdict.ResultLabels, given.Approver, given.Identity
	isSame := verdict.Decision == wire.Escalate && verdict.ReasonText() == given.Reason
	switch {
	case verdict.Decision == wire.Deny:
		answer = m.answer(Block)
	case !isSame && verdict.Decision != wire.Allow && verdict.Decision != wire.Warn:
		answer = mismatch(m.point(), "on the session's current facts the policy gives another verdict than the one that was approved")
	case m.at.Resumed:
		answer = m.releaseApproved()
	default:
		answer = m.proceed()
	}
	// A call that is blocked keeps its record, since a limit by the hour may let it through later.
	if answer.Action == Proceed {
		m.released, m.spent = given.RecordID, given.Spends
	}
	return ended(answer, given.Approval)
}

func (m *machine) makeSessionRecord(record *Record) {
	carried := resumption{Call: m.call, Tokens: m.tokens}
	if m.at.Host != nil {
		carried.Host = *m.at.Host
	}
	// It is made of JSON values and integers.
	text, _ := value.From(carried)
	record.Version, record.ID, record.Session, record.SessionState = sessionRecordVersion, rand.Text(), m.flow.Session.ID, text.JSON()
}

// hash covers all that an approval is given for, and all that resuming relies on.
func (r *Record) hash() string {
	return wire.Identity(value.Strings([]string{
		r.ID, string(r.Point), string(r.Kind), wire.Verdict{Reason: r.Reason}.ReasonText(), r.ActionIdentity, r.PolicyDigest, r.SessionState,
	}))
}

// resumeInSession trusts the record only until the load, which compares it with the session's hash of it.
func (m *machine) resumeInSession(record *Record, resolution Resolution) Answer {
	text, _ := value.Parse([]byte(record.SessionState))
	carried, valid := decoded[resumption](text)
	if !valid {
		return mismatch(m.point(), "the record was changed after it was made")
	}
	m.at.Host, m.call, m.tokens = &carried.Host, carried.Call, carried.Tokens
	return m.judgeApproved(&approved{
		Reason: wire.Verdict{Reason: record.Reason}.ReasonText(), Approval: Approved, Approver: resolution.Approver,
		Identity: record.ActionIdentity, RecordID: record.ID, RecordHash: record.hash(),
	})
}
