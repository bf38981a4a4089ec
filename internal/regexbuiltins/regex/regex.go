// Package regex finds the same matches as package regexp, faster on long texts.
//
// A prefilter skips to a byte that every match must hold. From there a lazily
// built deterministic automaton finds the end of the leftmost match, and a second
// one, run backwards, finds its start. Only the span of a match goes to regexp,
// and only if its groups are wanted.
package regex

import (
	"errors"
	"iter"
	"regexp"
	"regexp/syntax"
	"sync"
	"unicode/utf8"
)

// Span is the byte range of a match.
type Span struct{ Start, End int }

// A Canceller ends a search early. Once cancelled it must stay so, and the
// search's result then means nothing. It may be nil.
type Canceller interface{ Cancelled() bool }

// Regexp is a compiled pattern. It is safe for concurrent use.
type Regexp struct {
	pattern  string
	groups   int
	filter   *prefilter // nil if no byte is rare enough
	forward  *automaton // nil under Standard, or if the pattern is too large for one
	backward func() *automaton
	plain    func() *regexp.Regexp
	// exact matches a whole text but for one character of context before, after,
	// on both sides or on neither. It gives nil if that is no valid pattern.
	exact [2][2]func() *regexp.Regexp
}

// Compiling cannot be cancelled, and a search for groups keeps a copy of all of
// them at each instruction.
const (
	MaxPatternBytes  = 128 << 10
	maxProgramLength = 1 << 18
	maxGroupSlots    = 1 << 22
)

// ErrTooLarge refuses a valid pattern that would take too much memory.
var ErrTooLarge = errors.New("the pattern is too large")

func (e Engine) compile(pattern string, charge func(bytes int)) (*Regexp, error) {
	if len(pattern) > MaxPatternBytes {
		return nil, ErrTooLarge
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if count := instructions(tree); count > maxProgramLength || count*tree.MaxCap() > maxGroupSlots {
		return nil, ErrTooLarge
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	size := programBytes(program) + 4*len(pattern)
	charge(size)
	standard := func(pattern string) func() *regexp.Regexp {
		return sync.OnceValue(func() *regexp.Regexp {
			charge(size)
			compiled, _ := regexp.Compile(pattern)
			return compiled
		})
	}
	re := &Regexp{pattern: pattern, groups: tree.MaxCap(), plain: standard(pattern)}
	if e == Standard {
		return re, nil
	}
	letters := newAlphabet(program)
	if letters == nil {
		return re, nil
	}
	re.forward = newAutomaton(program, letters, leftmostFirst, charge)
	if !re.forward.anchored {
		re.filter = newPrefilter(tree)
	}
	re.backward = sync.OnceValue(func() *automaton {
		charge(size)
		// The mirror image of a tree that compiled does too.
		mirrored, _ := syntax.Compile(mirror(tree).Simplify())
		return newAutomaton(mirrored, letters, longestFromStart, charge)
	})
	for before, prefix := range []string{`\A(?:`, `\A(?s:.)(?:`} {
		for after, suffix := range []string{`)\z`, `)(?s:.)\z`} {
			re.exact[before][after] = standard(prefix + pattern + suffix)
		}
	}
	return re, nil
}

// String returns the pattern.
func (re *Regexp) String() string { return re.pattern }

// Match reports whether text holds a match.
func (re *Regexp) Match(text string, cancel Canceller) bool {
	if re.forward == nil {
		return re.plain().MatchString(text)
	}
	s := search{re: re, text: text, cancel: cancel, anyMatch: true}
	return s.matchEnd(0) >= 0
}

// All yields the matches of regexp's FindAllStringIndex.
func (re *Regexp) All(text string, cancel Canceller) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		if re.forward == nil {
			for _, bounds := range re.plain().FindAllStringIndex(text, -1) {
				if !yield(Span{bounds[0], bounds[1]}) {
					return
				}
			}
			return
		}
		s := search{re: re, text: text, cancel: cancel}
		for from, previousEnd := 0, -1; from <= len(text); {
			end := s.matchEnd(from)
			if end < 0 {
				return
			}
			start := s.matchStart(from, end)
			// An empty match right after another match does not count.
			if s.spend(matchCost) || (end != previousEnd && !yield(Span{start, end})) {
				return
			}
			if previousEnd = end; end > from {
				from = end
			} else {
				_, size := utf8.DecodeRuneInString(text[from:])
				from += max(size, 1)
			}
		}
	}
}

// AllGroups yields the matches of regexp's FindAllStringSubmatchIndex.
func (re *Regexp) AllGroups(text string, cancel Canceller) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		done := 0
		if re.forward != nil {
			complete := true
			for span := range re.All(text, cancel) {
				bounds := re.groupsOf(text, span)
				if complete = bounds != nil; !complete {
					break
				}
				if done++; (cancel != nil && cancel.Cancelled()) || !yield(bounds) {
					return
				}
			}
			if complete {
				return
			}
		}
		for _, bounds := range re.plain().FindAllStringSubmatchIndex(text, -1)[done:] {
			if !yield(bounds) {
				return
			}
		}
	}
}

// groupsOf returns nil if the pattern cannot be wrapped, as when it ends inside \Q.
func (re *Regexp) groupsOf(text string, span Span) []int {
	if re.groups == 0 {
		return []int{span.Start, span.End}
	}
	// The neighbouring characters decide \b, ^ and $.
	_, before := utf8.DecodeLastRuneInString(text[:span.Start])
	_, after := utf8.DecodeRuneInString(text[span.End:])
	exact := re.exact[min(before, 1)][min(after, 1)]()
	if exact == nil {
		return nil
	}
	bounds := exact.FindStringSubmatchIndex(text[span.Start-before : span.End+after])
	if bounds == nil {
		return nil
	}
	for i, bound := range bounds {
		if bound >= 0 {
			bounds[i] += span.Start - before
		}
	}
	bounds[0], bounds[1] = span.Start, span.End
	return bounds
}

// Expand is regexp's ExpandString, for bounds from AllGroups.
func (re *Regexp) Expand(dst []byte, template, text string, bounds []int) []byte {
	return re.plain().ExpandString(dst, template, text, bounds)
}

// instructions estimates the length of a tree's program without building it.
func instructions(tree *syntax.Regexp) int {
	count := 1
	if tree.Op == syntax.OpLiteral {
		count = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		count += instructions(sub)
	}
	if tree.Op == syntax.OpRepeat {
		count *= max(1, tree.Min, tree.Max)
	}
	return count
}
