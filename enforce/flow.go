// Package enforce makes a program obey a runtime's verdicts.
//
// A Go host describes itself with a Guard, and wraps its actions in Tool, Model,
// Stream, Run or Turn. Under them is one machine, State.Step, which also serves every
// other language, acs serve and the MCP proxy. Each rule of enforcement is in it.
package enforce

import (
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Kind says which points a flow passes. A point's own name is the kind that passes only it.
type Kind string

// The kinds of flow that have an action between their points.
const (
	KindRun       Kind = "run"
	KindModel     Kind = "model"
	KindTurn      Kind = "turn"
	KindTool      Kind = "tool"
	KindLifecycle Kind = "lifecycle"
)

var pointsOfKind = map[Kind][]wire.Point{
	KindRun:       {wire.Input, wire.Output},
	KindModel:     {wire.PreModelCall, wire.PostModelCall},
	KindTurn:      {wire.Input, wire.PreModelCall, wire.PostModelCall, wire.Output},
	KindTool:      {wire.PreToolCall, wire.PostToolCall},
	KindLifecycle: {wire.AgentStartup, wire.AgentShutdown},
}

// Points returns the points in the order that the flow passes them, or nil for an unknown kind.
func (k Kind) Points() []wire.Point { return slices.Clone(k.points()) }

func (k Kind) points() []wire.Point {
	if wire.Point(k).Valid() {
		return []wire.Point{wire.Point(k)}
	}
	return pointsOfKind[k]
}

// Work is what a host does with a value that passed, to get the value for the next point.
type Work string

// The kinds of work.
const (
	Act          Work = "act"
	BuildRequest Work = "build_request"
	SelectOutput Work = "select_output"
)

// workBefore returns the work that gives the value for a point other than the first.
func (k Kind) workBefore(point wire.Point) Work {
	switch {
	case k == KindTurn && point == wire.PreModelCall:
		return BuildRequest
	case k == KindTurn && point == wire.Output:
		return SelectOutput
	}
	return Act
}

// Flow is one guarded action, as its host sets it up.
type Flow struct {
	// Kind is empty for a flow that starts from a suspension record.
	Kind Kind      `json:"kind,omitempty"`
	Mode wire.Mode `json:"mode,omitempty"`
	// SkipUnbound passes over the points that the manifest does not bind.
	SkipUnbound bool `json:"skip_unbound,omitempty"`
	// Stream is set if the host can give the model's answer as a stream.
	Stream *StreamOptions `json:"stream,omitempty"`
	// MCP says that the tool's result must stay a result of the Model Context Protocol.
	MCP bool `json:"mcp,omitempty"`
	// LeaveToHost lists transform or escalate, if the host carries those out itself.
	// The flow then proceeds with the result.
	LeaveToHost []wire.Decision `json:"leave_to_host,omitempty"`

	// Session is nil if the flow remembers nothing.
	Session *Session `json:"session,omitempty"`

	// HasResolver is set if the host gave a resolver for this action or for all of them.
	HasResolver bool `json:"has_resolver,omitempty"`
	// Resolvers are the names that the manifest's default_resolver can choose from.
	Resolvers              []string       `json:"resolvers,omitempty"`
	AllowOnApprovalTimeout bool           `json:"allow_on_approval_timeout,omitempty"`
	ApprovalLimit          *ApprovalLimit `json:"approval_limit,omitempty"`
	// Pause is set if the host's framework can pause a tool call, and make it again with a person's answer.
	Pause bool `json:"pause,omitempty"`
	// Confirmed says that the framework paused this very call for a reason of its own, and a person approved it.
	Confirmed bool `json:"confirmed,omitempty"`
}

// StreamOptions say how a stream is read. A limit of zero selects the runtime's.
type StreamOptions struct {
	Format    wire.StreamFormat `json:"format,omitempty"`
	MaxBytes  int               `json:"max_bytes,omitempty"`
	MaxEvents int               `json:"max_events,omitempty"`

	Release wire.StreamRelease `json:"release,omitempty"`
	// Holdback is how many code points of each text an incremental stream keeps back. Nil selects 64.
	Holdback *int `json:"holdback,omitempty"`
	// AnnotatorStep is how many must arrive between two steps that call an annotator. Zero selects 200.
	AnnotatorStep int `json:"annotator_step,omitempty"`
	// Earlier is text that has left already, and that a wire.PlainText stream continues.
	Earlier string `json:"earlier,omitempty"`
}

// ApprovalLimit is the host's own limit on the wait for an approver. The shorter of it
// and the manifest's timeout applies.
type ApprovalLimit struct {
	TimeoutMS int64 `json:"timeout_ms"`
	// Fallback gives way to any timeout in the manifest, even a longer one.
	Fallback bool `json:"fallback,omitempty"`
	// Allow lets the action go ahead when this limit is reached.
	Allow bool `json:"allow,omitempty"`
}

// Setting is what the policy sees of an action besides its values. Every field may be absent.
type Setting struct {
	// Snapshot is the host's own. The flow's keys are written over it.
	Snapshot value.Value
	// Tool is {name, id?}.
	Tool value.Value
	// OtherArguments are those of a guarded function after its first, by name or position.
	OtherArguments value.Value
	// Metadata goes with agent_startup.
	Metadata value.Value
}

// Start returns the state of a flow before its first event. Its error is a *wire.Error.
func Start(flow Flow, setting Setting) (State, error) {
	if failure := flow.check(); failure != nil {
		return State{}, failure
	}
	snapshot, failure := hostSnapshot(setting.Snapshot)
	if failure != nil {
		return State{}, failure
	}
	state := State{flow: flow, awaits: EventValue, snapshot: snapshot}
	if flow.Kind == "" {
		state.awaits = EventResume
	}
	state.add("tool_call", setting.Tool)
	state.add(otherArgumentsKey, setting.OtherArguments)
	state.add("metadata", setting.Metadata)
	return state, nil
}

func hostSnapshot(given value.Value) (value.Value, *wire.Error) {
	if given.Kind() == value.KindObject {
		return given, nil
	}
	if given.IsSet() {
		return value.Object(nil), invalid("snapshot must be an object, and is %s", given.Kind())
	}
	return value.Object(nil), nil
}

// otherArgumentsKey is where a snapshot has Setting.OtherArguments.
const otherArgumentsKey = "other_arguments"

// toolFailedKey is true in a snapshot whose tool_result is the text of an error.
const toolFailedKey = "tool_failed"

func (s *State) add(key string, member value.Value) {
	if member.IsSet() {
		s.snapshot = s.snapshot.With(key, member)
	}
}

func (f *Flow) check() *wire.Error {
	cannotBeLeft := func(decision wire.Decision) bool { return decision != wire.Transform && decision != wire.Escalate }
	switch {
	case f.Kind != "" && pointsOfKind[f.Kind] == nil && !wire.Point(f.Kind).Valid():
		return invalid("a flow's kind must be run, model, turn, tool, lifecycle or an intervention point")
	case f.Mode != "" && f.Mode != wire.Enforce && f.Mode != wire.EvaluateOnly:
		return invalid("mode must be %q or %q", wire.Enforce, wire.EvaluateOnly)
	case slices.ContainsFunc(f.LeaveToHost, cannotBeLeft):
		return invalid("leave_to_host can list only transform and escalate")
	case f.ApprovalLimit != nil && f.ApprovalLimit.TimeoutMS <= 0:
		return invalid("approval_limit.timeout_ms must be positive")
	case f.Session.check() != nil:
		return f.Session.check()
	case f.Stream == nil:
		return nil
	case f.Stream.MaxBytes < 0 || f.Stream.MaxEvents < 0:
		return invalid("a stream's limits must be positive")
	case f.Stream.Release != "" && f.Stream.Release != wire.ReleaseWhole && f.Stream.Release != wire.ReleaseIncremental:
		return invalid("stream_release must be %q or %q", wire.ReleaseWhole, wire.ReleaseIncremental)
	case f.Stream.Holdback != nil && *f.Stream.Holdback < 0 || f.Stream.AnnotatorStep < 0:
		return invalid("stream_holdback and stream_annotator_step cannot be negative")
	case f.Stream.Release == wire.ReleaseIncremental && len(f.LeaveToHost) > 0:
		return invalid("an incremental stream can leave nothing to the host")
	case f.Stream.Format == wire.PlainText && f.Kind == KindTurn:
		return invalid("a turn cannot stream plain text; use a flow for the model and one for output")
	case f.Stream.Format == wire.PlainText:
		return nil
	}
	return stream.CheckFormat(f.Stream.Format)
}

func invalid(format string, args ...any) *wire.Error {
	return fault.New(wire.RequestInvalid, format, args...)
}
