// Package regexbuiltins has faster versions of OPA's regex built-ins. They give
// OPA's answers and errors, and also stop when an evaluation is cancelled.
package regexbuiltins

import (
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regexbuiltins/regex"
	"github.com/libacs/libacs/wire"
)

// Replacements returns implementations by built-in name. Their errors are bare,
// like those of a function given to topdown.RegisterBuiltinFunc.
func Replacements(engine regex.Engine) map[string]topdown.BuiltinFunc {
	table := map[string]topdown.BuiltinFunc{}
	for builtin, function := range map[*ast.Builtin]function{
		ast.RegexMatch:                 match,
		ast.RegexMatchDeprecated:       match,
		ast.RegexSplit:                 split,
		ast.RegexFind:                  find,
		ast.RegexFindAllStringSubmatch: findGroups,
		ast.RegexReplace:               replace,
	} {
		table[builtin.Name] = cancellable(builtin.Name, engine, function)
	}
	return table
}

type function func(engine regex.Engine, cancel regex.Canceller, operands []*ast.Term) (*ast.Term, error)

// cancellable keeps the result of a search that was cut short from being used.
func cancellable(name string, engine regex.Engine, function function) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		result, err := function(engine, bctx.Cancel, operands)
		if err != nil {
			return err
		}
		if bctx.Cancel != nil && bctx.Cancel.Cancelled() {
			return topdown.Halt{Err: &topdown.Error{Code: topdown.CancelErr, Message: name + ": timed out before finishing"}}
		}
		return iter(result)
	}
}

func stringOperands(operands []*ast.Term) (texts [3]string, err error) {
	for i, operand := range operands {
		text, err := builtins.StringOperand(operand.Value, i+1)
		if err != nil {
			return texts, err
		}
		texts[i] = string(text)
	}
	return texts, nil
}

// search is the operands (pattern, text) or (pattern, text, limit).
type search struct {
	*regex.Regexp
	text  string
	limit int // negative for none
}

func parseSearch(engine regex.Engine, operands []*ast.Term) (search, error) {
	texts, err := stringOperands(operands[:2])
	s := search{text: texts[1]}
	if err == nil && len(operands) > 2 {
		s.limit, err = builtins.IntOperand(operands[2].Value, 3)
	}
	if err == nil {
		s.Regexp, err = engine.Compile(texts[0])
	}
	return s, err
}

func match(engine regex.Engine, cancel regex.Canceller, operands []*ast.Term) (*ast.Term, error) {
	s, err := parseSearch(engine, operands[:2])
	if err != nil {
		return nil, err
	}
	return ast.InternedTerm(s.Match(s.text, cancel)), nil
}

func split(engine regex.Engine, cancel regex.Canceller, operands []*ast.Term) (*ast.Term, error) {
	s, err := parseSearch(engine, operands[:2])
	if err != nil {
		return nil, err
	}
	if s.text == "" && s.String() != "" {
		return ast.ArrayTerm(operands[1]), nil
	}
	var pieces []*ast.Term
	var last regex.Span
	for separator := range s.All(s.text, cancel) {
		if separator.End > 0 {
			pieces = append(pieces, ast.StringTerm(s.text[last.End:separator.Start]))
		}
		last = separator
	}
	if last.Start < len(s.text) {
		pieces = append(pieces, ast.StringTerm(s.text[last.End:]))
	}
	return ast.ArrayTerm(pieces...), nil
}

func find(engine regex.Engine, cancel regex.Canceller, operands []*ast.Term) (*ast.Term, error) {
	s, err := parseSearch(engine, operands[:3])
	if err != nil || s.limit == 0 {
		return ast.InternedEmptyArray, err
	}
	var matches []*ast.Term
	for span := range s.All(s.text, cancel) {
		if matches = append(matches, ast.StringTerm(s.text[span.Start:span.End])); len(matches) == s.limit {
			break
		}
	}
	return ast.ArrayTerm(matches...), nil
}

func findGroups(engine regex.Engine, cancel regex.Canceller, operands []*ast.Term) (*ast.Term, error) {
	s, err := parseSearch(engine, operands[:3])
	if err != nil || s.limit == 0 {
		return ast.InternedEmptyArray, err
	}
	var matches []*ast.Term
	for bounds := range s.AllGroups(s.text, cancel) {
		groups := make([]*ast.Term, len(bounds)/2)
		for i := range groups {
			groups[i] = ast.StringTerm(s.text[max(bounds[2*i], 0):max(bounds[2*i+1], 0)])
		}
		if matches = append(matches, ast.ArrayTerm(groups...)); len(matches) == s.limit {
			break
		}
	}
	return ast.ArrayTerm(matches...), nil
}

// maxReplacedBytes caps a result, since running out of memory would kill the host.
const maxReplacedBytes = 256 << 20

func replace(engine regex.Engine, cancel regex.Canceller, operands []*ast.Term) (*ast.Term, error) {
	texts, err := stringOperands(operands[:3])
	if err != nil {
		return nil, err
	}
	text, template := texts[0], texts[2]
	re, err := engine.Compile(texts[1])
	if err != nil {
		return nil, err
	}
	var result strings.Builder
	copied, references := 0, strings.Count(template, "$")
	// skip copies the text before a match, and reports whether its replacement fits.
	skip := func(start, end int) bool {
		if result.Cap() == 0 {
			result.Grow(len(text) + 4*len(template))
		}
		result.WriteString(text[copied:start])
		copied = end
		return result.Len()+len(template)+references*(end-start) <= maxReplacedBytes
	}
	if references == 0 {
		for span := range re.All(text, cancel) {
			if !skip(span.Start, span.End) {
				return nil, replacedTooLong()
			}
			result.WriteString(template)
		}
	} else {
		var expanded []byte
		for bounds := range re.AllGroups(text, cancel) {
			if !skip(bounds[0], bounds[1]) {
				return nil, replacedTooLong()
			}
			expanded = re.Expand(expanded[:0], template, text, bounds)
			result.Write(expanded)
		}
	}
	if copied == 0 && result.Len() == 0 {
		return operands[0], nil
	}
	result.WriteString(text[copied:])
	return ast.StringTerm(result.String()), nil
}

func replacedTooLong() error {
	return topdown.Halt{Err: fault.New(wire.PolicyInvocationFailed,
		"regex.replace would go past its cap of %d MiB of text", maxReplacedBytes>>20)}
}
