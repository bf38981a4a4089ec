package rego

import (
	"maps"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// reads works out a query's projection. It follows parts of the input through variables,
// helper rules and functions for as long as they are only indexed or counted. A part that
// is used in any other way is kept whole.
type reads struct {
	*Program
	input *projection
	// entered has every rule that the query can reach, with what it returns.
	entered map[call]origin
	// rulesAreMocked is set if `with` replaces a rule, which may then be anything.
	rulesAreMocked bool
}

// origin is what is known of a value. The zero origin says that it hides no part of the input.
type origin struct {
	place *projection
	// With isLength the value is the place's count, less an amount.
	isLength bool
	less     int
}

// call is a rule with the origins of its first arguments.
type call struct {
	rule      *ast.Rule
	arguments [4]origin
}

// Functions that hand on different members can make exponentially many calls.
const maxFollowedCalls = 10_000

func (p *Program) readsOf(query ast.Body) *reads {
	r := &reads{Program: p, input: &projection{whole: p.options.DisableFastPaths}, entered: map[call]origin{}}
	for target := range p.mocked {
		r.rulesAreMocked = r.rulesAreMocked || strings.HasPrefix(target, "data")
	}
	// What modules mock is known, and what a query does is not.
	ast.WalkWiths(query, func(*ast.With) bool {
		r.input.whole = true
		return true
	})
	s := r.newScope()
	s.body(query)
	s.variables[resultVariable].use()
	return r
}

// use keeps all of a value.
func (o origin) use() {
	if o.place != nil && !o.isLength {
		o.place.whole = true
	}
}

func (o origin) isPlace() bool { return o.place != nil && !o.isLength }

// enter returns the origin of a rule's value. With else, that can come from any branch.
func (r *reads) enter(c call) origin {
	result, isKnown := r.entered[c]
	if isKnown {
		return result
	}
	for branch := c.rule; branch != nil; branch = branch.Else {
		s := r.newScope()
		for i, parameter := range branch.Head.Args {
			var argument origin
			if i < len(c.arguments) {
				argument = c.arguments[i]
			}
			s.bind(parameter, argument)
		}
		s.body(branch.Body)
		s.use(branch.Head.Key)
		s.use(branch.Head.Ref()[1:]...)
		if result = s.term(branch.Head.Value); c.rule.Else != nil {
			result.use()
			result = origin{}
		}
	}
	r.entered[c] = result
	return result
}

// rules enters what a reference to data can reach. If that is one rule with one value, it
// returns the value's origin, and the rest of the reference.
func (r *reads) rules(ref ast.Ref, arguments [4]origin) (origin, ast.Ref) {
	rules := r.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true})
	for _, rule := range rules {
		result, name := r.enter(call{rule, arguments}), rule.Ref()
		if len(rules) == 1 && !r.rulesAreMocked && name.IsGround() && ref.HasPrefix(name) {
			return result, ref[len(name):]
		}
		result.use()
	}
	return origin{}, ref[1:]
}

// scope is a body while it is read, in the order in which it runs.
type scope struct {
	*reads
	variables map[ast.Var]origin
	// met has every variable of the rule so far. To unify with one of them is to compare.
	met ast.VarSet
}

func (r *reads) newScope() *scope { return &scope{r, map[ast.Var]origin{}, ast.NewVarSet()} }

func (s *scope) inner() *scope { return &scope{s.reads, maps.Clone(s.variables), s.met} }

func (s *scope) body(body ast.Body) {
	for _, expr := range body {
		s.expr(expr)
	}
}

func (s *scope) expr(expr *ast.Expr) {
	for _, with := range expr.With {
		s.use(with.Value)
	}
	if len(expr.With) > 0 {
		// Variables keep the real input, while a reference beside them sees the replaced one.
		ast.WalkVars(expr, func(variable ast.Var) bool {
			s.variables[variable].use()
			return false
		})
	}
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		s.use(terms)
	case []*ast.Term:
		if expr.Negated || len(expr.With) > 0 || !s.follow(expr) {
			s.use(terms...)
		}
	case *ast.Every:
		s.use(terms.Domain, terms.Key, terms.Value)
		s.inner().body(terms.Body)
	case *ast.Not:
		s.inner().body(terms.Body)
	case *ast.LogicalAnd:
		s.inner().body(terms.Lhs)
		s.inner().body(terms.Rhs)
	case *ast.LogicalOr:
		s.inner().body(terms.Lhs)
		s.inner().body(terms.Rhs)
	default:
		s.input.whole = true
	}
}

