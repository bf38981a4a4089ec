// Package dialect04 makes OPA answer as Regorus, the Rego engine of Microsoft's 0.4 SDK, does where they
// differ on ordinary policies. Without it, a rule that denies there would often be skipped here.
package dialect04

import (
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/wire"
)

// A policy would not declare these names.
const shapedName, eachName = "__acs04__shaped", "__acs04__each"

// Builtins are what rewritten modules call.
var Builtins = []*topdown.Builtin{
	builtin(shapedName, func(_ topdown.BuiltinContext, args operands, iter yield) error { return iter(shaped(args[0], args[1])) }),
	builtin(eachName, each),
}

func builtin(name string, function topdown.BuiltinFunc) *topdown.Builtin {
	return &topdown.Builtin{Decl: &ast.Builtin{Name: name, Decl: types.NewFunction(types.Args(types.A, types.A), types.A)}, Func: function}
}

// refuse denies, even if the host lets built-ins fail.
func refuse(bctx topdown.BuiltinContext, problem string) error {
	return topdown.Halt{Err: fault.At(wire.PolicyInvocationFailed, regolib.Position(bctx.Location), "%s", problem)}
}

// Rewrite makes `not f(x)` hold if x is undefined, makes `some x in y` fail if y is a scalar, and lets a
// pattern such as {"name": n} take an object that has more keys.
func Rewrite(module *ast.Module) {
	ast.WalkExprs(module, func(expr *ast.Expr) bool {
		switch some, isSome := expr.Terms.(*ast.SomeDecl); {
		case expr.Negated:
			// The keyword `not` does this too, but would read `not {"a"}[x]` as a block.
			inner := ast.NewExpr(expr.Terms).SetLocation(expr.Location)
			expr.Negated, expr.Terms = false, &ast.Not{Body: ast.NewBody(inner), Location: expr.Location}
		case isSome && len(some.Symbols) == 1:
			rewriteIteration(some.Symbols[0])
		case expr.IsAssignment() && len(expr.Operands()) == 2 && hasShape(expr.Operand(0)):
			expr.Terms.([]*ast.Term)[2] = call(shapedName, expr.Operand(1), expr.Operand(0))
		}
		return false
	})
	for _, rule := range module.Rules {
		for branch := rule; branch != nil; branch = branch.Else {
			rewriteParameters(branch)
		}
	}
}

func call(name string, value, pattern *ast.Term) *ast.Term {
	function := ast.RefTerm(ast.VarTerm(name)).SetLocation(value.Location)
	return ast.CallTerm(function, value, shapeOf(pattern)).SetLocation(value.Location)
}

// rewriteIteration goes through [key, value] pairs if there is a pattern, since a set would merge shaped elements.
func rewriteIteration(symbol *ast.Term) {
	member, isIn := symbol.Value.(ast.Call)
	if !isIn {
		return
	}
	collection, patterns := member[len(member)-1], member[1:len(member)-1]
	pattern := ast.ArrayTerm(patterns...).SetLocation(symbol.Location)
	if !hasShape(pattern) {
		member[len(member)-1] = call(eachName, collection, pattern)
		return
	}
	symbol.Value = ast.Call{ast.NewTerm(ast.Member.Ref()).SetLocation(symbol.Location), pattern, call(eachName, collection, pattern)}
}

func rewriteParameters(rule *ast.Rule) {
	parameters, known := rule.Head.Args.Copy(), ast.NewVarSet()
	for _, parameter := range parameters {
		if !hasShape(parameter) {
			known.Update(parameter.Vars())
		}
	}
	var taking ast.Body
	for i, pattern := range parameters {
		if !hasShape(pattern) {
			continue
		}
		parameters[i] = ast.VarTerm(fmt.Sprint(shapedName, i)).SetLocation(pattern.Location)
		// Undeclared, a variable would stand for a rule or an import that has its name.
		ast.WalkTerms(pattern, func(term *ast.Term) bool {
			if name, isVar := term.Value.(ast.Var); isVar && !name.IsWildcard() && !known.Contains(name) {
				known.Add(name)
				taking.Append(ast.NewExpr(&ast.SomeDecl{Symbols: []*ast.Term{term.Copy()}, Location: term.Location}).SetLocation(term.Location))
			}
			_, isRef := term.Value.(ast.Ref)
			return isRef
		})
		taking.Append(ast.Equality.Expr(pattern, call(shapedName, parameters[i], pattern)).SetLocation(pattern.Location))
	}
	if taking != nil {
		rule.Head.Args, rule.Body = parameters, ast.NewBody(append(taking, rule.Body...)...)
	}
}
