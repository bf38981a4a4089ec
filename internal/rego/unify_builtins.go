package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"
)

const (
	maxNarrowValues = 1 << 10
	// maxUnifiedValues bounds the unifications that are left to OPA.
	maxUnifiedValues = 1 << 15
)

func isNarrowConstant(term *ast.Term) bool { return term.IsGround() && !isWide(term) }

func isWide(term *ast.Term) bool { return hasMoreValues(term, maxNarrowValues) }

func hasMoreValues(term *ast.Term, limit int) bool {
	if ast.IsScalar(term.Value) {
		return false
	}
	var exceeds func(*ast.Term) bool
	exceeds = func(part *ast.Term) bool {
		limit--
		return length(part) > limit+1 || anyChild(part.Value, exceeds)
	}
	return exceeds(term)
}

// Rewritten rules call these. The compiler does not know them, so a policy cannot.
var (
	equalBuiltin = unifyBuiltin("equal", 2, func(_ topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		return iter(ast.InternedTerm(operands[0].Equal(operands[1])))
	})
	// steerBuiltin binds its output to a narrow value. For a wide one it leaves it unbound.
	steerBuiltin = unifyBuiltin("steer", 1, func(_ topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		if isWide(operands[0]) {
			return iter(operands[1])
		}
		return iter(operands[0])
	})
	// settleBuiltin binds its output to a value, or compares them if it is bound. OPA then
	// unifies the output with a variable that nothing else uses, named by the second operand.
	settleBuiltin = unifyBuiltin("settle", 2, func(_ topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		switch {
		case !operands[2].IsGround():
			return iter(operands[0])
		case operands[2].Equal(operands[0]):
			return iter(ast.VarTerm(text(operands[1])))
		}
		return nil
	})
	unifiableBuiltin = unifyBuiltin("unifiable", 1, func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		if hasMoreValues(operands[0], maxUnifiedValues) {
			return capBreach("this unification", fmt.Sprintf("%d values; compare large values with == or in", maxUnifiedValues), bctx)
		}
		return iter(ast.InternedTerm(true))
	})
)

func unifyBuiltin(name string, arity int, function topdown.BuiltinFunc) *topdown.Builtin {
	signature := types.NewFunction(slices.Repeat([]types.Type{types.A}, arity), types.A)
	return &topdown.Builtin{Decl: &ast.Builtin{Name: ourPrefix + name, Decl: signature, CanSkipBctx: true}, Func: function}
}
