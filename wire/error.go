package wire

import (
	"fmt"
	"strings"
)

// Position is a place in a manifest or policy file. Lines and columns count
// from 1; 0 means unknown.
type Position struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// String returns file:line:column, as far as they are known.
func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Diagnostic tells a developer what went wrong and where. It names types and
// places, never snapshot values.
type Diagnostic struct {
	// Step is the part of an evaluation that failed, and empty at load.
	Step    string `json:"step,omitempty"`
	Message string `json:"message"`
	Position
}

// String returns the message, after its position if it has one.
func (d Diagnostic) String() string {
	if d.File == "" {
		return d.Message
	}
	return d.Position.String() + ": " + d.Message
}

// Error is a failure with a reserved reason for programs and diagnostics for
// people.
type Error struct {
	Reason      string
	Diagnostics []Diagnostic
}

// Error returns "runtime_error:<code>: <detail>", with a line per diagnostic.
func (e *Error) Error() string {
	lines := make([]string, len(e.Diagnostics))
	for i, diagnostic := range e.Diagnostics {
		lines[i] = diagnostic.String()
	}
	return e.Reason + ": " + strings.Join(lines, "\n")
}
