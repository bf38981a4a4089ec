package enforce

import (
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// State is where a flow stands. It is plain data, so a flow can pause, move between
// threads or go on at another server. It holds the snapshot, and only its host may
// be able to change it. It is not a storage format; a Record is.
type State struct {
	progress
	// snapshot has the values that passed, and the one at the current point.
	snapshot value.Value
	// atShutdown is the host's snapshot without the keys of agent_startup.
	atShutdown value.Value
	// input is an escalation's policy input, if the snapshot cannot rebuild it.
	input value.Value
	// editedPaths lists the paths of the edits that the host is making.
	editedPaths value.Value
}

// progress is the part of a state whose size does not follow the snapshot's.
type progress struct {
	Flow Flow `json:"flow"`
	// Passed counts the points that are behind.
	Passed int `json:"passed,omitempty"`
	// Awaits is empty once the flow is over.
	Awaits EventType `json:"awaits,omitempty"`
	// Incomplete is why the snapshot lacks something. Nothing is judged after that.
	Incomplete *wire.Error `json:"incomplete,omitempty"`
	At         atPoint     `json:"at"`
}

// atPoint is what is known about the current point alone.
type atPoint struct {
	// Streamed is set if the value was assembled, AsEvents from a client library's events.
	Streamed bool `json:"streamed,omitempty"`
	AsEvents bool `json:"as_events,omitempty"`
	Resumed  bool `json:"resumed,omitempty"`
	// Labels are the verdict's, which count once the value goes on.
	Labels     []string    `json:"labels,omitempty"`
	Escalation *escalation `json:"escalation,omitempty"`
}

func (s *State) largeParts() [4]largePart {
	return [...]largePart{{"at_shutdown", &s.atShutdown}, {"edited_paths", &s.editedPaths}, {"input", &s.input}, {"snapshot", &s.snapshot}}
}

type largePart struct {
	name  string
	value *value.Value
}

// AppendJSON appends the state as one line of JSON.
func (s State) AppendJSON(dst []byte) []byte {
	// Only a nesting past value.MaxDepth could fail, and ReadState refuses the null that it leaves.
	small, _ := value.From(s.progress)
	// With its members in order, the state is not sorted when it comes back.
	dst = append(append(dst, `{"@":`...), small.JSON()...)
	for _, part := range s.largeParts() {
		if part.value.Exists() {
			dst = append(append(value.AppendString(append(dst, ','), part.name), ':'), part.value.JSON()...)
		}
	}
	return append(dst, '}')
}

// ReadState is the inverse of AppendJSON. Its error is a *wire.Error.
func ReadState(saved value.Value) (state State, err error) {
	valid, parts := false, state.largeParts()
	for name, member := range saved.Members() {
		if name == "@" {
			valid = member.IsSet() && member.Decode(&state.progress) == nil
		}
		for _, part := range parts {
			if part.name == name {
				*part.value = member
			}
		}
	}
	if !valid || state.Flow.check() != nil || state.snapshot.Kind() != value.KindObject {
		return State{}, invalid("state is not that of an earlier answer")
	}
	return state, nil
}