// follow reads a call that can hand on an origin, and reports whether it was one.
func (s *scope) follow(expr *ast.Expr) bool {
	operator, operands := expr.Operator(), expr.Operands()
	is := func(builtin *ast.Builtin, count int) bool {
		name := operator[0].Value
		return len(operands) == count && !s.mocked[builtin.Name] && (operator.Equal(builtin.Ref()) || name == ast.Var(ourName(builtin.Name)))
	}
	switch {
	case expr.IsEquality() && s.isNew(operands[0]):
		s.bind(operands[0], s.term(operands[1]))
	case expr.IsEquality():
		s.bind(operands[1], s.term(operands[0]))
	case operator[0].Equal(ast.DefaultRootDocument) && !s.rulesAreMocked && len(s.entered) < maxFollowedCalls:
		s.function(operator, operands)
	case is(ast.Count, 2):
		s.bind(operands[1], lengthOf(s.term(operands[0])))
	case is(ast.Minus, 3):
		s.bind(operands[2], s.difference(s.term(operands[0]), operands[1]))
	case is(ast.ObjectGet, 4):
		s.use(operands[2])
		s.bind(operands[3], s.below(s.term(operands[0]), objectGetPath(operands[1])))
	default:
		return false
	}
	return true
}

func (s *scope) function(name ast.Ref, operands []*ast.Term) {
	var arguments [4]origin
	arity := s.compiler.GetArity(name)
	for i, operand := range operands[:arity] {
		if i < len(arguments) {
			arguments[i] = s.term(operand)
		} else {
			s.use(operand)
		}
	}
	if result, _ := s.rules(name, arguments); len(operands) > arity {
		s.bind(operands[arity], result)
	} else {
		result.use()
	}
}

func lengthOf(list origin) origin {
	if !list.isPlace() {
		return origin{}
	}
	list.place.isList = true
	return origin{place: list.place, isLength: true}
}

func (s *scope) difference(from origin, amount *ast.Term) origin {
	if less, isIndex := constantIndex(amount); isIndex && from.isLength {
		from.less += less
		return from
	}
	from.use()
	s.use(amount)
	return origin{}
}

func constantIndex(term *ast.Term) (int, bool) {
	number, _ := term.Value.(ast.Number)
	index, isInteger := number.Int()
	return index, isInteger && index >= 0 && index < 1<<20
}

// objectGetPath gives a key that is not written out as one step, which keeps the object whole.
func objectGetPath(key *ast.Term) (path []*ast.Term) {
	if _, isPath := key.Value.(*ast.Array); !isPath {
		return []*ast.Term{key}
	}
	eachElement(key, func(step *ast.Term) { path = append(path, step) })
	return path
}

func (s *scope) isNew(term *ast.Term) bool {
	variable, isVariable := term.Value.(ast.Var)
	return isVariable && !s.met.Contains(variable) && !ast.RootDocumentNames.Contains(term)
}

// bind unifies a term with a value.
func (s *scope) bind(term *ast.Term, value origin) {
	if s.isNew(term) {
		s.variables[term.Value.(ast.Var)] = value
		s.met.Add(term.Value.(ast.Var))
		return
	}
	value.use()
	s.use(term)
}

func (s *scope) use(terms ...*ast.Term) {
	for _, term := range terms {
		s.term(term).use()
	}
}

// term returns a term's origin, for the caller to bind or to use.
func (s *scope) term(term *ast.Term) origin {
	if term == nil {
		return origin{}
	}
	switch v := term.Value.(type) {
	case ast.Null, ast.Boolean, ast.Number, ast.String:
	case ast.Var:
		if term.Equal(ast.InputRootDocument) {
			return origin{place: s.input}
		}
		s.met.Add(v)
		return s.variables[v]
	case ast.Ref:
		if v[0].Equal(ast.DefaultRootDocument) {
			return s.below(s.rules(v, [4]origin{}))
		}
		return s.below(s.term(v[0]), v[1:])
	case *ast.Array, ast.Set:
		eachElement(term, func(element *ast.Term) { s.use(element) })
	case ast.Object:
		v.Foreach(func(key, member *ast.Term) { s.use(key, member) })
	case *ast.ArrayComprehension:
		s.comprehension(v.Body, v.Term)
	case *ast.SetComprehension:
		s.comprehension(v.Body, v.Term)
	case *ast.ObjectComprehension:
		s.comprehension(v.Body, v.Key, v.Value)
	default:
		// A Go host can link a newer OPA, whose new syntax may read input in ways not seen here.
		s.input.whole = true
	}
	return origin{}
}

// comprehension forgets lengths, because OPA may run the body with outer variables unbound.
func (s *scope) comprehension(body ast.Body, results ...*ast.Term) {
	inner := s.inner()
	maps.DeleteFunc(inner.variables, func(_ ast.Var, value origin) bool { return value.isLength })
	inner.body(body)
	inner.use(results...)
}

// below returns the origin of what lies at a path in a value.
func (s *scope) below(value origin, path ast.Ref) origin {
	for i, step := range path {
		name, isName := step.Value.(ast.String)
		if isName && value.isPlace() {
			value.place = value.place.member(name)
			continue
		}
		index, isIndex := constantIndex(step)
		switch key := s.term(step); {
		case value.isPlace() && isIndex:
			value.place.keepElement(index)
		case value.isPlace() && key.isLength && key.place == value.place:
			value.place.keepElement(-key.less)
		default:
			value.use()
			key.use()
		}
		s.use(path[i+1:]...)
		return origin{}
	}
	return value
}
