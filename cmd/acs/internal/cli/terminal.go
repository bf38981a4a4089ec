package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/libacs/libacs/internal/printable"
	"github.com/libacs/libacs/wire"
)

// Style is an ANSI graphic rendition.
type Style string

// The styles in use.
const (
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// DecisionStyle returns the colour of a decision.
func DecisionStyle(decision wire.Decision) Style {
	switch decision {
	case wire.Allow:
		return Green
	case wire.Transform:
		return Cyan
	case wire.Warn, wire.Escalate:
		return Yellow
	}
	return Red
}

// Painted is text that is already safe to print.
type Painted string

// Terminal writes reports for people, in colour if they go to a terminal.
type Terminal struct {
	out    io.Writer
	colour bool
}

// NewTerminal returns a Terminal that writes to out.
func NewTerminal(out io.Writer) Terminal {
	return Terminal{out, IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Paint makes text safe and gives it a style.
func (t Terminal) Paint(s Style, text string) Painted {
	if !t.colour {
		return Painted(Safe(text))
	}
	return Painted("\x1b[" + string(s) + "m" + Safe(text) + "\x1b[0m")
}

// Printf makes every argument safe, except numbers and what Paint returned.
func (t Terminal) Printf(format string, args ...any) {
	for i, arg := range args {
		switch arg.(type) {
		case Painted, int, int64, uint64, float64:
		default:
			args[i] = Safe(fmt.Sprint(arg))
		}
	}
	fmt.Fprintf(t.out, format, args...)
}

// PrintError prints an error, with a line for each diagnostic of a *wire.Error.
func (t Terminal) PrintError(err error) {
	label := t.Paint(Red, "error:")
	if failure, ok := errors.AsType[*wire.Error](err); ok {
		for _, diagnostic := range failure.Diagnostics {
			t.Printf("%s %s\n", label, diagnostic)
		}
		return
	}
	t.Printf("%s %s\n", label, Painted(printable.Escape(strings.TrimSpace(err.Error()), "\n\t")))
}

// Safe returns text that can only stand for itself on one line.
func Safe(text string) string { return printable.Escape(text, "") }

// PrintJSON writes a report for programs.
func PrintJSON(out io.Writer, report any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := io.WriteString(out, printable.Escape(text.String(), "\n"))
	return err
}

// Count returns "1 test" or "2 tests".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
