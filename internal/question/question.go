// Package question words an escalation for a person.
package question

import (
	"fmt"
	"strings"

	"github.com/libacs/libacs/internal/printable"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A value shares its bytes out among its members, and each gets at least a few.
const shownBytes, leastBytes = 8 << 10, 256

// Text shows what would be approved, with nothing in it that could hide or pose as another line.
func Text(point wire.Point, reason, message string, snapshot value.Value) string {
	lines := []string{"Approval required for " + string(point)}
	if reason != "" {
		lines[0] += ": " + cut(reason, shownBytes)
	}
	if message != "" {
		lines = append(lines, cut(message, shownBytes))
	}
	if call := snapshot.Get("tool_call"); call.Exists() {
		lines = append(lines, "Tool: "+cut(call.Get("name").Str(), leastBytes), "Arguments: "+abridged(call.Get("args"), shownBytes))
	}
	if result := snapshot.Get("tool_result"); result.Exists() {
		lines = append(lines, "Result to release: "+abridged(result, shownBytes))
	}
	for i, line := range lines {
		lines[i] = printable.Escape(line, "")
	}
	return strings.Join(lines, "\n")
}

// abridged keeps every key, so that a long value cannot push another out of sight.
func abridged(v value.Value, room int) string {
	var names []string
	var children []value.Value
	for name, member := range v.Members() {
		names, children = append(names, cut(value.String(name).JSON(), leastBytes)+":"), append(children, member)
	}
	for _, element := range v.Elements() {
		names, children = append(names, ""), append(children, element)
	}
	// A long list of small things has no key to keep.
	if v.Size() <= room || children == nil || v.Kind() == value.KindArray && len(children)*leastBytes > max(room, shownBytes) {
		return cut(v.JSON(), room)
	}
	for i, child := range children {
		names[i] += abridged(child, max(room/len(children), leastBytes))
	}
	text := v.JSON()
	return text[:1] + strings.Join(names, ",") + text[len(text)-1:]
}

func cut(text string, room int) string {
	if len(text) <= room {
		return text
	}
	return fmt.Sprintf("%s [%d MORE BYTES NOT SHOWN]", strings.ToValidUTF8(text[:room], ""), len(text)-room)
}
