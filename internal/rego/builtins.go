package rego

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	opabuiltins "github.com/open-policy-agent/opa/v1/topdown/builtins"

	"github.com/libacs/libacs/internal/regexbuiltins"
)

var (
	// These are refused at load unless the host allows them.
	reachingBuiltins = []string{"http.send", "net.lookup_ip_addr", "opa.runtime"}
	// These always work, but follow a remote $ref only if the host allows them.
	schemaBuiltins = []string{"json.match_schema", "json.verify_schema"}
)

func refusedBuiltins(allowed []string) map[string]struct{} {
	refused := map[string]struct{}{}
	for _, name := range reachingBuiltins {
		if !slices.Contains(allowed, name) {
			refused[name] = struct{}{}
		}
	}
	return refused
}

// AllowableBuiltins returns the names that allow_builtins may list.
func AllowableBuiltins() []string { return slices.Concat(reachingBuiltins, schemaBuiltins) }

// ourPrefix marks a call that was pointed at our version of a built-in. Changing
// OPA's own table would change every other user of OPA in a Go host.
const ourPrefix = "__acs__"

// builtins is a program's changes to OPA's built-in functions.
type builtins struct {
	ours map[string]*topdown.Builtin // by prefixed name
	// mocked has the targets of `with`, whose calls must keep their names.
	mocked  map[string]bool
	runtime *ast.Term // the value of opa.runtime()
}

func newBuiltins(modules map[string]*ast.Module, allowed []string) builtins {
	b := builtins{ours: maps.Clone(ourBuiltins()), mocked: map[string]bool{}}
	for _, module := range modules {
		ast.WalkWiths(module, func(with *ast.With) bool {
			b.mocked[with.Target.String()] = true
			return false
		})
	}
	for name := range b.mocked {
		delete(b.ours, ourName(name))
	}
	for _, name := range allowed {
		delete(b.ours, ourName(name))
	}
	if slices.Contains(allowed, "opa.runtime") {
		b.runtime = runtimeTerm()
	}
	for _, module := range modules {
		b.redirect(module)
	}
	return b
}

func ourName(name string) string { return ourPrefix + strings.ReplaceAll(name, ".", "__") }

// redirect points the calls in compiled code at our built-ins.
func (b builtins) redirect(node any) {
	ast.WalkExprs(node, func(expr *ast.Expr) bool {
		if terms, isCall := expr.Terms.([]*ast.Term); isCall {
			if name := ourName(expr.Operator().String()); b.ours[name] != nil {
				terms[0] = ast.RefTerm(ast.VarTerm(name)).SetLocation(terms[0].Location)
			}
		}
		return false
	})
}

var ourBuiltins = sync.OnceValue(func() map[string]*topdown.Builtin {
	functions := map[string]topdown.BuiltinFunc{}
	for name, function := range regexbuiltins.Replacements() {
		functions[name] = withOPAErrors(name, function)
	}
	for name, check := range argumentCaps {
		functions[name] = capArguments(name, check, topdown.GetBuiltin(name))
	}
	for _, name := range numberParsers {
		functions[name] = capParsedNumbers(name, topdown.GetBuiltin(name))
	}
	for _, name := range schemaBuiltins {
		functions[name] = offline(topdown.GetBuiltin(name))
	}
	table := map[string]*topdown.Builtin{}
	for name, function := range functions {
		declaration := *ast.BuiltinMap[name]
		declaration.CanSkipBctx = declaration.CanSkipBctx && !strings.HasPrefix(name, "regex.")
		table[ourName(name)] = &topdown.Builtin{Decl: &declaration, Func: function}
	}
	return table
})

// withOPAErrors gives a function's errors the form that OPA's registry would.
func withOPAErrors(name string, function topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		err := function(bctx, operands, iter)
		if _, halts := errors.AsType[topdown.Halt](err); err == nil || halts || topdown.IsError(err) {
			return err
		}
		code := topdown.BuiltinErr
		if _, ok := errors.AsType[opabuiltins.ErrOperand](err); ok {
			code = topdown.TypeErr
		}
		return &topdown.Error{Code: code, Message: name + ": " + err.Error(), Location: bctx.Location}
	}
}

func offline(function topdown.BuiltinFunc) topdown.BuiltinFunc {
	noHosts := &ast.Capabilities{AllowNet: []string{}}
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		bctx.Capabilities = noHosts
		return function(bctx, operands, iter)
	}
}

func runtimeTerm() *ast.Term {
	env := ast.NewObject()
	for _, variable := range os.Environ() {
		name, text, _ := strings.Cut(variable, "=")
		env.Insert(ast.StringTerm(name), ast.StringTerm(text))
	}
	return ast.ObjectTerm(ast.Item(ast.StringTerm("env"), ast.NewTerm(env)))
}
