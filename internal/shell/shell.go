// Package shell says what a command line would run, and which files it would touch.
// It runs nothing and reads no disk.
package shell

import (
	"regexp"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
)

// Script is what one command line would do.
type Script struct {
	Commands []Command
	Files    []File
}

// Command is one program with its arguments. A wrapper and what it starts are a Command each.
type Command struct {
	// Program has no folder. It is empty for a redirection alone, and for text that could not be read.
	Program   string
	Args      []string
	Flags     []string
	Operands  []string
	Redirects []Redirect
	// PipedFrom has the programs whose output reaches it, by a pipe or a substitution.
	PipedFrom []string
	// Through has the wrappers that start it, outermost first.
	Through []string
	// HasComputedArgs is set if an argument has a part such as $NAME, whose value is not known.
	HasComputedArgs bool
	Unknown         Unknown
}

// Redirect has a file, a descriptor or the text of a here-document as its target.
type Redirect struct {
	Operator string
	Target   string
}

// Unknown says why only running a command would show what it runs.
type Unknown string

// The values of Command.Unknown.
const (
	ComputedProgram Unknown = "computed_program"
	ComputedCode    Unknown = "computed_code"
	Eval            Unknown = "eval"
	InlineCode      Unknown = "inline_code"
	ParseError      Unknown = "parse_error"
	TooComplex      Unknown = "too_complex"
)

// Effect is what happens to a file.
type Effect int

// The effects from Writes on are kinds of writing.
const (
	Reads Effect = iota
	// Names is an argument of a program of which it is not known what it does to files.
	Names
	Runs
	Writes
	Deletes
	Empties
	Downloads
	// Reverts is an argument that git takes for a file if there is one, and else for a branch.
	Reverts
	// Blanks writes nothing to a file, which empties it if there is one.
	Blanks
)

// IsWriting reports whether the file is changed.
func (e Effect) IsWriting() bool { return e >= Writes }

// NeedsFile reports whether the effect is only on a file that exists.
func (e Effect) NeedsFile() bool { return e >= Reverts }

// File is one effect on one path.
type File struct {
	Effect Effect
	// Path is spelt as the system would get it, after its folder. It can have wildcards, and ** for all that
	// is below a folder. It starts with UnknownPlace if a part of it is computed.
	Path string
}

// UnknownPlace starts a path that could lead anywhere.
const UnknownPlace = "?"

// A script that is longer, or that expands to more, is TooComplex.
const (
	maxScriptBytes = 1 << 20
	maxWork        = 8 << 20
	// stepWork is what a statement or a file costs beside its text. It allows some thousands of commands.
	stepWork = 256
	maxDepth = 16
)

// Parse reads a command line as Bash would, in a folder and for a user with that home. It asks exists
// about the folders that a cd leads to. That may say no in doubt, and then the cd is taken as one that can fail.
func Parse(text, folder, home string, exists func(path string) bool) Script {
	r := &reader{
		contents: map[string]string{}, links: map[string]string{}, functions: map[string][]*function{}, made: map[string]bool{}, exists: exists,
	}
	start := scope{folders: []string{folder}, variables: map[string]expand.Variable{"HOME": scalar(home)}}
	if strings.ContainsAny(text, marks+"\x00") {
		r.cannotRead(ParseError, setting{})
	}
	r.uncalledFunctions(r.script(text, start, setting{stdin: stream{text: terminal}}).either())
	if r.work > maxWork {
		r.cannotRead(TooComplex, setting{})
	}
	return r.Script
}

// Unreadable stands for a command line that is no text.
func Unreadable() Script {
	r := &reader{}
	r.cannotRead(ParseError, setting{})
	return r.Script
}

// Text that is not known exactly carries a mark, so that it can pass through Bash's expansions.
// The marks are noncharacters.
const (
	// unknownMark is in text that could be anything.
	unknownMark = "\ufdd0"
	// roughMark is in text that is good enough as a path, such as a date or what find prints, but not as code.
	roughMark = "\ufdd1"
	marks     = unknownMark + roughMark

	unknownOutput = unknownMark + "$(...)"
	someNumber    = "0" + roughMark
	// terminal is the input of a command that nothing is piped into.
	terminal = unknownMark + "$(terminal)"
)

func isExact(text string) bool { return !strings.ContainsAny(text, marks) }

func unmarked(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, unknownMark, ""), roughMark, "")
}

func allUnmarked(texts []string) []string {
	plain := make([]string, len(texts))
	for i, text := range texts {
		plain[i] = unmarked(text)
	}
	return plain
}

// HasWildcard reports whether a shell would take a path for a pattern.
func HasWildcard(path string) bool {
	return strings.ContainsAny(path, "*?") || strings.Contains(path, "[") && strings.Contains(path, "]")
}

// lazyPattern keeps a process that never needs a pattern from compiling it.
func lazyPattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

// among reports whether a word is one of those in a list with spaces between them.
func among(list, word string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}
