package rego

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// digits bounds the length of a number written without an exponent. A few
// characters, such as 1e-999999999, can be more than arithmetic finishes with.
func digits(term *ast.Term) int {
	number, _ := term.Value.(ast.Number)
	return spelledDigits(string(number))
}

func spelledDigits(number string) int {
	// to_number also reads hexadecimal, whose exponent follows a p.
	at := strings.IndexAny(number, "pP")
	if at < 0 {
		at = strings.IndexAny(number, "eE")
	}
	if at < 0 {
		return len(number)
	}
	exponent := strings.ReplaceAll(strings.TrimLeft(number[at+1:], "+-"), "_", "")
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
