package cedar

import (
	"regexp"
	"strings"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/wire"
)

// cedar-go's parsers recurse without a limit, and a stack overflow ends the
// host's process. Brackets and long chains of operators both recurse.
const (
	maxNesting        = 100
	maxStatementBytes = 256 << 10
)

var stringOrComment = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"?|//[^\n]*|/\*.*?(?:\*/|$)`)

// withinLimits reports whether a file in Cedar's syntax is safe to parse.
func (c *compiler) withinLimits(file load.File) bool {
	code := stringOrComment.ReplaceAllStringFunc(file.Text, func(skipped string) string {
		return strings.Repeat("\n", strings.Count(skipped, "\n"))
	})
	at, depth, length := wire.Position{File: file.Name, Line: 1}, 0, 0
	for _, character := range []byte(code) {
		switch length++; character {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case ';':
			length = 0
		case '\n':
			at.Line++
		}
		if depth > maxNesting {
			c.problem(at, "brackets are nested more than %d deep", maxNesting)
			return false
		}
		if length > maxStatementBytes {
			c.problem(at, "a statement is over %d bytes, not counting strings and comments", maxStatementBytes)
			return false
		}
	}
	return true
}
