package regolib

import (
	"errors"
	"strings"
	"unicode"

	"github.com/open-policy-agent/opa/v1/ast"
)

func normalizeBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	text, err := asString(args[0], "the text")
	if err != nil {
		return nil, err
	}
	text, err = newNormalizer(0, c).normalize(text)
	return ast.StringTerm(text), err
}

// containsAnyBuiltin looks for phrases in every reading of a value's strings.
func containsAnyBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	phrases, err := parseList(args[1], "phrases", parsePhrase)
	if err != nil {
		return nil, err
	}
	// Values are joined without their keys, so that a phrase split over a list of
	// strings is still found.
	var keys, values strings.Builder
	collectStrings(args[0], &keys, &values)
	text := values.String() + keys.String()

	var doubts reading
	for how := range readings {
		if how&^doubts != 0 {
			continue
		}
		n := newNormalizer(how, c)
		if found, err := n.containsAny(text, phrases); found || err != nil {
			return ast.InternedTerm(found), err
		}
		doubts |= n.doubts
	}
	return ast.InternedTerm(false), nil
}

func parsePhrase(term *ast.Term) (string, error) {
	phrase, err := asString(term, "a phrase")
	if err == nil && strings.TrimSpace(phrase) == "" {
		err = errors.New("a phrase must not be blank")
	}
	return phrase, err
}

func collectStrings(term *ast.Term, keys, values *strings.Builder) {
	switch value := term.Value.(type) {
	case ast.String:
		values.WriteString(string(value))
		values.WriteByte(' ')
	case ast.Object:
		value.Foreach(func(key, child *ast.Term) {
			collectStrings(key, keys, keys)
			collectStrings(child, keys, values)
		})
	case *ast.Array, ast.Set:
		elements, _ := asList(term, "")
		for _, element := range elements {
			collectStrings(element, keys, values)
		}
	}
}

func (n *normalizer) containsAny(text string, phrases []string) (bool, error) {
	text, err := n.normalize(text)
	if err != nil {
		return false, err
	}
	text = strings.Map(comparisonForm, text)
	letters := strings.Map(withoutPunctuation, text)
	for _, phrase := range phrases {
		if phrase, err = n.normalize(phrase); err != nil {
			return false, err
		}
		// Punctuation counts only for a phrase that has some of its own.
		searched := text
		if phrase = strings.Map(comparisonForm, phrase); strings.Map(withoutPunctuation, phrase) == phrase {
			searched = letters
		}
		if strings.Contains(searched, phrase) {
			return true, nil
		}
	}
	return false, nil
}

// comparisonForm drops spaces, because a zero-width character may stand between
// words or inside one, and merges the look-alikes within ASCII.
func comparisonForm(char rune) rune {
	switch char {
	case ' ':
		return -1
	case 'l', '1':
		return 'i'
	case '0':
		return 'o'
	}
	return char
}

func withoutPunctuation(char rune) rune {
	if unicode.IsLetter(char) || unicode.IsNumber(char) || unicode.IsMark(char) {
		return char
	}
	return -1
}
