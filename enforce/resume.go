package enforce

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// The versions of the suspension records that this library writes, outside a session and in one.
const (
	recordVersion        = 1
	sessionRecordVersion = 2
)

// Record is what a host stores, as JSON, while an approval is pending.
type Record struct {
	Version int        `json:"version"`
	Point   wire.Point `json:"intervention_point"`
	// Kind is that of the flow. A record without one resumes the flow that its snapshot suggests.
	Kind    Kind    `json:"flow,omitempty"`
	Reason  *string `json:"reason,omitempty"`
	Message *string `json:"message,omitempty"`
	// PolicyInput is what was judged, as text so that no store can respell a number.
	PolicyInput    string `json:"policy_input"`
	ActionIdentity string `json:"action_identity"`
	PolicyDigest   string `json:"policy_digest"`

	// A session's record has a random ID, which the Session of that id holds until it is
	// used. SessionState is for the machine alone.
	ID           string `json:"id,omitempty"`
	Session      string `json:"session,omitempty"`
	SessionState string `json:"session_state,omitempty"`
}

func (m *machine) newRecord(input value.Value) *Record {
	pending := m.at.Escalation
	record := &Record{
		Version: recordVersion, Point: pointOf(input), Reason: pending.Reason, Message: pending.Message,
		PolicyInput: input.JSON(), ActionIdentity: pending.Identity, PolicyDigest: pending.PolicyDigest,
	}
	if len(m.points) > 1 {
		record.Kind = m.flow.Kind
	}
	if m.flow.Session != nil {
		m.makeSessionRecord(record)
	}
	return record
}

// resume takes up a flow at the point where it was suspended, with only the values
// that are inside the approved input.
func (m *machine) resume(event *Event) Answer {
	record := &event.Record
	switch {
	case !record.Point.Valid():
		return blockAt(wire.Input, cmp.Or(event.Failure, errNoRecord))
	case event.Failure != nil || record.Version != recordVersion && record.Version != sessionRecordVersion:
		return blockAt(record.Point, cmp.Or(event.Failure, errNoRecord))
	}
	// Text that does not parse leaves the input absent, which is a mismatch.
	input, _ := value.Parse([]byte(record.PolicyInput))
	approved, inSession := input.Get("snapshot"), record.Version == sessionRecordVersion
	m.approver, m.approvedIdentity = event.Resolution.Approver, wire.Identity(input)
	switch {
	// The facts are inside the approved identity, so a record cannot pass for an older kind.
	case inSession != hasFacts(approved) || inSession && record.ID == "":
		return mismatch(record.Point, "the record was changed after it was made")
	case inSession && (m.flow.Session == nil || m.flow.Session.ID != record.Session):
		return mismatch(record.Point, "the record is a session's; resume it on a control for the session that it names")
	}
	if refusal, refused := m.checkRecord(record, input, event.Resolution); refused {
		if m.snapshot = approved; inSession && refusal.Approval == Declined && event.Resolution.Outcome == OutcomeDeny {
			m.released = record.ID
		}
		return refusal
	}
	if inSession {
		m.snapshot = value.Object(nil)
	}
	m.flow.Mode, m.flow.Kind = wire.Enforce, Kind(record.Point)
	if !event.Alone {
		m.flow.Kind = m.kindToResume(record, approved)
	}
	m.points = m.flow.Kind.points()
	m.passed, m.at.Resumed, m.snapshot = slices.Index(m.points, record.Point), true, overlay(m.snapshot.With(otherArgumentsKey, value.Value{}), approved)

	if point, found := m.unboundLater(); found {
		return blockAt(point, fault.Unbound(point))
	}
	if m.checkUnstreamed(m.subject()) != nil {
		return m.refuse(fault.New(wire.StreamingUnsupported,
			"the approved request has stream: true, and this call expects a whole response; make the streamed call again, with a resolver that gives the stored approval"))
	}
	if inSession {
		return m.resumeInSession(record, event.Resolution)
	}
	if event.Labels != nil || m.flow.Session != nil {
		m.at.Approver = m.approver
		// A verdict's labels are outside the hashed input, so the policy is asked for them again.
		return m.evaluate(approved, wire.EvaluateOnly)
	}
	return m.releaseApproved()
}

