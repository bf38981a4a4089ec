package rego

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gobwas/glob"
	"github.com/gobwas/glob/syntax"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	opabuiltins "github.com/open-policy-agent/opa/v1/topdown/builtins"

	"github.com/libacs/libacs/internal/regexbuiltins/regex"
)

var opaGlobMatch = topdown.GetBuiltin("glob.match")

// linearGlobMatch runs a glob as a regular expression. OPA's matcher backtracks, so
// even a fixed pattern such as **/a/**/b/* never finishes with a long enough text.
// It still gets the cases that are quick, and those that it will refuse.
func linearGlobMatch(engine regex.Engine, bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
	pattern, subject := text(operands[0]), text(operands[2])
	_, isText := operands[2].Value.(ast.String)
	if !isText || backtracksLittle(pattern, subject) {
		return opaGlobMatch(bctx, operands, iter)
	}
	separators, err := globSeparators(operands[1].Value)
	if err == nil {
		_, err = glob.Compile(pattern)
	}
	if err != nil {
		return opaGlobMatch(bctx, operands, iter)
	}
	compiled, err := engine.Compile(globExpression(pattern, separators))
	if err != nil {
		return capBreach("glob.match", patternLimit, bctx)
	}
	matched := compiled.Match(subject, bctx.Cancel)
	if bctx.Cancel.Cancelled() {
		return errCancelled
	}
	return iter(ast.InternedTerm(matched))
}

func backtracksLittle(pattern, subject string) bool {
	const short = 128
	stars := strings.Count(pattern, "*") - strings.Count(pattern, "**")
	return len(pattern) <= short && strings.Count(pattern, "{") <= 1 && (stars == 0 || stars <= 3 && len(subject) <= short)
}

func globSeparators(operand ast.Value) ([]rune, error) {
	if _, none := operand.(ast.Null); none {
		return nil, nil
	}
	separators, err := opabuiltins.RuneSliceOperand(operand, 2)
	if len(separators) == 0 {
		separators = []rune{'.'}
	}
	return separators, err
}

// globExpression translates a valid glob.
func globExpression(pattern string, separators []rune) string {
	single := "."
	if len(separators) > 0 {
		single = "[^" + classMembers(string(separators)) + "]"
	}
	fixed := map[syntax.TokenType]string{
		syntax.Any: single + "*", syntax.Super: ".*", syntax.Single: single,
		syntax.RangeOpen: "[", syntax.Not: "^", syntax.RangeBetween: "-", syntax.RangeClose: "]",
		syntax.TermsOpen: "(?:", syntax.TermSeparator: "|", syntax.TermsClose: ")",
	}
	var expression strings.Builder
	tokens, inClass := syntax.NewLexer(pattern), false
	for token := tokens.Next(); token.Type != syntax.EOF && expression.Len() <= regex.MaxPatternBytes; token = tokens.Next() {
		inClass = token.Type == syntax.RangeOpen || inClass && token.Type != syntax.RangeClose
		translated, isFixed := fixed[token.Type]
		if !isFixed && inClass {
			translated = classMembers(token.Data)
		} else if !isFixed {
			translated = regexp.QuoteMeta(token.Data)
		}
		expression.WriteString(translated)
	}
	return `(?s)\A` + expression.String() + `\z`
}

func classMembers(members string) string {
	var escaped strings.Builder
	for _, member := range members {
		fmt.Fprintf(&escaped, `\x{%x}`, member)
	}
	return escaped.String()
}
