package regolib

import (
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

// A builtin's error reaches diagnostics, so it never quotes an argument.
type builtin func(cancel topdown.Cancel, args []*ast.Term) (*ast.Term, error)

func init() {
	register("acs.text.normalize", 1, types.S, normalizeBuiltin)
	register("acs.text.contains_any", 2, types.B, containsAnyBuiltin)
	register("acs.redact.apply", 2, types.A, redactBuiltin)
	register("acs.redact.found", 2, types.B, foundBuiltin)
	register("acs.egress.host", 1, types.A, hostBuiltin)
	register("acs.egress.allowed", 2, types.B, allowedBuiltin)
	register("acs.combine.transforms", 2, types.A, mergeBuiltin)
}

var errCancelled = errors.New("timed out before finishing")

func register(name string, arity int, result types.Type, function builtin) {
	ast.RegisterBuiltin(&ast.Builtin{Name: name, Decl: types.NewFunction(slices.Repeat([]types.Type{types.A}, arity), result)})
	topdown.RegisterBuiltinFunc(name, func(bctx topdown.BuiltinContext, args []*ast.Term, iter func(*ast.Term) error) error {
		cancel := bctx.Cancel
		if cancel == nil {
			cancel = topdown.NewCancel()
		}
		term, err := function(cancel, args)
		if cancel.Cancelled() {
			err = errCancelled
		}
		if err != nil {
			// An ordinary error would be undefined under strict_builtin_errors: false,
			// and a default allow would win.
			return topdown.Halt{Err: fault.New(wire.PolicyInvocationFailed, "%s: %v", name[len("acs."):], err)}
		}
		return iter(term)
	})
}

func asString(term *ast.Term, what string) (string, error) {
	text, ok := term.Value.(ast.String)
	if !ok {
		return "", wrongType(term, what, "a string")
	}
	return string(text), nil
}

// asList returns the elements of an array or a set.
func asList(term *ast.Term, what string) ([]*ast.Term, error) {
	switch list := term.Value.(type) {
	case ast.Set:
		return list.Slice(), nil
	case *ast.Array:
		elements := make([]*ast.Term, list.Len())
		for i := range elements {
			elements[i] = list.Elem(i)
		}
		return elements, nil
	}
	return nil, wrongType(term, what, "an array or a set")
}

// parseList reads each element of an array or a set.
func parseList[T any](term *ast.Term, what string, parse func(*ast.Term) (T, error)) ([]T, error) {
	elements, err := asList(term, what)
	parsed := make([]T, len(elements))
	for i, element := range elements {
		if parsed[i], err = parse(element); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", what, i, err)
		}
	}
	return parsed, err
}

// asOptions returns an object that has no keys but the known ones.
func asOptions(term *ast.Term, what string, known ...string) (ast.Object, error) {
	object, ok := term.Value.(ast.Object)
	if !ok {
		return nil, wrongType(term, what, "an object")
	}
	for _, key := range object.Keys() {
		if name, _ := key.Value.(ast.String); !slices.Contains(known, string(name)) {
			return nil, fmt.Errorf("%s may only have the keys %q", what, known)
		}
	}
	return object, nil
}

func member(object ast.Object, name string) *ast.Term { return object.Get(ast.InternedTerm(name)) }

func wrongType(term *ast.Term, what, want string) error {
	return fmt.Errorf("%s must be %s, not of type %s", what, want, ast.ValueName(term.Value))
}
