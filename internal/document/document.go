// Package document reads YAML or JSON text strictly, into a tree that knows the
// line and column of every value.
package document

import (
	"strings"
	"unicode/utf8"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const maxDepth = 128

// TextAllowance is how many times larger than its canonical JSON a document's
// text may be, for comments and indentation.
const TextAllowance = 8

// Node is one value of a document. A nil *Node is absent, and its methods work.
type Node struct {
	Position wire.Position
	// Name and NamePosition are set on an object's members.
	Name         string
	NamePosition wire.Position
	// Scalar is absent for an object or an array.
	Scalar value.Value
	// Members are in the order they were written.
	Members, Elements []*Node
	// Size is close to the length of the canonical JSON, as it was parsed.
	Size int

	byName map[string]*Node // non-nil exactly for an object
}

// NewObject returns an empty object.
func NewObject(at wire.Position) *Node { return &Node{Position: at, byName: map[string]*Node{}} }

// Kind returns the JSON type of n.
func (n *Node) Kind() value.Kind {
	switch {
	case n == nil:
		return value.KindAbsent
	case n.byName != nil:
		return value.KindObject
	case !n.Scalar.Exists():
		return value.KindArray
	}
	return n.Scalar.Kind()
}

// IsSet reports whether n is neither absent nor null.
func (n *Node) IsSet() bool { return n != nil && n.Kind() != value.KindNull }

// Str returns the content of a string, and "" for any other kind.
func (n *Node) Str() string {
	if n == nil {
		return ""
	}
	return n.Scalar.Str()
}

// Get returns an object's member, or nil.
func (n *Node) Get(name string) *Node {
	if n == nil {
		return nil
	}
	return n.byName[name]
}

// All returns an object's members, and nothing for any other kind.
func (n *Node) All() []*Node {
	if n == nil {
		return nil
	}
	return n.Members
}

// Add gives the object n a member under a name that it does not have yet.
func (n *Node) Add(member *Node) {
	n.Members, n.byName[member.Name] = append(n.Members, member), member
}

// Value returns n as canonical JSON.
func (n *Node) Value() value.Value {
	switch n.Kind() {
	case value.KindAbsent:
		return value.Value{}
	case value.KindObject:
		members := make(map[string]value.Value, len(n.Members))
		for _, member := range n.Members {
			members[member.Name] = member.Value()
		}
		return value.Object(members)
	case value.KindArray:
		elements := make([]value.Value, len(n.Elements))
		for i, element := range n.Elements {
			elements[i] = element.Value()
		}
		return value.Array(elements...)
	}
	return n.Scalar
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Normalize returns text with LF line endings and no byte-order mark.
func Normalize(saved string) string { return lineEndings.Replace(strings.TrimPrefix(saved, "\uFEFF")) }

// Text is Normalize for a file, which must be UTF-8. Its error is a *wire.Error.
func Text(name, saved string) (string, error) {
	text := Normalize(saved)
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text, nil
	}
	firstBad := strings.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || r == 0 })
	at := wire.Position{File: name, Line: 1 + strings.Count(text[:firstBad], "\n")}
	return "", fault.At(wire.ManifestInvalid, at, "this is not UTF-8 text; save the file with the UTF-8 encoding")
}

// Parse reads one document, of at most maxBytes as canonical JSON. Empty text is
// null. Its error is a *wire.Error with a position in the file called name.
func Parse(name, saved string, maxBytes int) (*Node, error) {
	b := builder{file: name, maxBytes: maxBytes}
	if len(saved)/TextAllowance > maxBytes {
		return nil, b.tooLarge()
	}
	text, err := Text(name, saved)
	if err != nil {
		return nil, err
	}
	// YAML refuses some valid JSON, such as surrogate pairs.
	if isJSON(text) {
		return b.fromJSON(text)
	}
	return b.fromYAML(text)
}

// builder holds what the two readers share: the limits and the rule on keys.
type builder struct {
	file           string
	size, maxBytes int
	// meantAsJSON is set for faulty JSON that is still valid YAML.
	meantAsJSON bool
}

func (b *builder) tooLarge() error {
	return fault.At(wire.ResourceLimitExceeded, wire.Position{File: b.file}, "the document, with any aliases expanded, is over its limit of %d bytes", b.maxBytes)
}

// charge counts one more value or key, found at a depth.
func (b *builder) charge(bytes, depth int, at wire.Position) error {
	if b.size += bytes; b.size > b.maxBytes {
		return b.tooLarge()
	}
	if depth > maxDepth {
		return fault.At(wire.ResourceLimitExceeded, at, "the document is nested more than %d levels deep", maxDepth)
	}
	return nil
}

func (b *builder) addMember(object, key, member *Node) error {
	if key.Kind() != value.KindString {
		return invalid(key.Position, "a key must be a string, not %s; put it in quotes", Describe(key.Kind()))
	}
	member.Name, member.NamePosition = key.Str(), key.Position
	if first := object.Get(member.Name); first != nil {
		return invalid(key.Position, "the key %q is repeated; it is also on line %d", member.Name, first.NamePosition.Line)
	}
	object.Add(member)
	return nil
}

// Describe names a kind as a sentence would.
func Describe(kind value.Kind) string {
	switch kind {
	case value.KindNull, value.KindAbsent:
		return "empty"
	case value.KindObject:
		return "a mapping"
	case value.KindArray:
		return "a list"
	}
	return "a " + string(kind)
}

func invalid(at wire.Position, format string, args ...any) error {
	return fault.At(wire.ManifestInvalid, at, format, args...)
}
