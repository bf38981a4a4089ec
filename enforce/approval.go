package enforce

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Outcome is an approver's answer, or what a host reports in place of one.
type Outcome string

// Any other outcome counts as OutcomeFailed.
const (
	OutcomeAllow    Outcome = "allow"
	OutcomeDeny     Outcome = "deny"
	OutcomeSuspend  Outcome = "suspend"
	OutcomeFailed   Outcome = "failed"
	OutcomeTimedOut Outcome = "timed_out"
)

// Resolution answers an escalation. To allow or suspend, it must have the
// EnforcedIdentity of the result that the approver saw.
type Resolution struct {
	Outcome        Outcome
	ActionIdentity string
	// Approver names who answered, for the audit log.
	Approver string
}

// Approval is how the wait for an approver ended.
type Approval string

// After TimedOut and LimitReached, the action says whether the flow goes on.
const (
	Approved  Approval = "approved"
	Declined  Approval = "declined"
	Suspended Approval = "suspended"
	// Unanswered means that there was no resolver, or that its answer was no good.
	Unanswered Approval = "unanswered"
	// TimedOut is the end of the manifest's timeout, and LimitReached of Flow.ApprovalLimit.
	TimedOut     Approval = "timed_out"
	LimitReached Approval = "limit_reached"
)

const (
	resolverFailedMessage = "Approval resolver failed closed."
	noOutcome             = "the approval resolver failed, or gave no outcome of allow, deny or suspend"
	otherIdentity         = "the resolution's action_identity is missing or is that of another action"

	// maxTimeoutMS is whole seconds, within the 32-bit timers of Node and .NET.
	maxTimeoutMS = math.MaxInt32 / 1000 * 1000
)

// escalation is what an approval is checked against. It is fixed at the evaluation,
// since a server can reload its policy while the approver thinks.
type escalation struct {
	Identity     string  `json:"identity"`
	PolicyDigest string  `json:"policy_digest"`
	Reason       *string `json:"reason"`
	Message      *string `json:"message"`
	// InputParts are the target's path and kind, the annotations and the tool.
	InputParts []value.Value `json:"input_parts"`
	OnTimeout  Outcome       `json:"on_timeout"`
	// Seconds is the manifest's timeout_seconds, as it was written.
	Seconds  value.Value `json:"seconds"`
	HasLimit bool        `json:"has_limit"`
	// OfFramework is set once the question is the framework's, and PauseHash is what a session then holds.
	OfFramework bool   `json:"of_framework,omitempty"`
	PauseHash   string `json:"pause_hash,omitempty"`
	// Confirmed is set if the answer is to a question that the framework asked by itself, which no session holds.
	Confirmed bool `json:"confirmed,omitempty"`
}

// ask picks the resolver and its timeout.
func (m *machine) ask(event *Event) Answer {
	answer, section := m.answer(Ask), m.runtime.Approval
	switch name := section.Get("default_resolver"); {
	case m.pausedAs() != "" || m.pauses() && !m.flow.HasResolver && !name.IsSet():
		m.holdEscalation(event).Confirmed = m.flow.Confirmed && m.pausedAs() == ""
		return m.askFramework()
	case m.flow.HasResolver:
	case !section.IsSet():
		return ended(m.answer(Block), Unanswered)
	case !name.IsSet():
		return ended(m.fail(fault.New(wire.ApprovalResolverMissing,
			"the host gave no approval resolver, and the manifest has no approval.default_resolver")), Unanswered)
	case !slices.Contains(m.flow.Resolvers, name.Str()):
		return ended(m.fail(fault.New(wire.ApprovalResolverMissing,
			"approval.default_resolver is %s, and the host registered no resolver of that name (it has %q)", name.JSON(), m.flow.Resolvers)), Unanswered)
	default:
		answer.Resolver = name.Str()
	}
	pending := m.holdEscalation(event)
	seconds, _ := pending.Seconds.AsFloat()
	timeoutMS := int64(min(max(seconds, 0)*1000, maxTimeoutMS))
	if limit := m.flow.ApprovalLimit; limit != nil && (timeoutMS == 0 || !limit.Fallback && limit.TimeoutMS <= timeoutMS) {
		timeoutMS, pending.HasLimit = min(limit.TimeoutMS, maxTimeoutMS), true
	}
	m.awaits, answer.Timeout = EventResolution, time.Duration(timeoutMS)*time.Millisecond
	return answer
}

func (m *machine) holdEscalation(event *Event) *escalation {
	verdict, section := m.result.Verdict, m.runtime.Approval
	m.at.Escalation = &escalation{
		Identity: m.result.EnforcedIdentity, PolicyDigest: cmp.Or(event.PolicyDigest, m.runtime.PolicyDigest),
		Reason: verdict.Reason, Message: verdict.Message,
		OnTimeout: Outcome(section.Get("on_timeout").Str()), Seconds: section.Get("timeout_seconds"),
	}
	if m.pauses() && m.inSession() {
		m.at.Escalation.PauseHash = m.pauseHash(m.at.Escalation)
	}
	switch input := m.result.PolicyInput; {
	case event.PolicyInput.IsSet() || input == nil:
		m.input = event.PolicyInput
	case input.Point == m.point() && input.Snapshot == m.snapshot:
		m.at.Escalation.InputParts = []value.Value{input.TargetPath, input.TargetKind, input.Annotations, input.Tool}
	default:
		m.input = input.Value()
	}
	return m.at.Escalation
}

