// Package dialect04 makes OPA answer as Regorus, the Rego engine of Microsoft's 0.4 SDK, does where they
// differ on ordinary policies. Without it, a rule that denies there would often be skipped here.
package dialect04

import (
	"errors"
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

// Keywords make `not f(x)` hold if x is undefined.
var Keywords = []string{"not"}

// Rewritten modules call these, by names that a policy would not declare.
const shapedName, eachName = "__acs04__shaped", "__acs04__each"

func init() {
	for name, function := range map[string]func(value, shape *ast.Term) (*ast.Term, error){shapedName: shapedOrSame, eachName: each} {
		ast.RegisterBuiltin(&ast.Builtin{Name: name, Decl: types.NewFunction(types.Args(types.A, types.A), types.A)})
		topdown.RegisterBuiltinFunc(name, func(_ topdown.BuiltinContext, args []*ast.Term, iter func(*ast.Term) error) error {
			result, err := function(args[0], args[1])
			if err != nil {
				return topdown.Halt{Err: fault.New(wire.PolicyInvocationFailed, "%v", err)}
			}
			return iter(result)
		})
	}
}

// Rewrite makes `some x in y` fail if y is a scalar, and lets a pattern such as {"name": n} take an object that has more keys.
func Rewrite(module *ast.Module) {
	call := func(name string, value, pattern *ast.Term) *ast.Term {
		function := ast.RefTerm(ast.VarTerm(name)).SetLocation(value.Location)
		return ast.CallTerm(function, value, shapeOf(pattern)).SetLocation(value.Location)
	}
	ast.WalkExprs(module, func(expr *ast.Expr) bool {
		if some, isSome := expr.Terms.(*ast.SomeDecl); isSome && len(some.Symbols) == 1 {
			if member, isIn := some.Symbols[0].Value.(ast.Call); isIn {
				member[len(member)-1] = call(eachName, member[len(member)-1], member[len(member)-2])
			}
		} else if expr.IsAssignment() && len(expr.Operands()) == 2 && hasShape(expr.Operand(0)) {
			expr.Terms.([]*ast.Term)[2] = call(shapedName, expr.Operand(1), expr.Operand(0))
		}
		return false
	})
	for _, rule := range module.Rules {
		for branch := rule; branch != nil; branch = branch.Else {
			parameters := branch.Head.Args.Copy()
			for i, pattern := range parameters {
				if hasShape(pattern) && !pattern.IsGround() {
					parameters[i] = ast.VarTerm(fmt.Sprint(shapedName, i)).SetLocation(pattern.Location)
					taken := ast.Equality.Expr(pattern, call(shapedName, parameters[i], pattern)).SetLocation(pattern.Location)
					branch.Head.Args, branch.Body = parameters, ast.NewBody(append(ast.Body{taken}, branch.Body...)...)
				}
			}
		}
	}
}

func hasShape(pattern *ast.Term) bool { return !shapeOf(pattern).Equal(ast.NullTerm()) }

// shapeOf keeps a pattern's objects with their keys, and has null for all else.
func shapeOf(pattern *ast.Term) *ast.Term {
	switch pattern := pattern.Value.(type) {
	case ast.Object:
		shape, _ := pattern.Map(func(key, member *ast.Term) (*ast.Term, *ast.Term, error) { return key.Copy(), shapeOf(member), nil })
		return ast.NewTerm(shape)
	case *ast.Array:
		shapes, isPlain := make([]*ast.Term, pattern.Len()), true
		for i := range shapes {
			shapes[i] = shapeOf(pattern.Elem(i))
			isPlain = isPlain && shapes[i].Equal(ast.NullTerm())
		}
		if !isPlain {
			return ast.ArrayTerm(shapes...)
		}
	}
	return ast.NullTerm()
}

func shapedOrSame(value, shape *ast.Term) (*ast.Term, error) { return shaped(value, shape), nil }

// shaped drops the keys that a shape lacks.
func shaped(value, shape *ast.Term) *ast.Term {
	object, isObject := value.Value.(ast.Object)
	if keys, hasKeys := shape.Value.(ast.Object); hasKeys && isObject {
		kept := ast.NewObject()
		keys.Foreach(func(key, below *ast.Term) {
			if member := object.Get(key); member != nil {
				kept.Insert(key, shaped(member, below))
			}
		})
		return ast.NewTerm(kept)
	}
	array, isArray := value.Value.(*ast.Array)
	if shapes, hasShapes := shape.Value.(*ast.Array); hasShapes && isArray && array.Len() == shapes.Len() {
		elements := make([]*ast.Term, array.Len())
		for i := range elements {
			elements[i] = shaped(array.Elem(i), shapes.Elem(i))
		}
		return ast.ArrayTerm(elements...)
	}
	return value
}

func each(collection, shape *ast.Term) (*ast.Term, error) {
	if ast.IsScalar(collection.Value) {
		return nil, errors.New("some … in needs an array, an object or a set, and got a " + ast.ValueName(collection.Value))
	} else if _, isPlain := shape.Value.(ast.Null); isPlain {
		return collection, nil
	}
	switch collection := collection.Value.(type) {
	case ast.Object:
		all, err := collection.Map(func(key, member *ast.Term) (*ast.Term, *ast.Term, error) { return key, shaped(member, shape), nil })
		return ast.NewTerm(all), err
	case ast.Set:
		all, err := collection.Map(func(element *ast.Term) (*ast.Term, error) { return shaped(element, shape), nil })
		return ast.NewTerm(all), err
	}
	var all []*ast.Term
	collection.Value.(*ast.Array).Foreach(func(element *ast.Term) { all = append(all, shaped(element, shape)) })
	return ast.ArrayTerm(all...), nil
}
