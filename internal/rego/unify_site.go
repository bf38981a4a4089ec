package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// A treatment is what becomes of a part of a pattern that could be wide.
type treatment int

const (
	// replace puts a new variable in its place, and compares the two afterwards.
	replace treatment = iota
	// steer does so too, but lets a narrow value reach OPA, which finds it in a set by its hash.
	steer
	// limit leaves it and caps its size, where a rule's branches can depend on it.
	limit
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
		right = s.pattern(right, s.steerIfSearching())
	case isComputed(right):
		right = s.computed(right)
		left = s.pattern(left, s.steerIfSearching())
	case isNarrowConstant(left) || isNarrowConstant(right):
		s.meet(left, right)
	case s.knows(left) && s.knows(right):
		return s.step(equalBuiltin, left, right).Terms.([]*ast.Term)
	case s.knows(left):
		right = s.pattern(right, replace)
	case s.knows(right):
		left = s.pattern(left, replace)
	default:
		// In `[a, 1] = [known, b]` each side binds the other's variables.
		for _, variable := range ast.ArrayTerm(left, right).Vars().Intersect(s.bound).Sorted() {
			s.treat(ast.NewTerm(variable), limit)
		}
		s.meet(left, right)
	}
	return ast.Equality.Expr(left, right).Terms.([]*ast.Term)
}

func (s *site) steerIfSearching() treatment {
	if len(s.met) > 0 {
		return steer
	}
	return replace
}

// call has no computed argument, as the compiler gives each an expression of its own.
func (s *site) call(terms []*ast.Term) []*ast.Term {
	terms = slices.Clone(terms)
	function, how := terms[0].Value.(ast.Ref), replace
	if function[0].Equal(ast.DefaultRootDocument) {
		how = limit
	}
	if last := len(terms) - 1; last == s.compiler.GetArity(function)+1 {
		terms[last] = s.pattern(terms[last], how)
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
	keys, isPartial := slices.Clone(ref), s.reachesPartialRule(ref)
	for i, key := range ref[1:] {
		switch _, isVariable := key.Value.(ast.Var); {
		case isPartial:
			keys[i+1] = s.pattern(key, limit)
		case isVariable || s.knows(key):
			s.meet(key)
		default:
			keys[i+1] = s.pattern(key, replace)
		}
	}
	return ast.NewTerm(keys).SetLocation(term.Location)
}

// pattern returns term as something that OPA can unify with any value.
func (s *site) pattern(term *ast.Term, how treatment) *ast.Term {
	if isNarrowConstant(term) {
		return term
	}
	if _, isVariable := term.Value.(ast.Var); (isVariable || isWide(term)) && s.knows(term) {
		return s.treat(term, how)
	}
	switch v := term.Value.(type) {
	case ast.Var:
		if s.met.Contains(v) {
			return s.treat(term, replace)
		}
		if s.met.Add(v); s.indexKeys.Contains(v) {
			variable, spare := s.newVariable(), ast.StringTerm(s.newVariable().String())
			s.after = append(s.after, s.step(settleBuiltin, variable, spare, term))
			return variable
		}
	case *ast.Array:
		var elements []*ast.Term
		v.Foreach(func(element *ast.Term) { elements = append(elements, s.pattern(element, how)) })
		return ast.ArrayTerm(elements...).SetLocation(term.Location)
	case ast.Object:
		var members [][2]*ast.Term
		v.Foreach(func(key, member *ast.Term) { members = append(members, ast.Item(key, s.pattern(member, how))) })
		return ast.ObjectTerm(members...).SetLocation(term.Location)
	}
	// OPA compares sets, and the keys of objects, without recursion.
	return term
}

func (s *site) treat(term *ast.Term, how treatment) *ast.Term {
	if how == limit {
		s.before = append(s.before, s.step(unifiableBuiltin, term))
		return term
	}
	variable := s.newVariable()
	if how == steer {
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
