// Package printable makes untrusted text fit to show to a person.
package printable

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Escape spells out the characters with which text could move the cursor, start a line, hide itself or reorder
// its neighbours, apart from those to keep. It uses JSON's spelling, so JSON text stays JSON and keeps its value.
func Escape(text, keep string) string {
	var escaped strings.Builder
	for _, r := range text {
		if isVisible(r) || strings.ContainsRune(keep, r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

// isVisible lets through the two variation selectors that emoji use. The others,
// and fillers such as U+3164, count as graphic but draw nothing.
func isVisible(r rune) bool {
	return r == '\ufe0e' || r == '\ufe0f' ||
		unicode.IsGraphic(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
