package rego

import (
	"unicode"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/words"
)

// quickLower is OPA's lower, which most searches of a conversation call on every message.
func quickLower(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
	if text, isText := operands[0].Value.(ast.String); isText {
		return iter(ast.StringTerm(toLower(string(text))))
	}
	return topdown.GetBuiltin(ast.Lower.Name)(bctx, operands, iter)
}

// toLower is strings.ToLower, which searches Unicode's tables for every character of a
// text that is not all ASCII.
func toLower(text string) string {
	lowered := make([]byte, 0, len(text))
	for at := 0; at < len(text); {
		if size := len(lowered); text[at] < utf8.RuneSelf && at+words.Size <= len(text) && size+words.Size <= cap(lowered) {
			word := words.At(text, at)
			words.Put(lowered[:cap(lowered)], size, word|words.Between(word, 'A', 'Z')>>2)
			if word&words.Marks == 0 {
				lowered, at = lowered[:size+words.Size], at+words.Size
				continue
			}
			ascii := words.First(word & words.Marks)
			lowered, at = lowered[:size+ascii], at+ascii
		}
		if end := caselessEnd(text, at); end > at {
			lowered, at = append(lowered, text[at:end]...), end
			continue
		}
		character, length := utf8.DecodeRuneInString(text[at:])
		if character < 'ß' || character > 'ÿ' {
			character = unicode.ToLower(character)
		}
		lowered, at = utf8.AppendRune(lowered, character), at+length
	}
	return words.Freeze(lowered)
}

// caselessEnd passes the characters from U+3000 to U+9FFF, which are most of Chinese and Japanese.
func caselessEnd(text string, at int) int {
	for at+3 <= len(text) && text[at]-0xe3 <= 0xe9-0xe3 && !utf8.RuneStart(text[at+1]) && !utf8.RuneStart(text[at+2]) {
		at += 3
	}
	return at
}
