// Package regex finds the same matches as package regexp.
package regex

import (
	"iter"
	"regexp"
)

// Span is the byte range of a match.
type Span struct{ Start, End int }

// A Canceller ends a search early. Once cancelled it must stay so, and the
// search's result then means nothing. It may be nil.
type Canceller interface{ Cancelled() bool }

// Regexp is a compiled pattern. It is safe for concurrent use.
type Regexp struct{ plain *regexp.Regexp }

// Compile has the syntax and the errors of regexp.Compile.
func Compile(pattern string) (*Regexp, error) {
	plain, err := regexp.Compile(pattern)
	return &Regexp{plain}, err
}

// Match reports whether text holds a match.
func (re *Regexp) Match(text string, _ Canceller) bool { return re.plain.MatchString(text) }

// All yields the matches of regexp's FindAllStringIndex.
func (re *Regexp) All(text string, _ Canceller) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for _, match := range re.plain.FindAllStringIndex(text, -1) {
			if !yield(Span{match[0], match[1]}) {
				return
			}
		}
	}
}
