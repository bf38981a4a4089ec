package rego

import (
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// projection is the part of the input that a query can observe. Converting only
// that keeps a long conversation from slowing a policy that does not read it.
type projection struct {
	whole   bool
	members map[string]*projection
}

// descend returns the node at the leading string steps of path, and whether that
// was all of them.
func (p *projection) descend(path []*ast.Term) (*projection, bool) {
	for _, step := range path {
		name, ok := step.Value.(ast.String)
		if !ok {
			return p, false
		}
		if p.members[string(name)] == nil {
			if p.members == nil {
				p.members = map[string]*projection{}
			}
			p.members[string(name)] = &projection{}
		}
		p = p.members[string(name)]
	}
	return p, true
}

func (p *projection) keep(path []*ast.Term) {
	node, _ := p.descend(path)
	node.whole = true
}

// variableUse is how one rule uses one variable.
type variableUse struct {
	occurrences int
	// paths has an entry for each occurrence that reads only below the variable.
	paths [][]*ast.Term
}

// add widens the projection to what one compiled rule or query reads. A variable
// that names part of the input and is only ever indexed, as in
// `s := input.snapshot; s.user`, keeps just what is indexed.
func (p *projection) add(node any, objectGetIsMocked bool) {
	// Most rules do not name the input, and need no scan.
	scanned := sync.OnceValues(func() (map[ast.Var]*variableUse, map[*ast.Term]ast.Var) {
		return scanVariables(node, objectGetIsMocked)
	})
	ast.NewGenericVisitor(func(node any) bool {
		if !isKnownNode(node) {
			p.whole = true
			return true
		}
		term, ok := node.(*ast.Term)
		if !ok {
			return false
		}
		if term.Value.Compare(ast.InputRootDocument.Value) == 0 {
			p.whole = true
		}
		ref, ok := term.Value.(ast.Ref)
		if !ok || !ref[0].Equal(ast.InputRootDocument) {
			return false
		}
		place, constant := p.descend(ref[1:])
		uses, aliases := scanned()
		use := uses[aliases[term]]
		if !constant || use == nil || use.occurrences != len(use.paths)+1 {
			place.whole = true
		} else {
			for _, path := range use.paths {
				place.keep(path)
			}
		}
		for _, step := range ref[1:] {
			p.add(step, objectGetIsMocked)
		}
		return true
	}).Walk(node)
}

// isKnownNode reports whether this file was written with node's type in mind. A Go
// host can link a newer OPA, whose new syntax may read input in ways not seen here.
func isKnownNode(node any) bool {
	switch node := node.(type) {
	case *ast.Expr:
		return isKnownNode(node.Terms)
	case *ast.Term:
		return isKnownNode(node.Value)
	case *ast.Rule, *ast.Head, ast.Args, ast.Body, []*ast.Term, *ast.With,
		*ast.Every, *ast.Not, *ast.LogicalAnd, *ast.LogicalOr,
		ast.Null, ast.Boolean, ast.Number, ast.String, ast.Var, ast.Ref, *ast.Array, ast.Set, ast.Object,
		*ast.ArrayComprehension, *ast.SetComprehension, *ast.ObjectComprehension:
		return true
	}
	return false
}

// scanVariables counts the uses of each variable in node, and finds the terms
// that are unified with a variable.
func scanVariables(node any, objectGetIsMocked bool) (map[ast.Var]*variableUse, map[*ast.Term]ast.Var) {
	// The caller reads all of the result.
	uses, aliases := map[ast.Var]*variableUse{resultVariable: {occurrences: 1}}, map[*ast.Term]ast.Var{}
	appearances := map[*ast.Term]int{}
	useOf := func(variable ast.Var) *variableUse {
		if uses[variable] == nil {
			uses[variable] = &variableUse{}
		}
		return uses[variable]
	}
	readBelow := func(term *ast.Term, path []*ast.Term) {
		if variable, ok := term.Value.(ast.Var); ok {
			useOf(variable).paths = append(useOf(variable).paths, path)
		}
	}
	ast.NewGenericVisitor(func(node any) bool {
		switch node := node.(type) {
		case *ast.Term:
			appearances[node]++
		case ast.Var:
			useOf(node).occurrences++
		case *ast.Head:
			// OPA's visitor leaves out the keys in a rule's name, such as user in `r[user].x`.
			ast.WalkVars(node.Reference, func(variable ast.Var) bool {
				useOf(variable).occurrences++
				return false
			})
		case ast.Ref:
			readBelow(node[0], node[1:])
		case *ast.Expr:
			if node.IsEquality() && len(node.Operands()) == 2 {
				if variable, ok := node.Operand(0).Value.(ast.Var); ok {
					aliases[node.Operand(1)] = variable
				}
			} else if node.IsCall() && node.Operator().Equal(ast.ObjectGet.Ref()) && !objectGetIsMocked {
				readBelow(node.Operand(0), objectGetPath(node.Operand(1)))
			}
		}
		return false
	}).Walk(node)
	for term := range aliases {
		if appearances[term] > 1 {
			delete(aliases, term)
		}
	}
	return uses, aliases
}

func objectGetPath(key *ast.Term) []*ast.Term {
	if _, isPath := key.Value.(*ast.Array); !isPath {
		return []*ast.Term{key}
	}
	var path []*ast.Term
	eachElement(key, func(step *ast.Term) { path = append(path, step) })
	return path
}

// reachable returns the query and every rule that evaluating it can enter.
func reachable(compiler *ast.Compiler, query ast.Body) []any {
	nodes, seen := []any{query}, map[*ast.Rule]bool{}
	for i := 0; i < len(nodes); i++ {
		ast.WalkRefs(nodes[i], func(ref ast.Ref) bool {
			if !ref[0].Equal(ast.DefaultRootDocument) {
				return false
			}
			for _, rule := range compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}) {
				if !seen[rule] {
					seen[rule], nodes = true, append(nodes, rule)
				}
			}
			return false
		})
	}
	return nodes
}
