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
	text := []byte{'{'}
	for i, name := range slices.AppendSeq(slices.Clip(first), slices.Values(slices.Sorted(maps.Keys(m)))) {
		if member, exists := m[name]; exists && (i < len(first) || !slices.Contains(first, name)) {
			if len(text) > 1 {
				text = append(text, ',')
			}
			text = append(append(value.AppendString(text, name), ':'), member...)
		}
	}
	return string(append(text, '}'))
}