var errNoRecord = invalid("record is not a suspension record of version %d or %d", recordVersion, sessionRecordVersion)

// checkRecord refuses, unless the resolution approves this very input under the loaded policies.
func (m *machine) checkRecord(record *Record, input value.Value, resolution Resolution) (refusal Answer, refused bool) {
	point, identity := record.Point, m.approvedIdentity
	switch {
	case identity != record.ActionIdentity || pointOf(input) != point:
		return mismatch(point, "the record was changed after it was made"), true
	case resolution.Outcome == OutcomeDeny || resolution.Outcome == OutcomeSuspend:
		escalated := &wire.Result{Verdict: wire.Verdict{Decision: wire.Escalate, Reason: record.Reason, Message: record.Message}}
		identify(escalated, input, identity)
		return Answer{Action: Block, Point: point, Result: escalated, Approval: Declined}, true
	case resolution.Outcome != OutcomeAllow:
		return ended(resolverFailure(point, input, identity, noOutcome), Unanswered), true
	case resolution.ActionIdentity != identity:
		return mismatch(point, otherIdentity), true
	case m.runtime.PolicyDigest == "":
		return mismatch(point, "the runtime gives no policy digest, so a change of policy could not be noticed"), true
	case m.runtime.PolicyDigest != record.PolicyDigest:
		return mismatch(point, "the manifest or its policies changed after the action was suspended; evaluate it again"), true
	}
	return Answer{}, false
}

// kindToResume leaves a lifecycle at its one point, since its body is not an action to run.
func (m *machine) kindToResume(record *Record, snapshot value.Value) Kind {
	kinds := []Kind{record.Kind, KindRun, KindTool, KindModel}
	if _, bound := m.runtime.Points[wire.Output]; bound && snapshot.Get("input").Exists() {
		kinds = slices.Insert(kinds, 3, KindTurn)
	}
	for _, kind := range kinds {
		if kind != KindLifecycle && slices.Contains(pointsOfKind[kind], record.Point) {
			return kind
		}
	}
	return Kind(record.Point)
}

func overlay(under, over value.Value) value.Value {
	members := maps.Collect(under.Members())
	maps.Insert(members, over.Members())
	return value.Object(members)
}

// withoutUnreadable removes each stand-in for a value that has no JSON form.
func withoutUnreadable(arguments value.Value) value.Value {
	const marker = "$unreadable"
	switch {
	case !strings.Contains(arguments.JSON(), marker):
		return arguments
	case arguments.With(marker, value.Value{}) == value.Object(nil) && arguments.Get(marker).Exists():
		return value.Value{}
	case arguments.Kind() == value.KindObject:
		members := maps.Collect(arguments.Members())
		for name, member := range members {
			members[name] = withoutUnreadable(member)
		}
		return value.Object(members)
	case arguments.Kind() == value.KindArray:
		var elements []value.Value
		for _, element := range arguments.Elements() {
			elements = append(elements, cmp.Or(withoutUnreadable(element), value.Null()))
		}
		return value.Array(elements...)
	}
	return arguments
}

func (m *machine) recoverLabels(result *wire.Result) Answer {
	if isRuntimeError(result) {
		m.result = result
		return m.answer(Block)
	}
	m.at.Labels, m.approver = result.Verdict.ResultLabels, m.at.Approver
	return m.releaseApproved()
}

func (m *machine) releaseApproved() (answer Answer) {
	if m.takesStream() {
		answer = m.releaseAnew(m.subject())
	} else {
		answer = m.proceed()
	}
	if answer.Action == Proceed {
		answer.Value, answer.Approval = cmp.Or(answer.Value, value.Null()), Approved
	}
	return answer
}
