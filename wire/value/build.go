package value

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/libacs/libacs/internal/canonical"
	"github.com/libacs/libacs/internal/words"
)

// Null returns the JSON null.
func Null() Value { return Value{"null"} }

// Bool returns a JSON boolean.
func Bool(b bool) Value { return Value{strconv.FormatBool(b)} }

// Int returns a JSON integer.
func Int(n int64) Value { return Value{strconv.FormatInt(n, 10)} }

// Float returns a JSON number with a fraction or exponent. It is absent for NaN
// and the infinities, which JSON cannot hold.
func Float(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Value{}
	}
	return Value{canonical.Freeze(appendFloat(nil, f))}
}

// String returns a JSON string. Invalid UTF-8 becomes U+FFFD.
func String(s string) Value {
	return Value{canonical.Freeze(AppendString(make([]byte, 0, len(s)+2), s))}
}

// AppendString appends the canonical text of String(s).
func AppendString(dst []byte, s string) []byte {
	dst = append(slices.Grow(dst, len(s)+len(`""`)), '"')
	unwritten := 0
	for at := 0; at < len(s); {
		if at+words.Size <= len(s) {
			other := notPlain(words.At(s, at))
			if at += words.First(other); other == 0 {
				continue
			}
		}
		character, size := utf8.DecodeRuneInString(s[at:])
		if at += size; character < ' ' || character == '"' || character == '\\' || character == utf8.RuneError {
			dst, unwritten = appendCharacter(append(dst, s[unwritten:at-size]...), character), at
		}
	}
	return append(append(dst, s[unwritten:]...), '"')
}

// Array returns a JSON array. An absent element becomes null.
func Array(elements ...Value) Value {
	text := []byte{'['}
	for i, element := range elements {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, element.JSON()...)
	}
	return Value{canonical.Freeze(append(text, ']'))}
}

// Strings returns a JSON array of strings.
func Strings(texts []string) Value {
	elements := make([]Value, len(texts))
	for i, text := range texts {
		elements[i] = String(text)
	}
	return Array(elements...)
}

// Object returns a JSON object without the absent members. Names must be valid
// UTF-8.
func Object(members map[string]Value) Value {
	names, size := make([]string, 0, 16), len("{}")
	for name, member := range members {
		if member.Exists() {
			names, size = append(names, name), size+len(name)+len(member.text)+len(`"":,`)
		}
	}
	slices.Sort(names)
	text := append(make([]byte, 0, size), '{')
	for _, name := range names {
		if len(text) > 1 {
			text = append(text, ',')
		}
		text = append(append(AppendString(text, name), ':'), members[name].text...)
	}
	return Value{canonical.Freeze(append(text, '}'))}
}

// With returns the object v with one member set, or removed if member is absent.
func (v Value) With(name string, member Value) Value {
	text := append(make([]byte, 0, len(v.text)+len(name)+len(member.text)+len(`{"":,}`)), '{')
	add := func(key string, added Value) {
		if added.Exists() {
			text = append(append(append(AppendString(text, key), ':'), added.text...), ',')
		}
	}
	for key, other := range v.Members() {
		if key >= name {
			add(name, member)
			member = Value{}
		}
		if key != name {
			add(key, other)
		}
	}
	add(name, member)
	return Value{canonical.Freeze(append(bytes.TrimSuffix(text, []byte{','}), '}'))}
}

// WithIndex returns the array v with the element at index replaced.
func (v Value) WithIndex(index int, replacement Value) Value {
	var elements []Value
	for i, element := range v.Elements() {
		if i == index {
			element = replacement
		}
		elements = append(elements, element)
	}
	return Array(elements...)
}