// escalatedInput returns what was judged. If that is absent, it matches no identity.
func (m *machine) escalatedInput() value.Value {
	parts := m.at.Escalation.InputParts
	if len(parts) != 4 {
		return m.input
	}
	input := wire.PolicyInput{Point: m.point(), Snapshot: m.snapshot, TargetPath: parts[0], TargetKind: parts[1], Annotations: parts[2], Tool: parts[3]}
	if path, err := jsonpath.Parse(input.TargetPath.Str(), false); err == nil {
		input.Target, _ = path.Read(m.snapshot)
	}
	return input.Value()
}

// settle decides what a resolution means.
func (m *machine) settle(event *Event) Answer {
	pending, resolution := m.at.Escalation, event.Resolution
	if pending == nil {
		return m.fail(invalid("the flow has no escalation to settle"))
	}
	input, approval := m.escalatedInput(), Approval("")
	m.approver, m.approvedIdentity = resolution.Approver, pending.Identity
	if resolution.Outcome == OutcomeTimedOut {
		var problem string
		if approval, resolution.Outcome, problem = m.afterTimeout(); problem != "" {
			return ended(resolverFailure(m.point(), input, pending.Identity, problem), approval)
		}
		resolution.ActionIdentity = pending.Identity
	}
	switch {
	case resolution.Outcome == OutcomeDeny:
		if pending.OfFramework {
			m.released = m.pauseID()
		}
		return ended(m.answer(Block), Declined)
	case resolution.Outcome != OutcomeAllow && resolution.Outcome != OutcomeSuspend:
		return ended(resolverFailure(m.point(), input, pending.Identity, noOutcome), Unanswered)
	case !pointOf(input).Valid():
		return mismatch(m.point(), "the result has no policy input to check the approval against")
	case event.Changed || wire.Identity(input) != pending.Identity:
		return mismatch(m.point(), "the action changed after it was judged")
	case resolution.ActionIdentity != pending.Identity:
		return mismatch(m.point(), otherIdentity)
	case resolution.Outcome == OutcomeSuspend && m.pauses() && !pending.OfFramework:
		return ended(m.askFramework(), approval)
	case resolution.Outcome == OutcomeSuspend:
		answer := m.answer(Suspend)
		answer.Record = m.newRecord(input)
		return ended(answer, cmp.Or(approval, Suspended))
	case m.runtime.PolicyDigest != "" && m.runtime.PolicyDigest != pending.PolicyDigest:
		return mismatch(m.point(), "the manifest or its policies changed during the approval; evaluate the action again")
	case m.flow.Session != nil:
		given := &approved{Reason: wire.Verdict{Reason: pending.Reason}.ReasonText(), Approval: cmp.Or(approval, Approved), Approver: resolution.Approver, Identity: pending.Identity}
		if pending.Confirmed {
			given.Spends = m.pauseID()
		} else if pending.OfFramework {
			given.RecordID, given.RecordHash = m.pauseID(), pending.PauseHash
		}
		return m.judgeApproved(given)
	}
	return ended(m.proceed(), cmp.Or(approval, Approved))
}

// afterTimeout returns the outcome that a timeout stands for, or the reason to block.
func (m *machine) afterTimeout() (approval Approval, outcome Outcome, problem string) {
	pending, problem := m.at.Escalation, "the approval resolver did not answer in time"
	if pending.HasLimit {
		if limit := m.flow.ApprovalLimit; limit != nil && limit.Allow {
			return LimitReached, OutcomeAllow, ""
		}
		return LimitReached, "", problem
	}
	if pending.Seconds.IsSet() {
		problem += fmt.Sprintf(" (approval.timeout_seconds is %s)", pending.Seconds.JSON())
	}
	switch outcome = pending.OnTimeout; {
	case outcome == OutcomeSuspend, outcome == OutcomeAllow && m.flow.AllowOnApprovalTimeout:
		return TimedOut, outcome, ""
	case outcome == OutcomeAllow:
		problem += "; on_timeout: allow takes effect only with the host option allow_on_approval_timeout"
	}
	return TimedOut, "", problem
}

func ended(answer Answer, approval Approval) Answer {
	answer.Approval = approval
	return answer
}

func mismatch(point wire.Point, problem string) Answer {
	return ended(blockAt(point, fault.New(wire.ApprovalActionMismatch, "%s", problem)), Unanswered)
}

func resolverFailure(point wire.Point, input value.Value, identity, problem string) Answer {
	answer := blockAt(point, fault.New(wire.ApprovalResolverFailed, "%s", problem))
	answer.Result.Verdict.Message = new(resolverFailedMessage)
	identify(answer.Result, input, identity)
	return answer
}

// identify makes a result say which action it concerns.
func identify(result *wire.Result, input value.Value, identity string) {
	result.InputIdentity, result.EnforcedIdentity = identity, identity
	if target := input.Get("policy_target"); pointOf(input).Valid() {
		result.PolicyInput = &wire.PolicyInput{
			Point: pointOf(input), Snapshot: input.Get("snapshot"), Annotations: input.Get("annotations"), Tool: input.Get("tool"),
			TargetKind: target.Get("kind"), TargetPath: target.Get("path"), Target: target.Get("value"),
		}
	}
}

func pointOf(input value.Value) wire.Point { return wire.Point(input.Get("intervention_point").Str()) }
