package regolib

import (
	"unicode"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/wire"
)

// Position is where OPA found something. It is zero for a nil location.
func Position(location *ast.Location) wire.Position {
	if location == nil {
		return wire.Position{}
	}
	return wire.Position{File: location.File, Line: location.Row, Column: location.Col}
}

// IsASCII reports whether a built-in can do without the rules of Unicode.
func IsASCII(text string) bool {
	for i := range len(text) {
		if text[i] > unicode.MaxASCII {
			return false
		}
	}
	return true
}
