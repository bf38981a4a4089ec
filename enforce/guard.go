package enforce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Runtime gives verdicts. A *core.Runtime is one. A runtime of the host's own may
// give the zero Description; it then has no unbound points and cannot resume.
type Runtime interface {
	Evaluate(ctx context.Context, request wire.Request) wire.Result
	Describe() wire.Description
}

// Resolver asks an approver about an escalation. It must return when ctx ends. An
// error or a panic blocks the action.
type Resolver func(ctx context.Context, point wire.Point, result wire.Result) (Resolution, error)

// Guard is a runtime and the host's settings. Only Runtime must be set. Goroutines
// may share a Guard, and a copy can have another Snapshot or Resolver for one call.
type Guard struct {
	Runtime Runtime
	Mode    wire.Mode
	// Snapshot has the host's own members for each snapshot, such as the user.
	Snapshot any
	// ToolCallID is the id that Tool shows the policy, if it is not empty.
	ToolCallID string
	// SkipUnbound passes over the points that the manifest does not bind.
	SkipUnbound bool
	// MCP says that a tool's result must stay a result of the Model Context Protocol.
	MCP    bool
	Labels *LabelTracker

	// StreamRelease says when Stream lets text go. The other two are those of StreamOptions.
	StreamRelease       wire.StreamRelease
	StreamHoldback      *int
	StreamAnnotatorStep int

	// Session is the conversation that the flows remember, in Sessions.
	Session  *Session
	Sessions *Sessions
	Audit    *Audit

	// Resolver is asked first. Without it, the manifest's default_resolver picks from Resolvers.
	Resolver  Resolver
	Resolvers map[string]Resolver
	// ApprovalTimeout limits the wait for an approver if the manifest does not.
	ApprovalTimeout        time.Duration
	AllowOnApprovalTimeout bool

	// Observe sees each answer of the machine, such as a warning or the end of an
	// approval. It must not change one.
	Observe func(Answer)
}

// BlockedError is a deny, or an escalation that was not approved.
type BlockedError struct {
	Point  wire.Point
	Result wire.Result
	// Approval says how the approval ended, if the policy escalated.
	Approval Approval
	// Cause is the resolver's error, if it had one.
	Cause error
}

// Error has the reason, and then a line for each diagnostic.
func (e *BlockedError) Error() string {
	lines := []string{interruption("blocked "+string(e.Point), &e.Result)}
	for _, diagnostic := range e.Result.Diagnostics {
		lines = append(lines, diagnostic.String())
	}
	return strings.Join(lines, "\n")
}

func (e *BlockedError) Unwrap() error { return e.Cause }

// SuspendedError is an approval that is pending. Store its Record for Resume.
type SuspendedError struct {
	Point  wire.Point
	Result wire.Result
	Record Record
}

func (e *SuspendedError) Error() string {
	return interruption("suspended "+string(e.Point)+" pending approval", &e.Result)
}

func interruption(event string, result *wire.Result) string {
	if reason := result.Verdict.ReasonText(); reason != "" {
		event += " (" + reason + ")"
	}
	return "Agent Control Specification " + event + "."
}

// passage is one flow on its way through the machine.
type passage struct {
	Guard
	ctx         context.Context
	description wire.Description
	state       State
	// last is the latest answer that let a value go on.
	last Answer
	// released is the Stream of the last answer.
	released *StreamBody
	// unreadable is why the host's snapshot could not be written.
	unreadable *wire.Error
}

func (g Guard) start(ctx context.Context, flow Flow, tool value.Value) (_ *passage, err error) {
	if g.Runtime == nil {
		return nil, errors.New("enforce: the Guard has no Runtime")
	}
	flow.Mode, flow.SkipUnbound, flow.MCP, flow.Session = g.Mode, g.SkipUnbound, g.MCP, g.Session
	flow.HasResolver, flow.Resolvers, flow.AllowOnApprovalTimeout = g.Resolver != nil, slices.Sorted(maps.Keys(g.Resolvers)), g.AllowOnApprovalTimeout
	if options := flow.Stream; options != nil {
		options.Release, options.Holdback, options.AnnotatorStep = g.StreamRelease, g.StreamHoldback, g.StreamAnnotatorStep
	}
	if g.ApprovalTimeout != 0 {
		flow.ApprovalLimit = &ApprovalLimit{TimeoutMS: max(g.ApprovalTimeout.Milliseconds(), 1), Fallback: true}
	}
	p, setting := &passage{Guard: g, ctx: ctx, description: g.Runtime.Describe()}, Setting{Tool: tool}
	setting.Snapshot, p.unreadable = freeze(g.Snapshot)
	p.state, err = Start(flow, setting)
	return p, err
}

