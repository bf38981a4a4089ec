package lint

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
)

var pointRef = ast.MustParseTerm("input.intervention_point")

// maxGuardDepth bounds how many variables a test of the point is followed through.
const maxGuardDepth = 8

// guards decides the tests of input.intervention_point, for one point. It is apart
// from flow because it says what a term must be, and runs before calls are bound.
type guards struct {
	*flow
	point    wire.Point
	excluded map[*scope]bool
}

// excludes reports whether the scope's body cannot hold at the point.
func (g guards) excludes(s *scope) bool {
	if _, decided := g.excluded[s]; !decided {
		g.excluded[s] = slices.ContainsFunc(s.body, func(expr *ast.Expr) bool { return g.fails(s, expr) })
	}
	return g.excluded[s]
}

func (g guards) fails(s *scope, expr *ast.Expr) bool {
	if len(expr.With) > 0 {
		return false
	}
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		rules := g.rulesAt(term)
		return !expr.Negated && len(rules) > 0 && !slices.ContainsFunc(rules, g.mayHold)
	}
	builtin := rego.Builtin(expr)
	if builtin == nil || len(expr.Operands()) != 2 {
		return false
	}
	left, right := g.constant(s, expr.Operand(0), 0), g.constant(s, expr.Operand(1), 0)
	if left == nil || right == nil {
		return false
	}
	switch builtin.Name {
	case ast.Equality.Name, ast.Equal.Name:
		return left.Equal(right) == expr.Negated
	case ast.NotEqual.Name:
		return left.Equal(right) != expr.Negated
	case ast.Member.Name:
		collection, isCollection := right.Value.(interface {
			Until(func(*ast.Term) bool) bool
		})
		return isCollection && collection.Until(left.Equal) == expr.Negated
	}
	return false
}

func (g guards) mayHold(rule *ast.Rule) bool {
	return !rule.Head.Value.Equal(ast.BooleanTerm(false)) && !g.excludes(g.scopeOf(rule))
}

// rulesAt returns the rules that give a reference its whole value.
func (g guards) rulesAt(term *ast.Term) []*ast.Rule {
	ref, isRef := term.Value.(ast.Ref)
	if !isRef || !ref.IsGround() {
		return nil
	}
	rules := g.program.Rules(ref)
	if slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return rule.Head.Value == nil || !rule.Ref().Equal(ref) }) {
		return nil
	}
	return rules
}

// constant returns the only value that a term can have at the point, or nil.
func (g guards) constant(s *scope, term *ast.Term, depth int) *ast.Term {
	switch _, isVariable := term.Value.(ast.Var); {
	case term.Equal(pointRef):
		return ast.StringTerm(string(g.point))
	case ast.IsConstant(term.Value):
		return term
	case depth == maxGuardDepth:
		return nil
	case isVariable:
		// The compiler orders a body so that a variable's first use binds it.
		for _, expr := range s.body {
			for i := 0; i < 2 && expr.IsEquality() && !expr.Negated; i++ {
				if !expr.Operand(i).Equal(term) {
					continue
				} else if len(expr.With) > 0 {
					return nil
				}
				return g.constant(s, expr.Operand(1-i), depth+1)
			}
		}
	}
	if rules := g.rulesAt(term); len(rules) == 1 {
		return g.constant(g.scopeOf(rules[0]), rules[0].Head.Value, depth+1)
	}
	return nil
}
