package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"
)

const (
	// OPA may unify a narrow value itself.
	maxNarrowValues = 1 << 10
	// maxUnifiedValues bounds the one form that is not rewritten.
	maxUnifiedValues = 1 << 15
)

// site is one expression while it is rewritten.
type site struct {
	*unifier
	// bound has the variables of earlier expressions, and met the new ones so far.
	bound, met    ast.VarSet
	location      *ast.Location
	before, after []*ast.Expr
}

func (u *unifier) newSite(bound ast.VarSet, location *ast.Location) *site {
	return &site{unifier: u, bound: bound, met: ast.NewVarSet(), location: location}
}

func (s *site) equality(left, right *ast.Term) []*ast.Term {
	switch {
	case isComputed(left):
		left = s.computed(left)
		right = s.pattern(right, len(s.met) > 0)
	case isComputed(right):
		right = s.computed(right)
		left = s.pattern(left, len(s.met) > 0)
	case isNarrowConstant(left) || isNarrowConstant(right):
		s.meet(left, right)
	case s.knows(left) && s.knows(right):
		return s.step(equalBuiltin, left, right).Terms.([]*ast.Term)
	case s.knows(left):
		right = s.pattern(right, false)
	case s.knows(right):
		left = s.pattern(left, false)
	default:
		// In `[a, 1] = [known, b]` each side binds the other's variables.
		for _, variable := range ast.ArrayTerm(left, right).Vars().Intersect(s.bound).Sorted() {
			s.before = append(s.before, s.step(unifiableBuiltin, ast.NewTerm(variable)))
		}
		s.meet(left, right)
	}
	return ast.Equality.Expr(left, right).Terms.([]*ast.Term)
}

// call has no computed argument, as the compiler gives each an expression of its own.
func (s *site) call(terms []*ast.Term) []*ast.Term {
	terms = slices.Clone(terms)
	if last := len(terms) - 1; last == s.compiler.GetArity(terms[0].Value.(ast.Ref))+1 {
		terms[last] = s.pattern(terms[last], true)
	}
	return terms
}

func (s *site) computed(term *ast.Term) *ast.Term {
	if ast.IsComprehension(term.Value) {
		return s.rewriteComprehension(term, s.bound)
	}
	ref, isRef := term.Value.(ast.Ref)
	if !isRef || ref.IsGround() && !slices.ContainsFunc(ref[1:], isWide) {
		return term
	}
	keys, unifiesKeys := slices.Clone(ref), s.reachesPartialRule(ref)
	for i, key := range ref[1:] {
		if _, isVariable := key.Value.(ast.Var); unifiesKeys || !isVariable && !s.knows(key) {
			keys[i+1] = s.pattern(key, true)
		} else {
			s.meet(key)
		}
	}
	return ast.NewTerm(keys).SetLocation(term.Location)
}

// pattern returns term with a new variable for each part that could be wide. With
// steer, narrow parts still reach OPA, which uses them to cut a search short.
func (s *site) pattern(term *ast.Term, steer bool) *ast.Term {
	if isNarrowConstant(term) {
		return term
	}
	if term.IsGround() {
		return s.standIn(term, steer)
	}
	switch v := term.Value.(type) {
	case ast.Var:
		if s.bound.Contains(v) || s.met.Contains(v) {
			return s.standIn(term, steer && s.bound.Contains(v))
		}
		if s.met.Add(v); s.indexKeys.Contains(v) {
			variable, spare := s.newVariable(), ast.StringTerm(s.newVariable().String())
			s.after = append(s.after, s.step(settleBuiltin, variable, spare, term))
			return variable
		}
	case *ast.Array:
		var elements []*ast.Term
		v.Foreach(func(element *ast.Term) { elements = append(elements, s.pattern(element, steer)) })
		return ast.ArrayTerm(elements...).SetLocation(term.Location)
	case ast.Object:
		var members [][2]*ast.Term
		v.Foreach(func(key, member *ast.Term) { members = append(members, ast.Item(key, s.pattern(member, steer))) })
		return ast.ObjectTerm(members...).SetLocation(term.Location)
	}
	// OPA compares sets, and the keys of objects, without recursion.
	return term
}

func (s *site) standIn(term *ast.Term, steer bool) *ast.Term {
	variable := s.newVariable()
	if steer {
		s.before = append(s.before, s.step(steerBuiltin, term, variable))
	}
	s.after = append(s.after, s.step(equalBuiltin, variable, term))
	return variable
}

func (s *site) knows(term *ast.Term) bool { return term.Vars().DiffCount(s.bound) == 0 }

func (s *site) meet(terms ...*ast.Term) {
	for _, term := range terms {
		s.met.Update(term.Vars().Diff(s.bound))
	}
}

func (s *site) step(builtin *topdown.Builtin, operands ...*ast.Term) *ast.Expr {
	return builtin.Decl.Expr(operands...).SetLocation(s.location)
}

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
			return capBreach("a unification with new variables on both sides", fmt.Sprintf("%d values; give each side an expression of its own", maxUnifiedValues), bctx)
		}
		return iter(ast.InternedTerm(true))
	})
)

func unifyBuiltin(name string, arity int, function topdown.BuiltinFunc) *topdown.Builtin {
	signature := types.NewFunction(slices.Repeat([]types.Type{types.A}, arity), types.A)
	return &topdown.Builtin{Decl: &ast.Builtin{Name: ourPrefix + name, Decl: signature, CanSkipBctx: true}, Func: function}
}