var errChanged = fault.New(wire.ApprovalActionMismatch, "the value changed while it was being judged")

// subject is a host's value, as the loop needs it.
type subject interface {
	freeze() (value.Value, *wire.Error)
	edit(want, mask value.Value) (value.Value, *wire.Error)
}

// drive is the one loop over the machine's answers. It returns nil if the value may go on.
func (p *passage) drive(event Event, held subject) error {
	if p.Labels != nil {
		event.Labels = p.Labels.Labels()
	}
	if p.last.NextPoint == wire.AgentShutdown {
		event.Snapshot, p.unreadable = freeze(p.Snapshot)
	}
	event.Failure = cmp.Or(p.unreadable, event.Failure)
	var (
		result wire.Result
		cause  error
	)
	frozen := event.Value
	// Host code that runs during the wait can change the value behind the policy's back.
	changed := func() bool {
		if held == nil || p.Mode == wire.EvaluateOnly {
			return false
		}
		now, _ := held.freeze()
		return now != frozen
	}
	for p.released = nil; ; {
		if err := p.ctx.Err(); err != nil {
			p.abandon(event)
			return err
		}
		answer := p.step(p.ctx, event)
		if p.Observe != nil {
			p.Observe(answer)
		}
		if p.released = answer.Stream; answer.Result != nil {
			result = *answer.Result
		}
		switch answer.Action {
		case Evaluate:
			event = Event{Type: EventResult, Result: new(p.Runtime.Evaluate(p.ctx, answer.Request))}
			if len(p.description.Points[answer.Point].Annotators) > 0 && changed() {
				event.Failure = errChanged
			}
		case Ask:
			event = Event{Type: EventResolution}
			event.Resolution, cause = p.ask(answer, result)
			event.Changed = changed()
		case Edit:
			event = Event{Type: EventEdited}
			event.Value, event.Failure = held.edit(answer.Value, p.state.edited)
		case Proceed, Release:
			if p.last = answer; p.Labels != nil {
				p.Labels.Add(answer.Labels...)
			}
			return p.ctx.Err()
		case Suspend:
			return &SuspendedError{answer.Point, result, *answer.Record}
		default:
			return &BlockedError{answer.Point, result, answer.Approval, cause}
		}
	}
}

// step serves the session's store itself, so its answer is one for the host.
func (p *passage) step(ctx context.Context, event Event) (answer Answer) {
	if p.owesSession() {
		ctx = context.WithoutCancel(ctx)
	}
	for {
		if p.state, answer = p.Audit.Step(p.state, p.description, event); answer.Action != UseStore {
			return answer
		}
		event = p.Sessions.Serve(ctx, answer)
	}
}

// owesSession reports whether a call has been made whose tokens or outcome its session lacks.
func (p *passage) owesSession() bool {
	if !p.state.inSession() {
		return false
	}
	points := p.state.flow.Kind.points()
	return p.state.stream.Unfinished || p.state.passed < len(points) && (points[p.state.passed] == wire.PostModelCall || points[p.state.passed] == wire.PostToolCall)
}

// abandon counts what a cancelled flow has spent, or cancelling would get round a token budget.
func (p *passage) abandon(event Event) {
	if p.owesSession() && p.state.awaits == EventValue {
		p.step(p.ctx, event)
	}
	if p.owesSession() && p.state.awaits == EventResult {
		p.step(p.ctx, Event{Type: EventResult, Failure: fault.Cancelled})
	}
}

// failed tells the session and the audit of an action's error, which it returns.
func (p *passage) failed(err error) error {
	if p.state.awaits == EventValue && p.state.passed > 0 {
		p.step(context.WithoutCancel(p.ctx), Event{Type: EventFailed})
	}
	return err
}

func (p *passage) ask(answer Answer, result wire.Result) (resolution Resolution, err error) {
	ctx, resolver := p.ctx, p.Resolver
	if answer.Resolver != "" {
		resolver = p.Resolvers[answer.Resolver]
	}
	if answer.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, answer.Timeout)
		defer cancel()
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the resolver panicked with a %T", cause)
		}
		switch {
		// A refusal stands even when it comes late, since a timeout can allow.
		case err == nil && resolution.Outcome == OutcomeDeny:
		case ctx.Err() != nil:
			resolution = Resolution{Outcome: OutcomeTimedOut}
		case err != nil || resolution.Outcome == OutcomeTimedOut:
			resolution = Resolution{Outcome: OutcomeFailed}
		}
	}()
	return resolver(ctx, answer.Point, result)
}
