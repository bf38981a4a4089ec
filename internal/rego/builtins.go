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
	"github.com/libacs/libacs/internal/regexbuiltins/regex"
	"github.com/libacs/libacs/internal/rego/dialect04"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/wire"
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
	// mocked has the targets of `with`.
	mocked  map[string]bool
	runtime *ast.Term // the value of opa.runtime()
}

func newBuiltins(modules map[string]*ast.Module, options wire.Options, isFor04 bool) builtins {
	table, allowed := fastBuiltins, options.AllowBuiltins
	if isFor04 {
		table = builtinsFor04
	} else if options.DisableFastPaths {
		table = standardBuiltins
	}
	b := builtins{ours: maps.Clone(table()), mocked: map[string]bool{}}
	for _, builtin := range []*topdown.Builtin{equalBuiltin, steerBuiltin, settleBuiltin, unifiableBuiltin} {
		b.ours[builtin.Decl.Name] = builtin
	}
	for _, module := range modules {
		ast.WalkWiths(module, func(with *ast.With) bool {
			b.mocked[with.Target.String()] = true
			return false
		})
	}
	for _, name := range allowed {
		if slices.Contains(schemaBuiltins, name) {
			b.ours[ourName(name)] = ourBuiltin(name, topdown.GetBuiltin(name))
		}
	}
	if slices.Contains(allowed, "opa.runtime") {
		b.runtime = runtimeTerm()
	}
	return b
}

func ourName(name string) string { return ourPrefix + strings.ReplaceAll(name, ".", "__") }

// redirect points compiled code at our built-ins: its calls, and both sides of a
// `with` that replaces a function.
func (b builtins) redirect(node any) {
	ours := func(term *ast.Term) *ast.Term {
		if ref, isRef := term.Value.(ast.Ref); isRef {
			if name := ourName(ref.String()); b.ours[name] != nil {
				return ast.RefTerm(ast.VarTerm(name)).SetLocation(term.Location)
			}
		}
		return term
	}
	ast.WalkExprs(node, func(expr *ast.Expr) bool {
		if terms, isCall := expr.Terms.([]*ast.Term); isCall {
			terms[0] = ours(terms[0])
		}
		for _, with := range expr.With {
			with.Target, with.Value = ours(with.Target), ours(with.Value)
		}
		return false
	})
}

var (
	fastBuiltins     = sync.OnceValue(func() map[string]*topdown.Builtin { return ourBuiltins(regex.Fast, false) })
	standardBuiltins = sync.OnceValue(func() map[string]*topdown.Builtin { return ourBuiltins(regex.Standard, false) })
	builtinsFor04    = sync.OnceValue(func() map[string]*topdown.Builtin { return ourBuiltins(regex.Fast, true) })
)

func ourBuiltins(regexes regex.Engine, isFor04 bool) map[string]*topdown.Builtin {
	functions := regolib.Builtins(regexes)
	functions["graph.reachable"], functions["walk"] = linearReachable, cancellableWalk
	functions["glob.match"] = func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		return linearGlobMatch(regexes, bctx, operands, iter)
	}
	for name, function := range regexbuiltins.Replacements(regexes) {
		functions[name] = withOPAErrors(name, function)
	}
	if regexes == regex.Fast {
		functions["lower"], functions["json.unmarshal"] = quickLower, quickUnmarshal
	}
	for _, name := range schemaBuiltins {
		functions[name] = offline(name, topdown.GetBuiltin(name))
	}
	for _, builtin := range ast.DefaultBuiltins {
		// A policy can call our names, so none of them may lead to a refused built-in.
		if name := builtin.Name; functions[name] == nil && !slices.Contains(reachingBuiltins, name) && (isCapped(name) || builds(builtin)) {
			functions[name] = topdown.GetBuiltin(name)
		}
	}
	table := map[string]*topdown.Builtin{}
	if isFor04 {
		dialect04.Adapt(functions)
		for _, builtin := range dialect04.Builtins {
			table[builtin.Decl.Name] = builtin
		}
	}
	for name, function := range functions {
		table[ourName(name)] = ourBuiltin(name, function)
	}
	return table
}

func ourBuiltin(name string, function topdown.BuiltinFunc) *topdown.Builtin {
	declaration := *ast.BuiltinMap[name]
	// The context has the budget.
	declaration.CanSkipBctx = false
	if isCapped(name) {
		function = capped(name, function)
	}
	if builds(&declaration) {
		function = charged(function)
	}
	return &topdown.Builtin{Decl: &declaration, Func: function}
}

// ourDeclarations tell the compiler that our names are functions. OPA would
// otherwise take one on the right of a `with` for a value.
var (
	ourDeclarations   = sync.OnceValue(func() map[string]*ast.Builtin { return declarationsOf(fastBuiltins()) })
	declarationsFor04 = sync.OnceValue(func() map[string]*ast.Builtin { return declarationsOf(builtinsFor04()) })
)

func declarationsOf(table map[string]*topdown.Builtin) map[string]*ast.Builtin {
	declarations := map[string]*ast.Builtin{}
	for name, builtin := range table {
		declarations[name] = &ast.Builtin{Name: name, Decl: builtin.Decl.Decl, Relation: builtin.Decl.Relation}
	}
	return declarations
}

// withOPAErrors gives a function's errors the form that OPA's registry would.
func withOPAErrors(name string, function topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		err := function(bctx, operands, iter)
		if _, halts := errors.AsType[topdown.Halt](err); err == nil || halts || topdown.IsError(err) {
			return err
		}
		if errors.Is(err, regex.ErrTooLarge) {
			return capBreach(name, patternLimit, bctx)
		}
		code := topdown.BuiltinErr
		if _, ok := errors.AsType[opabuiltins.ErrOperand](err); ok {
			code = topdown.TypeErr
		}
		return &topdown.Error{Code: code, Message: name + ": " + err.Error(), Location: bctx.Location}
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
