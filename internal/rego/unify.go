package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OPA unifies two arrays or objects with one nested call for each member, so `a == b`
// on a large value overflows the stack, and nothing can interrupt it. The recursion
// ends with the smaller side. This file rewrites compiled code so that one side of
// every unification is a pattern of new variables, no larger than its source text:
//
//	input.rows = known    becomes    input.rows = v; equal(v, known)
//
// OPA unifies in `=` and `==`, in a call's output, in a function's parameters, and
// in keys that it searches for or hands to a partial rule. Where a rewrite could change
// the answer, the value gets a cap instead.
type unifier struct {
	compiler *ast.Compiler
	indexOf  func(comprehension *ast.Term) *ast.ComprehensionIndex
	names    int
	// indexKeys are the outer variables of the indexed comprehension in hand. OPA runs
	// it once with them unbound, and again with them bound for a key that it did not meet.
	indexKeys ast.VarSet
}

func (u *unifier) newVariable() *ast.Term {
	u.names++
	return ast.VarTerm(fmt.Sprintf("%s%d__", ourPrefix, u.names))
}

func (u *unifier) rewriteRule(rule *ast.Rule) {
	parameters := u.newSite(ast.NewVarSet(), nil)
	for i, arg := range rule.Head.Args {
		rule.Head.Args[i] = parameters.pattern(arg, replace)
	}
	rule.Body = ast.NewBody(append(parameters.after, u.rewriteBody(rule.Body, parameters.met)...)...)
}

// rewriteBody relies on the compiler's order, in which an expression binds all of its
// variables that earlier ones have not.
func (u *unifier) rewriteBody(body ast.Body, outer ast.VarSet) ast.Body {
	bound := outer.Copy()
	var steps []*ast.Expr
	for _, expr := range body {
		steps = append(steps, u.rewriteExpr(expr, bound)...)
	}
	return ast.NewBody(steps...)
}

// rewriteExpr returns the steps that replace expr, and adds what they bind to bound.
func (u *unifier) rewriteExpr(expr *ast.Expr, bound ast.VarSet) []*ast.Expr {
	if expr.Negated {
		steps := u.rewriteExpr(expr.ComplementNoWith(), bound.Copy())
		negation := *expr
		if negation.Terms = steps[0].Terms; len(steps) > 1 {
			negation.Terms, negation.Negated = &ast.Not{Body: ast.NewBody(steps...), Location: expr.Location}, false
		}
		return []*ast.Expr{&negation}
	}
	if expr.IsEquality() && isComputed(expr.Operand(0)) && isComputed(expr.Operand(1)) {
		return u.rewriteInTwoSteps(expr, bound)
	}
	s, rewritten := u.newSite(bound, expr.Location), *expr
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		rewritten.Terms = s.computed(terms)
	case []*ast.Term:
		if expr.IsEquality() {
			rewritten.Terms = s.equality(terms[1], terms[2])
		} else {
			rewritten.Terms = s.call(terms)
		}
	case *ast.Every:
		inner := bound.Copy()
		inner.Update(terms.KeyValueVars())
		terms.Body = u.rewriteBody(terms.Body, inner)
	case *ast.Not:
		terms.Body = u.rewriteBody(terms.Body, bound)
	case *ast.LogicalAnd:
		terms.Lhs, terms.Rhs = u.rewriteBody(terms.Lhs, bound), u.rewriteBody(terms.Rhs, bound)
	case *ast.LogicalOr:
		terms.Lhs, terms.Rhs = u.rewriteBody(terms.Lhs, bound), u.rewriteBody(terms.Rhs, bound)
	}
	bound.Update(s.met)
	return slices.Concat(s.before, []*ast.Expr{&rewritten}, s.after)
}

// rewriteInTwoSteps keeps OPA's order, which takes a reference before a comprehension.
func (u *unifier) rewriteInTwoSteps(equality *ast.Expr, bound ast.VarSet) (steps []*ast.Expr) {
	sides, value := slices.Clone(equality.Operands()), u.newVariable()
	if ast.IsComprehension(sides[0].Value) && !ast.IsComprehension(sides[1].Value) {
		slices.Reverse(sides)
	}
	for _, side := range sides {
		half := *equality
		half.Terms = ast.Equality.Expr(side, value).Terms
		steps = append(steps, u.rewriteExpr(&half, bound)...)
	}
	return steps
}

func (u *unifier) rewriteComprehension(term *ast.Term, bound ast.VarSet) *ast.Term {
	var body *ast.Body
	switch comprehension := term.Value.(type) {
	case *ast.ArrayComprehension:
		body = &comprehension.Body
	case *ast.SetComprehension:
		body = &comprehension.Body
	case *ast.ObjectComprehension:
		body = &comprehension.Body
	}
	if index := u.indexOf(term); index != nil && u.bindsInOrder(*body, index.Keys) {
		defer func(outer ast.VarSet) { u.indexKeys = outer }(u.indexKeys)
		bound, u.indexKeys = ast.NewVarSet(), ast.ArrayTerm(index.Keys...).Vars()
	} else {
		// An index belongs to a term, so a copy has none.
		term = ast.NewTerm(term.Value).SetLocation(term.Location)
	}
	*body = u.rewriteBody(*body, bound)
	return term
}

// bindsInOrder reports whether a body uses no key before it binds it. OPA's own test
// does not look inside every, not, and, or.
func (u *unifier) bindsInOrder(body ast.Body, keys []*ast.Term) bool {
	bound, keyVariables := ast.ReservedVars.Copy(), ast.ArrayTerm(keys...).Vars()
	for _, expr := range body {
		bound.Update(ast.OutputVarsFromExpr(u.compiler, expr, bound))
		used := expr.Vars(ast.SafetyCheckVisitorParams)
		if used.Update(expr.Vars(ast.VarVisitorParams{}).Intersect(keyVariables)); used.DiffCount(bound) > 0 {
			return false
		}
	}
	return true
}

func isComputed(term *ast.Term) bool {
	_, isRef := term.Value.(ast.Ref)
	return isRef || ast.IsComprehension(term.Value)
}

func (u *unifier) reachesPartialRule(ref ast.Ref) bool {
	return ref[0].Equal(ast.DefaultRootDocument) && slices.ContainsFunc(
		u.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}),
		func(rule *ast.Rule) bool {
			return rule.Head.RuleKind() == ast.MultiValue || !rule.Head.Ref().IsGround()
		})
}
