package cedar

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/wire"
)

var slotOrSkipped = regexp.MustCompile(`\?(?:principal|resource)\b|` + stringOrComment.String())

// supported reports whether a file is free of the forms of Cedar that cedar-go
// would take for a syntax error.
func (c *compiler) supported(file load.File) bool {
	if strings.HasPrefix(strings.TrimSpace(file.Text), "{") {
		c.problem(wire.Position{File: file.Name}, "policies in Cedar's JSON format are not supported; write them as Cedar text")
		return false
	}
	for _, span := range slotOrSkipped.FindAllStringIndex(file.Text, -1) {
		if before, match := file.Text[:span[0]], file.Text[span[0]:span[1]]; match[0] == '?' {
			line := before[strings.LastIndexByte(before, '\n')+1:]
			at := wire.Position{File: file.Name, Line: 1 + strings.Count(before, "\n"), Column: 1 + utf8.RuneCountInString(line)}
			c.problem(at, "Cedar templates are not supported; write a policy for each link, with its entity in place of %s", match)
			return false
		}
	}
	return true
}
