package api04

import (
	"maps"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// Members has an object's members as JSON texts. The SDK's objects have an order, which a value does not keep.
type Members map[string]string

// MembersOf returns none for a value that is no object.
func MembersOf(object value.Value) Members {
	members := Members{}
	for name, member := range object.Members() {
		members[name] = member.JSON()
	}
	return members
}

// JSON writes the named members first, and then the others in order.
func (m Members) JSON(first ...string) string {
	text, written := append(make([]byte, 0, 128), '{'), 0
	write := func(name, member string) {
		if written++; written > 1 {
			text = append(text, ',')
		}
		text = append(append(value.AppendString(text, name), ':'), member...)
	}
	for _, name := range first {
		if member, exists := m[name]; exists {
			write(name, member)
		}
	}
	if written < len(m) {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if !slices.Contains(first, name) {
				write(name, m[name])
			}
		}
	}
	return string(append(text, '}'))
}
