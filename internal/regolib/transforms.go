package regolib

import (
	"errors"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/jsonpath"
)

// mergeBuiltin is for a bundle that has its own copy of the combine library of 0.1.0.
func mergeBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	merged, separate, err := mergeTransforms(args[0], args[1])
	if !separate {
		return ast.ObjectTerm(), err
	}
	return ast.ObjectTerm(item("value", merged)), nil
}

// mergeTransforms applies transforms to a target, unless two of them overlap.
func mergeTransforms(target, transforms *ast.Term) (merged *ast.Term, separate bool, err error) {
	tree := &places[*ast.Term]{}
	_, err = parseList(transforms, "transforms", func(transform *ast.Term) (struct{}, error) {
		return struct{}{}, addTransform(tree, target, transform)
	})
	if err != nil {
		return nil, false, err
	}
	merged, separate = applyTransforms(tree, target)
	return merged, separate, nil
}

func addTransform(tree *places[*ast.Term], target, transform *ast.Term) error {
	pathTerm, replacement := child(transform, "path"), child(transform, "value")
	if pathTerm == nil || replacement == nil {
		return errors.New("a transform needs a path and a value")
	}
	text, err := asString(pathTerm, "path")
	if err != nil {
		return err
	}
	path, err := jsonpath.Parse(text, true)
	if err != nil {
		return err
	}
	if path.Root != jsonpath.PolicyTarget {
		return errors.New("the path must start with $policy_target")
	}
	steps := make([]any, len(path.Steps))
	for i, step := range path.Steps {
		if steps[i] = step.Name; step.IsIndex {
			steps[i] = step.Index
		}
	}
	place, _ := tree.at(target, steps)
	if place == nil {
		return errors.New("the path names no place in the target")
	}
	place.edits = append(place.edits, replacement)
	return nil
}

func applyTransforms(tree *places[*ast.Term], value *ast.Term) (merged *ast.Term, separate bool) {
	if tree == nil {
		return value, true
	}
	if len(tree.edits) > 0 {
		differs := func(other *ast.Term) bool { return !other.Equal(tree.edits[0]) }
		return tree.edits[0], len(tree.below) == 0 && !slices.ContainsFunc(tree.edits[1:], differs)
	}
	separate = true
	descend := func(step any, child *ast.Term) *ast.Term {
		changed, ok := applyTransforms(tree.step(step), child)
		separate = separate && ok
		return changed
	}
	switch container := value.Value.(type) {
	case ast.Object:
		members := make([][2]*ast.Term, 0, container.Len())
		container.Foreach(func(key, child *ast.Term) { members = append(members, ast.Item(key, descend(stepOf(key), child))) })
		value = ast.ObjectTerm(members...)
	case *ast.Array:
		elements := make([]*ast.Term, container.Len())
		for i := range elements {
			elements[i] = descend(i, container.Elem(i))
		}
		value = ast.ArrayTerm(elements...)
	}
	return value, separate
}
