package enforce

import (
	"time"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// EventType is a thing that a host tells the machine.
type EventType string

// The types of event, with the fields of Event that each reads.
const (
	// EventValue brings a value to the next point: Value and Labels. In a flow of one
	// point Value may be absent, and the snapshot is then judged as the host gave it.
	EventValue EventType = "value"
	// EventStream takes the place of EventValue at post_model_call: Stream and Labels.
	EventStream EventType = "stream"
	// EventChunks brings the next stretch of an incremental stream: Stream and Labels. EventStream brings the last.
	// In a flow that only observes, it is all that a caller read before it stopped.
	EventChunks EventType = "chunks"
	// EventText brings the next stretch of a wire.PlainText stream: Text, Labels and, with the first, Frame.
	// EventValue ends that stream. It and EventEdited then have the Text of their Value.
	EventText EventType = "text"
	// EventResult follows Evaluate, or starts a flow of one point: Result, PolicyInput and PolicyDigest.
	EventResult EventType = "result"
	// EventResolution follows Ask: Resolution and Changed.
	EventResolution EventType = "resolution"
	// EventEdited follows Edit: Value, as it is with the edits made.
	EventEdited EventType = "edited"
	// EventResume starts a flow that has no kind: Record, Resolution, Labels and Alone.
	EventResume EventType = "resume"
	// EventFailed takes the place of EventValue when the action failed. It ends the flow,
	// and matters only to a session and an audit. With a Value, which is a tool's error, that is judged as its result.
	EventFailed EventType = "failed"
	// EventNote is the only event of a flow that adds to its session: Note.
	EventNote EventType = "note"
	// EventStored follows UseStore. Only Sessions.Serve makes one.
	EventStored EventType = "stored"
)

// Event is what happened in the host.
type Event struct {
	Type EventType
	// Failure says why the host cannot give the event's content, such as a value with no JSON form.
	Failure *wire.Error

	Value value.Value
	// Snapshot is the host's own at a lifecycle's agent_shutdown, which keeps nothing of its start.
	Snapshot value.Value
	Stream   StreamBody
	Text     string
	// Frame is the value that a step of plain text is judged in. It has "$text" where the text goes.
	Frame value.Value
	// Unfinished marks an output that more will follow. If a policy objects to it, the answer is Release.
	Unfinished bool
	// Labels are those that the conversation has picked up. They are nil if the host tracks none.
	Labels []string

	Result *wire.Result
	// PolicyInput stands in for the result's, when that came as JSON. It may be partial.
	PolicyInput value.Value
	// PolicyDigest is that of the evaluation, if it can differ from the description's.
	PolicyDigest string

	Resolution Resolution
	// Changed is set if the host's value is no longer what was judged.
	Changed bool

	Record Record
	// Alone checks the approval and ends the flow, for a host that does the rest itself.
	Alone bool

	Note Note

	// stored is nil if a commit lost to another, at storedMS.
	stored   *loaded
	storedMS int64
}

// StreamBody is a stream or a stretch of one: a list of events from a client library if
// Events is set, and else the bytes of server-sent events.
type StreamBody struct {
	SSE    []byte
	Events value.Value
}

// Action is what the machine tells a host to do.
type Action string

// The actions, with the fields of Answer that each sets.
const (
	// Proceed lets the value go on. The flow is over unless there is a NextPoint.
	Proceed Action = "proceed"
	// Edit asks for the Edits to be made in a copy of the value. Value is what they add up to.
	Edit Action = "edit"
	// Ask asks the Resolver about the escalation, for at most Timeout.
	Ask Action = "ask"
	// Evaluate asks a runtime for the result of Request.
	Evaluate Action = "evaluate"
	// UseStore asks for the answer to be given to Sessions.Serve. Until then the state cannot leave the process.
	UseStore Action = "use_store"
	// Release hands on any Stream, and asks for more chunks as Reading says. It has a Result if that stopped the release.
	Release Action = "release"
	// Block ends the flow.
	Block Action = "block"
	// Suspend ends the flow, which its Record can resume.
	Suspend Action = "suspend"
)

// Answer is the machine's reply to an event.
type Answer struct {
	Action Action
	Point  wire.Point
	// Result is the point's result. It is nil if an earlier answer gave it, and on resuming.
	Result *wire.Result
	// Unjudged is set if Result is a deny that took the place of an evaluation.
	Unjudged bool
	// Skipped is set if the point is unbound, and no policy saw the value.
	Skipped bool
	// Approval says how an approval ended, if there was one.
	Approval Approval

	Request wire.Request
	Edits   []Change
	// Resolver is a name from Flow.Resolvers, or empty for the host's own.
	Resolver string
	// Timeout is zero if there is no limit.
	Timeout time.Duration
	Record  *Record
	// Pause is set if the question is for the host's framework. Its resolution is OutcomeSuspend until a person has answered.
	Pause bool

	// Value is set where the host does not have it: an assembled response, an edited
	// value, or the approved value of a record, which comes with its Snapshot.
	Value, Snapshot value.Value
	// OtherArguments are a record's, without those that the policy could not read.
	OtherArguments value.Value
	// Stream is what to release in place of the original, which added up to Assembled. With
	// Block or Suspend, it is an event for which the provider's clients raise an error.
	Stream    *StreamBody
	Assembled value.Value
	// Text is what may leave of a wire.PlainText stream.
	Text string
	// Labels are to be added to the conversation's.
	Labels []string

	NextPoint wire.Point
	NextWork  Work
	// Reading says how to read a stream, if the next value can be one.
	Reading *Reading

	store *storeRequest
	trace trace
}

// Change is a new value at a path of member names and indexes. An empty path replaces
// the whole value, and an absent Value removes a member.
type Change struct {
	Path  []value.Value
	Value value.Value
}

// Reading says how a host reads a model's stream.
type Reading struct {
	// PassThrough is set if no later point is judged. The host may then hand the stream
	// on as it arrives, and drop the flow.
	PassThrough bool `json:"pass_through,omitempty"`
	// Observe is set if nothing is enforced. The host hands each chunk on at once, and sends the whole stream at its end.
	Observe bool `json:"observe,omitempty"`
	// With Incremental, the host sends chunks once it has StepBytes, and releases only what
	// it gets back. After a slow step it may first catch up, as far as MaxStepBytes.
	Incremental  bool `json:"incremental,omitempty"`
	StepBytes    int  `json:"step_bytes,omitempty"`
	MaxStepBytes int  `json:"max_step_bytes,omitempty"`
	// A host that holds the stream stops reading once it is past either limit. Zero is no limit.
	MaxBytes  int `json:"max_bytes,omitempty"`
	MaxEvents int `json:"max_events,omitempty"`
}
