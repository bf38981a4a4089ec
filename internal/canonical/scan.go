// Package canonical reads the text of a value.Value, which is valid JSON without white space.
// Its functions take the offset of a value, and return the offset just past it.
package canonical

import (
	"strings"

	"github.com/libacs/libacs/internal/words"
)

// ValueEnd steps over any value.
func ValueEnd(text string, at int) int {
	switch text[at] {
	case '"', '{', '[':
		end, _ := EnclosedEnd(text, at)
		return end
	}
	for at < len(text) && text[at] != ',' && text[at] != '}' && text[at] != ']' {
		at++
	}
	return at
}

// StringEnd steps over a string.
func StringEnd(text string, at int) int {
	at++
	// Names and short values end within the first word.
	if at+words.Size <= len(text) {
		word := words.At(text, at)
		if first := words.First(words.Equal(word, '"') | words.Equal(word, '\\')); first < words.Size && text[at+first] == '"' {
			return at + first + 1
		}
	}
	for at += strings.IndexByte(text[at:], '"'); isEscaped(text, at); {
		at = nextLikelyEnd(text, at+1)
	}
	return at + 1
}

func isEscaped(text string, at int) bool {
	backslashes := 0
	for text[at-1-backslashes] == '\\' {
		backslashes++
	}
	return backslashes%2 == 1
}

// nextLikelyEnd finds a quote, passing over most that have a single backslash before them.
// A text with one escaped quote tends to have many, and stopping at each is slow.
func nextLikelyEnd(text string, at int) int {
	for stop := min(at+256, len(text)-words.Size); at <= stop; at += words.Size - 2 {
		word := words.At(text, at-2)
		backslashes := words.Equal(word, '\\')
		if ends := words.Equal(word, '"') &^ (backslashes << 8 &^ (backslashes << 16)) >> 16; ends != 0 {
			return at + words.First(ends)
		}
	}
	return at + strings.IndexByte(text[at:], '"')
}

// EnclosedEnd steps over a string, an array or an object, and also returns its depth.
func EnclosedEnd(text string, start int) (end, depth int) {
	if len(text)-start >= minRemembered {
		if known := knownExtent(text[start:]); known != nil {
			return start + known.size, known.depth
		}
	}
	if text[start] == '"' {
		end = StringEnd(text, start)
	} else {
		end, depth = containerEnd(text, start)
	}
	if end-start >= minRemembered {
		rememberExtent(text[start:end], depth)
	}
	return end, depth
}

func containerEnd(text string, at int) (end, depth int) {
	for at++; ; {
		switch text[at] {
		case '"', '{', '[':
			var inner int
			at, inner = EnclosedEnd(text, at)
			depth = max(depth, inner)
		case '}', ']':
			return at + 1, depth + 1
		default:
			at++
		}
	}
}
