package regolib

import (
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regexbuiltins/regex"
	"github.com/libacs/libacs/wire"
)

// call is what a built-in needs of the evaluation that calls it.
type call struct {
	topdown.Cancel
	regexes regex.Engine
}

// A builtin's error reaches diagnostics, so it never quotes an argument.
type builtin struct {
	name     string
	arity    int
	result   types.Type
	function func(c call, args []*ast.Term) (*ast.Term, error)
}

var builtins = []builtin{
	{"acs.text.normalize", 1, types.S, normalizeBuiltin},
	{"acs.text.contains_any", 2, types.B, containsAnyBuiltin},
	{"acs.text.contains_any_word", 2, types.B, containsAnyWordBuiltin},
	{"acs.messages.read", 2, types.A, readMessagesBuiltin},
	{"acs.messages.text_of", 2, types.S, textOfBuiltin},
	{"acs.messages.redact_text", 3, types.A, redactMessagesBuiltin},
	{"acs.redact.apply", 2, types.A, redactBuiltin},
	{"acs.redact.found", 2, types.B, foundBuiltin},
	{"acs.session.fact", 2, types.A, factBuiltin},
	{"acs.history.select", 4, types.A, selectCallsBuiltin},
	{"acs.history.total", 1, types.A, totalBuiltin},
	{"acs.provenance.unvouched", 4, types.A, unvouchedBuiltin},
	{"acs.egress.host", 1, types.A, hostBuiltin},
	{"acs.egress.allowed", 2, types.B, allowedBuiltin},
	{"acs.shell.parse", 2, types.A, parseShellBuiltin},
	{"acs.shell.matches", 2, types.B, matchesCommandBuiltin},
	{"acs.path.touched", 2, types.A, touchedBuiltin},
	{"acs.path.matches", 3, types.B, matchesPathBuiltin},
	{"acs.path.outside", 3, types.A, outsideBuiltin},
	{"acs.combine.verdict", 3, types.A, combineBuiltin},
	{"acs.combine.transforms", 2, types.A, mergeBuiltin},
}

func init() {
	for _, b := range builtins {
		ast.RegisterBuiltin(&ast.Builtin{Name: b.name, Decl: types.NewFunction(slices.Repeat([]types.Type{types.A}, b.arity), b.result)})
		topdown.RegisterBuiltinFunc(b.name, b.on(regex.Fast))
	}
}

// Builtins returns the library's functions by name, for one regex engine.
func Builtins(regexes regex.Engine) map[string]topdown.BuiltinFunc {
	functions := map[string]topdown.BuiltinFunc{}
	for _, b := range builtins {
		functions[b.name] = b.on(regexes)
	}
	return functions
}

var errCancelled = errors.New("timed out before finishing")

func (b builtin) on(regexes regex.Engine) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, args []*ast.Term, iter func(*ast.Term) error) error {
		c := call{bctx.Cancel, regexes}
		if c.Cancel == nil {
			c.Cancel = topdown.NewCancel()
		}
		term, err := b.function(c, args)
		if c.Cancelled() {
			err = errCancelled
		}
		if err != nil {
			// An ordinary error would be undefined under strict_builtin_errors: false,
			// and a default allow would win.
			return topdown.Halt{Err: fault.New(wire.PolicyInvocationFailed, "%s: %v", b.name[len("acs."):], err)}
		}
		return iter(term)
	}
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
