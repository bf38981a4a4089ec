package enforce

import (
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// hostMembers are the two members of a snapshot that a session's facts join, as the host gave them.
type hostMembers struct {
	Envelope value.Value `json:"envelope,omitzero"`
	IFC      value.Value `json:"ifc,omitzero"`
}

func (h *hostMembers) restore(snapshot value.Value) value.Value {
	if h == nil {
		return snapshot
	}
	return snapshot.With("envelope", h.Envelope).With("ifc", h.IFC)
}

// factsVersion marks a snapshot that has a session's facts.
const factsVersion = 1

func hasFacts(snapshot value.Value) bool {
	return snapshot.Get("envelope").Get("session").Get("facts_version").Exists()
}

// ownCounters are those that the machine keeps.
var ownCounters = []string{"tool_call_count", "model_call_count", "token_count", "elapsed_seconds"}

// readsHistory says which parts the current point's policy can read. One that is unknown can read all.
func (m *machine) readsHistory() (calls, sources bool) {
	point, known := m.runtime.Points[m.point()]
	return !known || !point.IgnoresCalls, !known || !point.IgnoresSources
}

// addFacts puts a session into the snapshot. What the host gave under the same names is replaced.
func (m *machine) addFacts(s *loaded) *wire.Error {
	envelope, head := m.snapshot.Get("envelope"), &s.Head
	for _, member := range []value.Value{envelope, envelope.Get("budgets"), envelope.Get("session")} {
		if member.IsSet() && member.Kind() != value.KindObject {
			return invalid("with a session, the snapshot's envelope, envelope.budgets and envelope.session must be objects")
		}
	}
	started, own := head.StartedMS, m.call
	if head.Revision == 0 {
		started = s.NowMS
	}
	if own.StartedMS != started {
		own = session.Link{}
	}
	calls, sources, failure := m.history(s, own.Call)
	if failure != nil {
		return failure
	}
	budgets := map[string]value.Value{}
	for name, member := range envelope.Get("budgets").Members() {
		budgets[name] = member
	}
	for name, amount := range head.Counters {
		budgets[name] = value.Float(amount)
	}
	// Counters leave out the current call at its later points too, or the last call that
	// a budget permits would have its result denied.
	toolCalls, modelCalls := head.ToolCalls, head.ModelCalls
	switch isUnlinked := own.StartedMS == 0; {
	case own.Call > 0 || isUnlinked && m.point() == wire.PostToolCall:
		toolCalls = max(toolCalls-1, 0)
	case !isUnlinked || m.point() == wire.PostModelCall:
		modelCalls = max(modelCalls-1, 0)
	}
	budgets["tool_call_count"], budgets["model_call_count"] = value.Int(toolCalls), value.Int(modelCalls)
	budgets["token_count"], budgets["elapsed_seconds"] = value.Int(head.Tokens-min(m.tokens, head.Tokens)), value.Int(max(s.NowMS-started, 0)/1000)
	if head.TokensUnknown {
		budgets["token_count"] = value.Null()
	}
	facts := value.Object(map[string]value.Value{
		"facts_version": value.Int(factsVersion), "id": value.String(m.flow.Session.ID), "time_ms": value.Int(s.NowMS),
		"ttl_seconds": value.Int(int64(s.ttlSeconds)), "calls": calls, "sources": sources,
	})
	for name, member := range envelope.Get("session").Members() {
		if !facts.Get(name).Exists() && name != "calls" && name != "sources" {
			facts = facts.With(name, member)
		}
	}
	m.at.Host = &hostMembers{envelope, m.snapshot.Get("ifc")}
	if failure := m.carry(session.Union(head.Labels, m.flow.Session.Labels)); failure != nil {
		return failure
	}
	m.snapshot = m.snapshot.With("envelope", envelope.With("budgets", value.Object(budgets)).With("session", facts))
	return nil
}

// history returns only what the policy can read, and keeps the rest if a record wants it.
func (m *machine) history(s *loaded, own int64) (calls, sources value.Value, failure *wire.Error) {
	readsCalls, readsSources := m.readsHistory()
	m.at.Unread = value.Value{}
	switch {
	case s.Head.Incomplete && (readsCalls || readsSources):
		return calls, sources, fault.New(wire.ResourceLimitExceeded, "the policy reads the session's history, which has outgrown max_session_history_bytes; start a new session, or raise that limit for later ones")
	case s.Head.Incomplete || !readsCalls && !readsSources && !m.allFacts:
		return calls, sources, nil
	}
	calls, sources, err := session.History(s.log, own)
	if err != nil {
		return calls, sources, fault.New(wire.PolicyInvocationFailed, "the session store failed: %v", err)
	}
	unread := map[string]value.Value{}
	if !readsCalls {
		unread["calls"], calls = calls, value.Value{}
	}
	if !readsSources {
		unread["sources"], sources = sources, value.Value{}
	}
	if m.allFacts {
		m.at.Unread = value.Object(unread)
	}
	return calls, sources, nil
}

// withHistory returns a snapshot as a policy that reads all of its session would have seen it.
func withHistory(snapshot, unread value.Value) value.Value {
	if !unread.Exists() {
		return snapshot
	}
	envelope := snapshot.Get("envelope")
	return snapshot.With("envelope", envelope.With("session", overlay(envelope.Get("session"), unread)))
}

// withSessionHint explains the library's denies that come from facts which are missing.
func (m *machine) withSessionHint(result *wire.Result) *wire.Result {
	var hint string
	switch reason := result.Verdict.ReasonText(); {
	case reason != "budget_counter_missing" && reason != "ifc_labels_missing":
		return result
	case m.flow.Session == nil:
		hint = "the policy needs facts that a session keeps; " + fault.HowToUseSessions
	case reason == "ifc_labels_missing":
		hint = `the session has no label yet; give it one to start with, such as labels=["public"]`
	case m.snapshot.Get("envelope").Get("budgets").Get("token_count") == value.Null():
		hint = "token_count is null because a response had no usage; a stream has it only if it is read to its end, its request asks and post_model_call is bound, and an agent only if its model is guarded in place of its whole run"
	default:
		hint = "a counter of your own exists once you have added to it; add 0 when the session starts"
	}
	return explained(result, wire.Diagnostic{Message: hint})
}
