package regolib

import (
	"errors"
	"fmt"
	"regexp/syntax"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/regexbuiltins/regex"
)

// A detector is one entry of a list of patterns.
type detector struct {
	pattern *regex.Regexp
	// onKeys makes the pattern select members by name, to be redacted whole.
	onKeys bool
	// cardsOnly narrows each match to the card numbers in it.
	cardsOnly bool
}

func (c call) parseDetector(term *ast.Term) (d detector, err error) {
	if _, isObject := term.Value.(ast.Object); isObject {
		options, err := asOptions(term, "a pattern", "pattern", "key", "check")
		if err != nil {
			return d, err
		}
		pattern, key, check := member(options, "pattern"), member(options, "key"), member(options, "check")
		d.onKeys, d.cardsOnly, term = key != nil, check != nil, pattern
		switch {
		case (pattern == nil) == (key == nil):
			return d, errors.New(`a pattern object has either "pattern" or "key"`)
		case d.cardsOnly && (d.onKeys || !check.Equal(ast.StringTerm("card"))):
			return d, errors.New(`"check" can only be "card", beside "pattern"`)
		case d.onKeys:
			term = key
		}
	}
	source, err := asString(term, "a pattern")
	if err != nil {
		return d, err
	}
	d.pattern, err = c.regexes.Compile(source)
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		// The rest of the error quotes the pattern, which may come from a snapshot.
		return d, fmt.Errorf("not a valid regular expression: %s", invalid.Code)
	}
	return d, err
}

func (d detector) appendSpans(spans []regex.Span, text string, cancel topdown.Cancel) []regex.Span {
	if d.onKeys {
		return spans
	}
	for match := range d.pattern.All(text, cancel) {
		if d.cardsOnly {
			spans = appendCards(spans, text, match)
		} else if match.Start < match.End {
			spans = append(spans, match)
		}
	}
	return spans
}

const minCardDigits, maxCardDigits, minFirstGroup = 13, 19, 4

// appendCards finds each series of whole digit groups that is a card number, so
// that a date or a security code next to one does not hide it.
func appendCards(spans []regex.Span, text string, match regex.Span) []regex.Span {
	digitAt := func(i int) bool { return i >= 0 && i < len(text) && text[i] >= '0' && text[i] <= '9' }
	for start := match.Start; start < match.End; start++ {
		isFraction := digitAt(start-2) && text[start-1] == '.'
		if text[start] < '2' || text[start] > '6' || digitAt(start-1) || isFraction {
			continue
		}
		digits := make([]byte, 0, maxCardDigits)
		for i := start; i < match.End && len(digits) < maxCardDigits; i++ {
			if !digitAt(i) {
				if len(digits) < minFirstGroup {
					break
				}
				continue
			}
			digits = append(digits, text[i]-'0')
			if len(digits) >= minCardDigits && !digitAt(i+1) && passesLuhn(digits) {
				spans = append(spans, regex.Span{Start: start, End: i + 1})
			}
		}
	}
	return spans
}

func passesLuhn(digits []byte) bool {
	sum := 0
	for i, digit := range digits {
		if (len(digits)-i)%2 == 0 {
			digit = digit*2/10 + digit*2%10
		}
		sum += int(digit)
	}
	return sum%10 == 0
}
