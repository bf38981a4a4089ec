package rego

import (
	"fmt"
	"math/big"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/wire"
)

// Running out of memory kills the host, and a timeout is only noticed between
// calls. So no single call may turn a small argument into more than this.
const (
	maxBuiltBytes    = 256 << 20
	maxBuiltElements = 1 << 20
	maxDigits        = 4096
)

// A capCheck reports whether a call stays within its cap. Arguments of the wrong
// type pass, for the built-in to refuse.
type capCheck struct {
	fits  func(args []*ast.Term) bool
	limit string
}

var (
	textLimit   = fmt.Sprintf("%d MiB of text", maxBuiltBytes>>20)
	countLimit  = fmt.Sprintf("%d elements", maxBuiltElements)
	digitsLimit = fmt.Sprintf("%d digits", maxDigits)
)

var argumentCaps = map[string]capCheck{
	"numbers.range":             {func(a []*ast.Term) bool { return rangeFits(a[0], a[1], ast.InternedTerm(1)) }, countLimit},
	"numbers.range_step":        {func(a []*ast.Term) bool { return rangeFits(a[0], a[1], a[2]) }, countLimit},
	"net.cidr_expand":           {cidrFits, countLimit},
	"bits.lsh":                  {shiftFits, digitsLimit},
	"mul":                       {operandsFit, digitsLimit},
	"div":                       {operandsFit, digitsLimit},
	"product":                   {func(a []*ast.Term) bool { return productFits(a[0]) }, digitsLimit},
	"units.parse":               {amountFits, digitsLimit},
	"units.parse_bytes":         {amountFits, digitsLimit},
	"concat":                    {concatFits, textLimit},
	"replace":                   {func(a []*ast.Term) bool { return replacedSize(a[0], a[1], a[2]) <= maxBuiltBytes }, textLimit},
	"strings.replace_n":         {replaceAllFits, textLimit},
	"sprintf":                   {sprintfFits, textLimit},
	"json.marshal":              {marshalFits, textLimit},
	"yaml.marshal":              {marshalFits, textLimit},
	"json.marshal_with_options": {indentedFits, textLimit},
}

// numberParsers can turn a few characters of a snapshot's text, such as
// 1e-999999999, into a number that arithmetic never finishes with.
var numberParsers = []string{"to_number", "json.unmarshal", "yaml.unmarshal", "io.jwt.decode"}

func capArguments(name string, check capCheck, function topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		if !check.fits(operands) {
			return capBreach(name, check.limit, bctx)
		}
		return function(bctx, operands, iter)
	}
}

func capParsedNumbers(name string, function topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		return function(bctx, operands, func(result *ast.Term) error {
			fits := true
			ast.WalkTerms(result, func(term *ast.Term) bool {
				fits = fits && digits(term) <= maxDigits
				return !fits
			})
			if !fits {
				return capBreach(name, digitsLimit, bctx)
			}
			return iter(result)
		})
	}
}

// capBreach halts the evaluation even when built-in errors are not strict.
func capBreach(name, limit string, bctx topdown.BuiltinContext) error {
	return topdown.Halt{Err: wire.ErrorAt(wire.PolicyInvocationFailed, position(bctx.Location),
		"%s would go past its cap of %s", name, limit)}
}

func text(term *ast.Term) string {
	s, _ := term.Value.(ast.String)
	return string(s)
}

// digits bounds the length of a number written without an exponent.
func digits(term *ast.Term) int {
	number, _ := term.Value.(ast.Number)
	return spelledDigits(string(number))
}

func spelledDigits(number string) int {
	at := strings.IndexAny(number, "eE")
	if at < 0 {
		return len(number)
	}
	exponent := strings.TrimLeft(number[at+1:], "+-")
	if end := strings.IndexFunc(exponent, func(r rune) bool { return r < '0' || r > '9' }); end >= 0 {
		exponent = exponent[:end]
	}
	// Out of range gives the largest value, and no digits (a unit such as "Ei") gives 0.
	size, _ := strconv.ParseInt(exponent, 10, 32)
	return len(number) + int(size)
}

func rational(term *ast.Term) (*big.Rat, bool) {
	number, ok := term.Value.(ast.Number)
	if !ok || digits(term) > maxDigits {
		return nil, false
	}
	return new(big.Rat).SetString(string(number))
}

