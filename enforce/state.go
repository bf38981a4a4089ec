package enforce

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"

	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// State is where a flow stands. It is plain data, so a flow can pause, move between
// threads or go on at another server. It holds the snapshot, and only its host may
// be able to change it. It is not a storage format; a Record is.
type State struct {
	flow Flow
	// passed counts the points that are behind.
	passed int
	// awaits is empty once the flow is over.
	awaits EventType
	// incomplete is why the snapshot lacks something. Nothing is judged after that.
	incomplete *wire.Error
	at         atPoint
	// snapshot has the values that passed, and the one at the current point.
	snapshot value.Value
	// input is an escalation's policy input, if the snapshot cannot rebuild it.
	input value.Value
	// edited is the mask of the edits that the host is making.
	edited value.Value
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

// isZero goes by reflection, so that a field which is added later cannot be left out of a state.
func isZero[T any](v T) bool { return reflect.ValueOf(&v).Elem().IsZero() }

// AppendJSON appends the state as one line of JSON. Its members are in order, so it is
// not sorted when it comes back, and it has only those that are in use.
func (s State) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	add := func(name string, member value.Value) {
		if member.Exists() {
			dst = append(append(append(append(append(dst, '"'), name...), `":`...), member.JSON()...), ',')
		}
	}
	// Only a nesting past value.MaxDepth could fail, and ReadState refuses the null that it leaves.
	encode := func(name string, member any) {
		text, _ := value.From(member)
		add(name, cmp.Or(text, value.Null()))
	}
	if !isZero(s.at) {
		encode("at", s.at)
	}
	add("awaits", value.String(string(s.awaits)))
	add("edited", s.edited)
	if s.flow.isPlain() {
		dst = append(value.AppendString(append(dst, `"flow":{"kind":`...), string(s.flow.Kind)), "},"...)
	} else {
		encode("flow", s.flow)
	}
	if s.incomplete != nil {
		encode("incomplete", s.incomplete)
	}
	add("input", s.input)
	add("passed", value.Int(int64(s.passed)))
	add("snapshot", s.snapshot)
	return append(bytes.TrimSuffix(dst, []byte{','}), '}')
}

// isPlain reports whether a flow has only its kind, as most do. Those skip the general encoder.
func (f Flow) isPlain() bool {
	f.Kind = ""
	return isZero(f)
}

var flowMembers = suggest.MemberNames(reflect.TypeFor[Flow]())

// ReadFlow reads a Flow from JSON, and refuses a member that it does not know. Its error is a *wire.Error.
func ReadFlow(given value.Value) (Flow, error) {
	kind, isPlain := "", given.Kind() == value.KindObject
	for name, member := range given.Members() {
		if !slices.Contains(flowMembers, name) {
			return Flow{}, invalid("flow has no member %.64q%s", name, suggest.Hint(name, flowMembers))
		}
		kind, isPlain = member.Str(), isPlain && name == "kind" && member.Kind() == value.KindString
	}
	if isPlain {
		return Flow{Kind: Kind(kind)}, nil
	}
	if flow, valid := decoded[Flow](given); valid {
		return flow, nil
	}
	return Flow{}, invalid("flow must be an object with members of the documented types")
}

// ReadState is the inverse of AppendJSON. Its error is a *wire.Error.
func ReadState(saved value.Value) (State, error) {
	state := State{passed: -1}
	for name, member := range saved.Members() {
		if !member.IsSet() || !state.readMember(name, member) {
			return State{}, errNoState
		}
	}
	if state.passed < 0 || state.flow.check() != nil || state.snapshot.Kind() != value.KindObject {
		return State{}, errNoState
	}
	return state, nil
}

var errNoState = invalid("state is not that of an earlier answer")

func (s *State) readMember(name string, member value.Value) (valid bool) {
	switch valid = true; name {
	case "at":
		s.at, valid = decoded[atPoint](member)
	case "awaits":
		s.awaits = EventType(member.Str())
	case "edited":
		s.edited = member
	case "flow":
		flow, err := ReadFlow(member)
		s.flow, valid = flow, err == nil
	case "incomplete":
		s.incomplete, valid = decoded[*wire.Error](member)
	case "input":
		s.input = member
	case "passed":
		passed, isInteger := member.AsInt()
		s.passed, valid = int(passed), isInteger
	case "snapshot":
		s.snapshot = member
	default:
		// A later version wrote it, and to drop it could drop a rule.
		valid = false
	}
	return valid
}

func decoded[T any](member value.Value) (read T, valid bool) {
	valid = member.Decode(&read) == nil
	return read, valid
}
