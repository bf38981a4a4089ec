package stream

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// TextMarker stands in a frame where the text goes.
const TextMarker = "$text"

// Text is Release for a framework's stream, of which the host sends only the text. It is plain data that survives JSON.
type Text struct {
	// Frame is what a policy is shown around the text, and Path leads to the marker in it.
	Frame value.Value   `json:",omitzero"`
	Path  []value.Value `json:",omitempty"`
	Read  string        `json:",omitempty"`
	Lane  lane
	Sent  sent
	// Missing is how many more code points bring the next step.
	Missing int
}

// NewText starts a stream after a text that has left already.
func NewText(earlier string) *Text {
	size := utf8.RuneCountInString(earlier)
	return &Text{Read: earlier, Lane: lane{Size: size, Judged: size}, Sent: sent{len(earlier), digestOf(earlier)}}
}

// Add takes the next stretch, with the frame if it is the first. It returns the value to
// judge if it is time for a step, and else an absent one.
func (t *Text) Add(text string, frame value.Value, pace Pace) (value.Value, *wire.Error) {
	if !t.Frame.Exists() {
		path, found := pathToMarker(frame)
		if !found {
			return value.Value{}, fault.New(wire.RequestInvalid, "the first text needs a frame that has %q where the text goes", TextMarker)
		}
		t.Frame, t.Path = frame, path
	}
	l := &t.Lane
	t.Read, l.Size = t.Read+text, l.Size+utf8.RuneCountInString(text)
	step := max(l.Size/textShare, pace.MinStep, 1)
	if t.Missing = step - (l.Size - l.Judged); t.Missing > 0 {
		return value.Value{}, nil
	}
	l.Judged, t.Missing = l.Size, step
	member := ""
	if len(t.Path) > 0 {
		member = t.Path[len(t.Path)-1].Str()
	}
	cut := settled(t.Read, member, pace.Holdback)
	if cut <= l.Cut {
		return value.Value{}, nil
	}
	l.Cut, l.Original = cut, t.Read
	return withAt(t.Frame, t.Path, value.String(t.Read)), nil
}

// Permit takes a step's value as the policy left it, and returns the text that may leave.
func (t *Text) Permit(permitted value.Value) (string, *wire.Error) {
	for _, step := range t.Path {
		permitted = at(permitted, step)
	}
	// A value of another shape has no text, and the final verdict decides.
	text := permitted.Str()
	if _, failure := t.Rest(text); failure != nil {
		return "", failure
	}
	earlier, safe := t.Sent.Bytes, t.Lane.permit(text)
	if safe <= earlier {
		return "", nil
	}
	t.Sent = sent{safe, digestOf(text[:safe])}
	return text[earlier:safe], nil
}

// Rest returns what has not left of a permitted text.
func (t *Text) Rest(permitted string) (string, *wire.Error) {
	if len(permitted) < t.Sent.Bytes || !slices.Equal(digestOf(permitted[:t.Sent.Bytes]), t.Sent.Digest) {
		return "", errTakenBack
	}
	return permitted[t.Sent.Bytes:], nil
}

func pathToMarker(frame value.Value) (path []value.Value, found bool) {
	if text, isText := frame.AsString(); isText || !strings.Contains(frame.JSON(), TextMarker) {
		return nil, text == TextMarker
	}
	for name, member := range frame.Members() {
		if path, found = pathToMarker(member); found {
			return slices.Insert(path, 0, value.String(name)), true
		}
	}
	for index, element := range frame.Elements() {
		if path, found = pathToMarker(element); found {
			return slices.Insert(path, 0, number(index)), true
		}
	}
	return nil, false
}

func at(holder, step value.Value) value.Value {
	if index, isIndex := step.AsInt(); isIndex {
		return holder.Index(int(index))
	}
	return holder.Get(step.Str())
}

func withAt(holder value.Value, path []value.Value, text value.Value) value.Value {
	if len(path) == 0 {
		return text
	}
	inner := withAt(at(holder, path[0]), path[1:], text)
	if index, isIndex := path[0].AsInt(); isIndex {
		return holder.WithIndex(int(index), inner)
	}
	return holder.With(path[0].Str(), inner)
}