func rangeFits(fromTerm, toTerm, stepTerm *ast.Term) bool {
	from, fromOK := rational(fromTerm)
	to, toOK := rational(toTerm)
	step, stepOK := rational(stepTerm)
	if !fromOK || !toOK || !stepOK || step.Sign() <= 0 {
		return operandsFit([]*ast.Term{fromTerm, toTerm})
	}
	count := to.Sub(to, from)
	return count.Quo(count.Abs(count), step).Cmp(big.NewRat(maxBuiltElements, 1)) < 0
}

func cidrFits(args []*ast.Term) bool {
	address, bits, _ := strings.Cut(text(args[0]), "/")
	parsed, addressErr := netip.ParseAddr(address)
	prefixBits, bitsErr := strconv.Atoi(bits)
	return addressErr != nil || bitsErr != nil || parsed.BitLen()-prefixBits <= 20
}

func shiftFits(args []*ast.Term) bool {
	shift, ok := rational(args[1])
	return operandsFit(args) && (!ok || shift.Cmp(big.NewRat(3*maxDigits, 1)) <= 0)
}

func operandsFit(args []*ast.Term) bool { return digits(args[0])+digits(args[1]) <= maxDigits }

func productFits(collection *ast.Term) bool {
	total := 0
	eachElement(collection, func(element *ast.Term) { total += digits(element) - 1 })
	return total <= 16*maxDigits
}

func amountFits(args []*ast.Term) bool { return spelledDigits(text(args[0])) <= maxDigits }

func concatFits(args []*ast.Term) bool {
	total := 0
	eachElement(args[1], func(element *ast.Term) { total += len(text(args[0])) + len(text(element)) })
	return total <= maxBuiltBytes
}

func replacedSize(subject, old, replacement *ast.Term) int {
	size, growth := len(text(subject)), len(text(replacement))
	if size+(size+1)*growth <= maxBuiltBytes {
		return size
	}
	return size + strings.Count(text(subject), text(old))*growth
}

func replaceAllFits(args []*ast.Term) bool {
	patterns, ok := args[0].Value.(ast.Object)
	return !ok || !patterns.Until(func(old, replacement *ast.Term) bool {
		return replacedSize(args[1], old, replacement) > maxBuiltBytes
	})
}

// fmt accepts widths up to a million, and an index lets each verb repeat an argument.
var growingVerb = regexp.MustCompile(`%[-+# 0-9.]*(?:[0-9]{3}|[*\[])`)

func sprintfFits(args []*ast.Term) bool {
	format, size := text(args[0]), expandedSize(args[1], 0, maxBuiltBytes)
	if (strings.Count(format, "%")+1)*(size+1e6) <= maxBuiltBytes {
		return true
	}
	return size+len(growingVerb.FindAllStringIndex(format, 1024))*(size+1e6) <= maxBuiltBytes
}

func marshalFits(args []*ast.Term) bool {
	return expandedSize(args[0], 0, maxBuiltBytes) <= maxBuiltBytes
}

func indentedFits(args []*ast.Term) bool {
	indent := 1
	if options, ok := args[1].Value.(ast.Object); ok {
		options.Foreach(func(_, option *ast.Term) { indent += len(text(option)) })
	}
	return expandedSize(args[0], indent, maxBuiltBytes) <= maxBuiltBytes
}

// expandedSize estimates the text of a value whose parts may be shared, and
// stops once past budget.
func expandedSize(root *ast.Term, indent, budget int) int {
	size := 0
	var visit func(term *ast.Term, depth int)
	visit = func(term *ast.Term, depth int) {
		if size += 8 + depth*indent + len(text(term)); size > budget {
			return
		}
		if object, ok := term.Value.(ast.Object); ok {
			object.Foreach(func(name, member *ast.Term) { visit(name, 0); visit(member, depth+1) })
		}
		eachElement(term, func(element *ast.Term) { visit(element, depth+1) })
	}
	visit(root, 1)
	return size
}

func eachElement(collection *ast.Term, visit func(*ast.Term)) {
	switch collection := collection.Value.(type) {
	case *ast.Array:
		collection.Foreach(visit)
	case ast.Set:
		collection.Foreach(visit)
	}
}
