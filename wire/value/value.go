// Package value holds JSON in its canonical form: the bytes that are measured,
// hashed and shown to a policy.
package value

import (
	"iter"
	"strconv"

	"github.com/libacs/libacs/internal/canonical"
)

// Value is one immutable JSON value, kept as its canonical text. Two values are
// the same JSON exactly when they are ==, and a member shares its parent's
// memory. The zero Value is absent, which is not null.
type Value struct{ text string }

// Kind is a JSON type, spelt as messages name it.
type Kind string

// The kinds of a Value.
const (
	KindAbsent Kind = "absent"
	KindNull   Kind = "null"
	KindBool   Kind = "boolean"
	KindNumber Kind = "number"
	KindString Kind = "string"
	KindArray  Kind = "array"
	KindObject Kind = "object"
)

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if v.text == "" {
		return KindAbsent
	}
	switch v.text[0] {
	case '{':
		return KindObject
	case '[':
		return KindArray
	case '"':
		return KindString
	case 'n':
		return KindNull
	case 't', 'f':
		return KindBool
	}
	return KindNumber
}

// Exists reports whether v is not absent. Null exists.
func (v Value) Exists() bool { return v.text != "" }

// IsSet reports whether v is neither absent nor null.
func (v Value) IsSet() bool { return v.text != "" && v.text[0] != 'n' }

// JSON returns the canonical text. An absent value is written as null.
func (v Value) JSON() string {
	if v.text == "" {
		return "null"
	}
	return v.text
}

// Size returns the length of the canonical text in bytes.
func (v Value) Size() int { return len(v.JSON()) }

// AsString returns the content of a string.
func (v Value) AsString() (string, bool) {
	if v.Kind() != KindString {
		return "", false
	}
	return canonical.Unquote(v.text), true
}

// Str returns the content of a string, and "" for any other kind.
func (v Value) Str() string {
	s, _ := v.AsString()
	return s
}

// AsStrings returns a list of strings. An absent value or null is an empty list.
func (v Value) AsStrings() (texts []string, ok bool) {
	ok = !v.IsSet() || v.Kind() == KindArray
	for _, element := range v.Elements() {
		text, isString := element.AsString()
		texts, ok = append(texts, text), ok && isString
	}
	return texts, ok
}

// AsInt returns an integer literal that fits in 64 bits.
func (v Value) AsInt() (int64, bool) {
	if v.Kind() != KindNumber {
		return 0, false
	}
	n, err := strconv.ParseInt(v.text, 10, 64)
	return n, err == nil
}

// AsFloat returns the float64 nearest to a number, if it is in range.
func (v Value) AsFloat() (float64, bool) {
	if v.Kind() != KindNumber {
		return 0, false
	}
	f, err := strconv.ParseFloat(v.text, 64)
	return f, err == nil
}

// IsTrue reports whether v is the boolean true.
func (v Value) IsTrue() bool { return v.text == "true" }

// Get returns an object's member. It is absent if v has none of that name or is
// not an object. Get scans: to visit many members, use Members.
func (v Value) Get(name string) Value {
	for key, member := range v.Members() {
		if key == name {
			return member
		}
	}
	return Value{}
}

// Index returns an array's element. It is absent if v has none there or is not
// an array. Index scans: to visit many elements, use Elements.
func (v Value) Index(index int) Value {
	for i, element := range v.Elements() {
		if i == index {
			return element
		}
	}
	return Value{}
}

// Members yields an object's members in ascending name order, and nothing for
// any other kind.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.Kind() != KindObject {
			return
		}
		for at := 1; at < len(v.text)-1; {
			colon := canonical.StringEnd(v.text, at)
			end := canonical.ValueEnd(v.text, colon+1)
			if !yield(canonical.Unquote(v.text[at:colon]), Value{v.text[colon+1 : end]}) {
				return
			}
			at = end + 1
		}
	}
}

// Elements yields an array's elements, and nothing for any other kind.
func (v Value) Elements() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		if v.Kind() != KindArray {
			return
		}
		for i, at := 0, 1; at < len(v.text)-1; i++ {
			end := canonical.ValueEnd(v.text, at)
			if !yield(i, Value{v.text[at:end]}) {
				return
			}
			at = end + 1
		}
	}
}

// Depth counts nested arrays and objects, the outermost as 1.
func (v Value) Depth() int {
	if kind := v.Kind(); kind != KindObject && kind != KindArray {
		return 0
	}
	_, depth := canonical.EnclosedEnd(v.text, 0)
	return depth
}
