package dialect04

import (
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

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

// each gives a collection as it is, or for a shape a list of its shaped entries: [value], or [key, value].
func each(bctx topdown.BuiltinContext, args operands, iter yield) error {
	collection := args[0]
	shape, isShaped := args[1].Value.(*ast.Array)
	if ast.IsScalar(collection.Value) {
		return refuse(bctx, "some … in needs an array, an object or a set, and got a "+ast.ValueName(collection.Value))
	} else if !isShaped {
		return iter(collection)
	}
	var entries []*ast.Term
	add := func(key, value *ast.Term) {
		entries = append(entries, shaped(ast.ArrayTerm(operands{key, value}[2-shape.Len():]...), args[1]))
	}
	switch collection := collection.Value.(type) {
	case ast.Object:
		collection.Foreach(add)
	case ast.Set:
		collection.Foreach(func(element *ast.Term) { add(element, element) })
	case *ast.Array:
		collection.Foreach(func(element *ast.Term) { add(ast.InternedTerm(len(entries)), element) })
	}
	return iter(ast.ArrayTerm(entries...))
}
