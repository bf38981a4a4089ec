package dialect04

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/libacs/libacs/internal/regolib"
)

type (
	operands = []*ast.Term
	yield    = func(*ast.Term) error
)

// Adapt changes a table of built-ins, by their names. Each hands an argument of the wrong type to the original, which refuses it.
func Adapt(functions map[string]topdown.BuiltinFunc) {
	functions["glob.match"] = globMatch(functions["glob.match"], functions["regex.match"])
	functions["regex.match"] = withUnicodeBoundaries(withRustPattern(functions["regex.match"], 0, 1))
	for _, name := range []string{"regex.split", "regex.find_n", "regex.find_all_string_submatch_n"} {
		functions[name] = withRustPattern(functions[name], 0, 1)
	}
	functions["regex.replace"] = withRustPattern(functions["regex.replace"], 1, 0)
	functions["sprintf"] = withPlainNumbers(functions["sprintf"])
	functions["json.marshal"] = withoutHTMLEscapes(functions["json.marshal"])
	functions["upper"], functions["lower"] = withFullCase(functions["upper"], cases.Upper), withFullCase(functions["lower"], cases.Lower)
}

func textOf(term *ast.Term) string {
	text, _ := term.Value.(ast.String)
	return string(text)
}

// withFullCase makes the upper case of ß SS.
func withFullCase(original topdown.BuiltinFunc, caser func(language.Tag, ...cases.Option) cases.Caser) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args operands, iter yield) error {
		if text := textOf(args[0]); !regolib.IsASCII(text) {
			return iter(ast.StringTerm(caser(language.Und).String(text)))
		}
		return original(bctx, args, iter)
	}
}

var htmlEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u2028`, "\u2028", `\u2029`, "\u2029")

func withoutHTMLEscapes(original topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args operands, iter yield) error {
		return original(bctx, args, func(text *ast.Term) error { return iter(ast.StringTerm(htmlEscapes.Replace(textOf(text)))) })
	}
}

var verbs = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[-+# 0-9.]*[a-zA-Z%]`) })

// withPlainNumbers writes a number as its digits where Go would complain of its type, or use an exponent.
func withPlainNumbers(original topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args operands, iter yield) error {
		given, isArray := args[1].Value.(*ast.Array)
		if !isArray || textOf(args[0]) == "" {
			return original(bctx, args, iter)
		}
		var values []*ast.Term
		given.Foreach(func(value *ast.Term) { values = append(values, value) })
		next := -1
		format := verbs().ReplaceAllStringFunc(textOf(args[0]), func(verb string) string {
			if verb == "%%" {
				return verb
			} else if next++; next >= len(values) {
				return verb
			}
			digits, isPlain := plainNumber(values[next], verb)
			if !isPlain {
				return verb
			}
			values[next] = ast.StringTerm(digits)
			width, _, _ := strings.Cut(verb[:len(verb)-1], ".")
			return width + "s"
		})
		return original(bctx, slices.Concat(operands{ast.StringTerm(format), ast.ArrayTerm(values...)}, args[2:]), iter)
	}
}

func plainNumber(value *ast.Term, verb string) (digits string, isPlain bool) {
	number, isNumber := value.Value.(ast.Number)
	float, isInRange := number.Float64()
	isInteger := !strings.ContainsAny(string(number), ".eE")
	if digits = string(number); !isInteger {
		digits = strconv.FormatFloat(float, 'f', -1, 64)
	}
	switch verb[len(verb)-1] {
	case 'v', 's':
		isPlain = true
	case 'd':
		isPlain = !isInteger && !strings.Contains(digits, ".")
	case 'f':
		isPlain = isInteger || !strings.Contains(verb, ".")
	}
	return digits, isPlain && isNumber && isInRange
}
