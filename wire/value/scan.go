package value

import (
	"strings"
	"unsafe"
)

// These functions step over canonical text, which is valid and has no white
// space. Each takes the offset of a value and returns the offset just past it.

func valueEnd(text string, at int) int {
	switch text[at] {
	case '"':
		return stringEnd(text, at)
	case '{', '[':
		end, _ := containerEnd(text, at)
		return end
	}
	for at < len(text) && text[at] != ',' && text[at] != '}' && text[at] != ']' {
		at++
	}
	return at
}

func stringEnd(text string, at int) int {
	for {
		at += 1 + strings.IndexByte(text[at+1:], '"')
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

func containerEnd(text string, at int) (end, deepest int) {
	for depth := 0; ; {
		switch text[at] {
		case '"':
			at = stringEnd(text, at)
			continue
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1, deepest
			}
		}
		at++
	}
}

// freeze turns a buffer that nothing writes to again into a string, without the
// copy that would double a large snapshot.
func freeze(buffer []byte) string {
	return unsafe.String(unsafe.SliceData(buffer), len(buffer))
}
