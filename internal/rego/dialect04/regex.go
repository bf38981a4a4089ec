package dialect04

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/regolib"
)

// In Rust's patterns \d, \s and \w are classes of Unicode. These are their members, as they go between brackets.
// Each ends with a range or a class, so that a hyphen after it is only a hyphen.
var classes = sync.OnceValue(func() map[string]string {
	members := map[string]string{`\d`: `\p{Nd}`, `\s`: `\t-\r\x{85}\p{Z}`, `\w`: `\pL\pM\p{Nd}\p{Nl}\p{Pc}Ⓐ-ⓩ🄰-🅉🅐-🅩🅰-🆉\x{200c}-\x{200d}`}
	spelt := func(char rune) string {
		if char <= unicode.MaxASCII || !utf8.ValidRune(char) {
			return fmt.Sprintf(`\x{%x}`, char)
		}
		return string(char)
	}
	for _, name := range []string{`\d`, `\s`, `\w`} {
		others, _ := syntax.Parse("[^"+members[name]+"]", syntax.Perl)
		var ranges strings.Builder
		for pair := range slices.Chunk(others.Rune, 2) {
			ranges.WriteString(spelt(pair[0]) + "-" + spelt(pair[1]))
		}
		members[strings.ToUpper(name)] = ranges.String()
	}
	return members
})

var patternTokens = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\[uUb]\{|\\.|\[:\^?[a-z]+:\]|\[\^?\]?|\]|&&|~~|--|\{ *\d+ *(?:, *\d* *)?\}`)
})

const maxAddedBytes = 128 << 10

var (
	errRustSyntax = errors.New(`the pattern has \b{…}, a class inside a class, or one with &&, -- or ~~, which RE2 would misread`)
	errTooWide    = errors.New(`the pattern has too many of \d, \s, \w and their opposites`)
)

// translated spells a pattern for RE2. With isWide its classes reach past ASCII, which makes it slower.
func translated(pattern string, isWide, keepsBoundaries bool) (_ string, err error) {
	if !strings.ContainsAny(pattern, `\[{`) {
		return pattern, nil
	}
	inClass, added := false, 0
	pattern = patternTokens().ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case token[0] == '[' && strings.HasSuffix(token, ":]"):
		case token == `\b{`, inClass && strings.ContainsAny(token[:1], "[&~-"):
			err = errRustSyntax
		case token[0] == '{':
			if !inClass {
				return strings.ReplaceAll(token, " ", "")
			}
		case token[0] != '\\':
			inClass = token[0] == '['
		case token[1] == 'u' || token[1] == 'U':
			if strings.HasSuffix(token, "{") {
				return `\x{`
			}
			return `\x{` + token[2:] + `}`
		case !inClass && strings.ContainsAny(token, "bB<>"):
			if !keepsBoundaries {
				return "(?:)"
			} else if token != `\B` {
				return `\b`
			}
		case added > maxAddedBytes:
			err = errTooWide
		case isWide && classes()[token] != "":
			token = wideClass(token, inClass)
			added += len(token)
		}
		return token
	})
	return pattern, err
}

func wideClass(name string, inClass bool) string {
	switch lower := strings.ToLower(name); {
	case inClass:
		return classes()[name]
	case name == lower:
		return "[" + classes()[name] + "]"
	default:
		return "[^" + classes()[lower] + "]"
	}
}

func needsWideClasses(text string) bool {
	return !regolib.IsASCII(text) || strings.Contains(text, "\v")
}

// withRustPattern is for a built-in that has its pattern and its text at these places.
func withRustPattern(original topdown.BuiltinFunc, patternAt, textAt int) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args operands, iter yield) error {
		given := textOf(args[patternAt])
		pattern, err := translated(given, needsWideClasses(textOf(args[textAt])), true)
		if err != nil {
			return refuse(bctx, err.Error())
		} else if pattern != given {
			args = slices.Clone(args)
			args[patternAt] = ast.StringTerm(pattern)
		}
		err = original(bctx, args, iter)
		// Rust may well take a pattern that RE2 does not, so its rule must never be skipped.
		if failure, isOwn := err.(*topdown.Error); isOwn && failure.Code == topdown.BuiltinErr { //nolint:errorlint // One inside a Halt is a later call's.
			return topdown.Halt{Err: err}
		}
		return err
	}
}

// withUnicodeBoundaries decides a match in which \b could stand beside a letter that RE2 does not take for one.
func withUnicodeBoundaries(match topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args operands, iter yield) error {
		given, text := textOf(args[0]), textOf(args[1])
		if regolib.IsASCII(text) {
			return match(bctx, args, iter)
		}
		pattern, _ := translated(given, true, true)
		unbounded, err := translated(given, true, false)
		if err != nil || pattern == unbounded {
			return match(bctx, args, iter)
		}
		// The quick engine checks the pattern, and rules most texts out.
		return match(bctx, operands{ast.StringTerm(unbounded), args[1]}, func(mayMatch *ast.Term) error {
			if mayMatch.Value != ast.Boolean(true) {
				return iter(mayMatch)
			}
			found, err := matchesSlowly(pattern, text, bctx.Cancel)
			if err != nil {
				return refuse(bctx, "regex.match: the pattern is not valid, or it timed out")
			}
			return iter(ast.InternedTerm(found))
		})
	}
}

func isWord(char rune) bool {
	return char == '\u200c' || char == '\u200d' || char >= 0 && unicode.In(char, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic)
}

var programs, _ = lru.New[string, *syntax.Prog](32)

func compiled(pattern string) (*syntax.Prog, error) {
	if program, isKept := programs.Get(pattern); isKept {
		return program, nil
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err == nil && len(program.Inst) < 10_000 {
		programs.Add(pattern, program)
	}
	return program, err
}

// matchesSlowly follows every path through a pattern at once, which is linear in the text.
func matchesSlowly(pattern, text string, cancel topdown.Cancel) (bool, error) {
	program, err := compiled(pattern)
	if err != nil {
		return false, err
	}
	var pending, next []uint32
	seenAt, before := make([]int, len(program.Inst)), rune(-1)
	for at, char := range text + " " {
		if cancel.Cancelled() {
			return false, errors.New("timed out")
		} else if at == len(text) {
			char = -1
		}
		here := syntax.EmptyOpContext(before, char)&^(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) | syntax.EmptyNoWordBoundary
		if isWord(before) != isWord(char) {
			here ^= syntax.EmptyWordBoundary | syntax.EmptyNoWordBoundary
		}
		pending, next = next, pending[:0]
		for pending = append(pending, uint32(program.Start)); len(pending) > 0; {
			index := pending[len(pending)-1]
			if pending = pending[:len(pending)-1]; seenAt[index] > at {
				continue
			}
			switch step := &program.Inst[index]; step.Op {
			case syntax.InstMatch:
				return true, nil
			case syntax.InstAlt, syntax.InstAltMatch:
				pending = append(pending, step.Out, step.Arg)
			case syntax.InstCapture, syntax.InstNop, syntax.InstEmptyWidth:
				if step.Op != syntax.InstEmptyWidth || syntax.EmptyOp(step.Arg)&^here == 0 {
					pending = append(pending, step.Out)
				}
			case syntax.InstFail:
			default:
				if char >= 0 && step.MatchRune(char) {
					next = append(next, step.Out)
				}
			}
			seenAt[index] = at + 1
		}
		before = char
	}
	return false, nil
}
