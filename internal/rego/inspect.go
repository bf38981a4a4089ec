package rego

import (
	"cmp"
	"context"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/wire"
)

// These give static checks a view of compiled code as it was before it was rewritten
// to run. They must not change it.

// Program returns the program that the policy queries.
func (p *Policy) Program() *Program { return p.program }

// Query returns the compiled query and the term that holds its result.
func (p *Policy) Query() (ast.Body, *ast.Term) { return p.writtenQuery, ast.NewTerm(resultVariable) }

// Rules returns the rules that a reference can lead to, with each else as a rule
// of its own.
func (p *Program) Rules(ref ast.Ref) (rules []*ast.Rule) {
	if !ref[0].Equal(ast.DefaultRootDocument) {
		return nil
	}
	seen := map[*ast.Rule]bool{}
	for _, rule := range p.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}) {
		for ; rule != nil && !seen[rule]; rule = rule.Else {
			seen[rule], rules = true, append(rules, cmp.Or(p.written[rule], rule))
		}
	}
	return rules
}

// Data returns what the data files hold at a ground reference, or nil.
func (p *Program) Data(ctx context.Context, ref ast.Ref) ast.Value {
	path, err := storage.NewPathForRef(ref)
	if err != nil {
		return nil
	}
	stored, err := p.store.Read(ctx, p.txn, path)
	if err != nil {
		return nil
	}
	found, _ := stored.(ast.Value)
	return found
}

// Builtin returns the built-in function that an expression calls, or nil.
func Builtin(expr *ast.Expr) *ast.Builtin {
	if !expr.IsCall() {
		return nil
	}
	return ast.BuiltinMap[expr.Operator().String()]
}

// AuthorsPosition returns a place in a policy's own files. It reports false for
// the library and for code that has no file.
func AuthorsPosition(location *ast.Location) (wire.Position, bool) {
	at := regolib.Position(location)
	return at, at.File != "" && !strings.HasPrefix(at.File, LibraryPrefix)
}
