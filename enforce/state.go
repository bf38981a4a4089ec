package enforce

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// State is where a flow stands. It is plain data, so a flow can pause, move between
// threads or go on at another server. One with an incremental stream shares memory with
// the next, so it takes only one step. It holds the snapshot, and only its host may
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
	stream     streaming
	// snapshot has the values that passed, and the one at the current point.
	snapshot value.Value
	// input is an escalation's policy input, if the snapshot cannot rebuild it.
	input value.Value
	// edited is the mask of the edits that the host is making.
	edited value.Value

	// call and tokens are the flow's own share of its session's counters.
	call   session.Link
	tokens int64
	// allFacts loads a session's whole history, for a record.
	allFacts bool
	// unaudited is why a required line is missing. The flow blocks once the store has its action's outcome.
	unaudited *wire.Error
	held      *held
	relay     relaying
}

// atPoint is what is known about the current point alone.
type atPoint struct {
	Resumed bool `json:"resumed,omitempty"`
	// Approver is a resumed action's, while the policy is asked for its labels.
	Approver string `json:"approver,omitempty"`
	// Labels are the verdict's, which count once the value goes on.
	Labels     []string    `json:"labels,omitempty"`
	Escalation *escalation `json:"escalation,omitempty"`

	// Host is set while the snapshot has a session's facts, and Loaded until they have been judged.
	Host          *hostMembers `json:"host,omitempty"`
	Loaded        *loaded      `json:"loaded,omitempty"`
	Approved      *approved    `json:"approved,omitempty"`
	ContendedMS   int64        `json:"contended_ms,omitempty"`
	TokensCounted bool         `json:"tokens_counted,omitempty"`
	// Unread is the history that only a record wants. In the snapshot, its size or types could change a verdict.
	Unread value.Value `json:"unread,omitzero"`
}

func (s State) inSession() bool { return s.flow.Session != nil }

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
	if s.call != (session.Link{}) || s.tokens != 0 {
		add("call", value.Array(value.Int(s.call.StartedMS), value.Int(s.call.Call), value.Int(s.tokens)))
	}
	add("edited", s.edited)
	if s.flow.isPlain() {
		dst = value.AppendString(append(dst, `"flow":{"kind":`...), string(s.flow.Kind))
		if s.flow.Session != nil {
			dst = append(value.AppendString(append(dst, `,"session":{"id":`...), s.flow.Session.ID), '}')
		}
		dst = append(dst, "},"...)
	} else {
		encode("flow", s.flow)
	}
	if s.incomplete != nil {
		encode("incomplete", s.incomplete)
	}
	add("input", s.input)
	add("passed", value.Int(int64(s.passed)))
	add("snapshot", s.snapshot)
	if s.stream.Began {
		encode("stream", s.stream)
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), '}')
}

// isPlain reports whether a flow has only its kind and its session's id, as most do. Those skip the general encoder.
func (f Flow) isPlain() bool {
	if s := f.Session; s != nil && s.Tenant == "" && s.Labels == nil && s.Attributes == nil {
		f.Session = nil
	}
	f.Kind = ""
	return isZero(f)
}

var flowMembers, sessionMembers = suggest.MemberNames(reflect.TypeFor[Flow]()), suggest.MemberNames(reflect.TypeFor[Session]())

// readFlow reads a Flow from JSON, and refuses a member that it does not know. Its error is a *wire.Error.
func readFlow(given value.Value) (Flow, error) {
	var plain Flow
	isPlain := given.Kind() == value.KindObject
	for name, member := range given.Members() {
		switch {
		case name == "kind" && member.Kind() == value.KindString:
			plain.Kind = Kind(member.Str())
		case !slices.Contains(flowMembers, name):
			return Flow{}, invalid("flow has no member %.64q%s", name, suggest.Hint(name, flowMembers))
		case name == "session" && member.Kind() == value.KindObject:
			plain.Session = &Session{ID: strings.Clone(member.Get("id").Str())}
			for inner := range member.Members() {
				// A misspelt tenant would put two customers in one session.
				if isPlain = isPlain && inner == "id"; !slices.Contains(sessionMembers, inner) {
					return Flow{}, invalid("flow.session has no member %.64q%s", inner, suggest.Hint(inner, sessionMembers))
				}
			}
		default:
			isPlain = false
		}
	}
	if isPlain {
		return plain, nil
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
	if state.passed < 0 || state.flow.check() != nil || state.snapshot.Kind() != value.KindObject || state.stream != (streaming{}) && state.flow.Stream == nil {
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
	case "call":
		s.call.StartedMS, _ = member.Index(0).AsInt()
		s.call.Call, _ = member.Index(1).AsInt()
		s.tokens, valid = member.Index(2).AsInt()
	case "edited":
		s.edited = member
	case "flow":
		flow, err := readFlow(member)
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
	case "stream":
		s.stream, valid = decoded[streaming](member)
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
