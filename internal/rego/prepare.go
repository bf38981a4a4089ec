package rego

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
)

const resultVariable = ast.Var("__acs_result__")

// Prepare compiles a query, which the manifest gives at a position.
func (p *Program) Prepare(ctx context.Context, query string, at wire.Position) (*Policy, error) {
	invalid := func(format string, args ...any) error {
		return fault.At(wire.ManifestInvalid, at, "query %q %s", query, fmt.Sprintf(format, args...))
	}
	term, ok := parseQuery(query)
	if !ok {
		return nil, invalid("must be one Rego expression, such as data.my_package.verdict")
	}
	policy := &Policy{program: p, text: query, position: at}
	if startsAtVariable(term) {
		return nil, invalid(`names no rule, because it does not start with "data."; %s`, p.ruleHint("data."+query))
	}
	if ref, isRef := term.Value.(ast.Ref); isRef && ref[0].Equal(ast.DefaultRootDocument) {
		rules := p.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true})
		if len(rules) == 0 && !p.holdsData(ctx, ref) {
			return nil, invalid("names no rule; %s", p.ruleHint(query))
		}
		if len(rules) > 0 {
			policy.position = regolib.Position(slices.MinFunc(rules, func(a, b *ast.Rule) int { return a.Location.Compare(b.Location) }).Location)
		}
	}
	policy.queryCompiler = p.compiler.QueryCompiler()
	var err error
	policy.query, err = policy.queryCompiler.Compile(ast.NewBody(ast.Equality.Expr(ast.NewTerm(resultVariable), term)))
	if err != nil {
		if errs, ok := errors.AsType[ast.Errors](err); ok {
			err = errors.New(compileProblems(errs)[0].Message)
		}
		return nil, invalid("does not compile: %v", err)
	}
	policy.writtenQuery = policy.query.Copy()
	u := unifier{compiler: p.compiler, indexOf: policy.queryCompiler.ComprehensionIndex}
	policy.query = u.rewriteBody(policy.query, ast.NewVarSet())
	p.redirect(policy.query)
	read := p.readsOf(policy.query)
	policy.projection, policy.needsIO = read.input, p.usesNetwork(policy.query)
	for entered := range read.entered {
		policy.needsIO = policy.needsIO || p.usesNetwork(entered.rule)
	}
	return policy, nil
}

func parseQuery(query string) (*ast.Term, bool) {
	body, err := ast.ParseBody(query)
	if err != nil || len(body) != 1 || body[0].Negated || len(body[0].With) > 0 || body[0].IsAssignment() || body[0].IsEquality() {
		return nil, false
	}
	switch terms := body[0].Terms.(type) {
	case *ast.Term:
		return terms, true
	case []*ast.Term:
		return ast.CallTerm(terms...).SetLocation(body[0].Location), true
	}
	return nil, false
}

// startsAtVariable finds a query such as my_package.verdict, which OPA would
// compile and never find defined.
func startsAtVariable(term *ast.Term) bool {
	if ref, isRef := term.Value.(ast.Ref); isRef {
		term = ref[0]
	}
	_, isVariable := term.Value.(ast.Var)
	return isVariable && !ast.RootDocumentNames.Contains(term)
}

func (p *Program) holdsData(ctx context.Context, ref ast.Ref) bool {
	path, err := storage.NewPathForRef(ref.GroundPrefix())
	if err != nil {
		return false
	}
	_, err = p.store.Read(ctx, p.txn, path)
	return err == nil
}

// ruleHint points from a query that names nothing to what exists.
func (p *Program) ruleHint(query string) string {
	rules := map[string]bool{}
	for _, module := range p.compiler.Modules {
		for _, rule := range module.Rules {
			rules[rule.Ref().GroundPrefix().String()] = true
		}
	}
	names := slices.Sorted(maps.Keys(rules))
	if len(names) == 0 {
		return "the policy has no Rego rules (is its bundle set?)"
	}
	if nearest, ok := suggest.Nearest(query, names); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Sprintf("its rules include %q", names[:min(len(names), 8)])
}

func (p *Program) usesNetwork(node any) (found bool) {
	if len(p.options.AllowBuiltins) == 0 {
		return false
	}
	ast.WalkRefs(node, func(ref ast.Ref) bool {
		name := ref.String()
		found = found || slices.ContainsFunc(p.options.AllowBuiltins, func(allowed string) bool {
			return allowed != "opa.runtime" && (name == allowed || name == ourName(allowed))
		})
		return found
	})
	return found
}
