// Package lint finds mistakes in Rego that compiles. Most of them leave a rule silently
// undefined, so that a default allows. It asks what a query can reach, what a reference
// can resolve to, what type a value has, and whether a condition can hold.
//
// Two views of a term serve the checks. Its origins are what it can be, whatever the
// conditions. Its symbol is what it must be.
package lint

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/internal/toolschema"
	"github.com/libacs/libacs/wire"
)

// Warning is a likely mistake.
type Warning struct {
	Code string
	wire.Diagnostic
	// Stored is the text at fault if that comes from data, where it has no position.
	Stored string
}

// Sources says whether the programs have all of their modules and data.
type Sources bool

// With Partial sources, what is missing or unused may be explained by another file.
const (
	Complete Sources = true
	Partial  Sources = false
)

// Check examines the policies, and the parts of the manifest that they rely on.
func Check(ctx context.Context, m *manifest.Manifest, policies map[wire.Point]*rego.Policy, sources Sources) []Warning {
	shared := &review{world: newWorld(m), sources: sources, mentioned: map[string]bool{}, reported: map[Warning]bool{}}
	var checkers []*checker
	for _, point := range wire.Points() {
		if policy := policies[point]; policy != nil && !slices.ContainsFunc(checkers, func(c *checker) bool { return c.program == policy.Program() }) {
			checkers = append(checkers, newChecker(ctx, shared, policy.Program(), policies))
		}
	}
	for _, c := range checkers {
		c.check()
	}
	shared.checkUnreached(checkers)
	shared.checkTargets(checkers)
	return shared.warnings
}

// review is what the checks of a manifest's programs share.
type review struct {
	*world
	sources Sources
	// mentioned holds every string in the code that the queries reach.
	mentioned map[string]bool
	warnings  []Warning
	reported  map[Warning]bool
}

// checker examines one program.
type checker struct {
	*review
	*resolver
	guards [levels]*guards
	// results holds each query's result.
	results map[*scope]*ast.Term
	order   []*scope
	reach   map[*scope]*reach
	// entered is where each scope is tried, past the guards of those that use it.
	entered      map[*scope]subset
	sites        []site
	habits       map[*symbol]*habit
	facts        map[*frame][]fact
	knownTypes   map[question][]string
	knownValues  map[question][]*ast.Term
	knownSchemas map[question][]*toolschema.Schema
	// done marks the checks that would give the same answer again.
	done map[any]bool
}

func newChecker(ctx context.Context, shared *review, program *rego.Program, policies map[wire.Point]*rego.Policy) *checker {
	c := &checker{
		review: shared,
		resolver: &resolver{
			flow:    &flow{ctx: ctx, program: program, scopes: map[*ast.Rule]*scope{}, found: map[string][]*ast.Rule{}},
			symbols: newSymbols(), frames: map[string]*frame{}, named: map[*ast.Rule]*symbol{},
		},
		results: map[*scope]*ast.Term{}, reach: map[*scope]*reach{}, entered: map[*scope]subset{}, habits: map[*symbol]*habit{}, facts: map[*frame][]fact{}, done: map[any]bool{},
		knownTypes: map[question][]string{}, knownValues: map[question][]*ast.Term{}, knownSchemas: map[question][]*toolschema.Schema{},
	}
	for l := range levels {
		c.guards[l] = newGuards(c.resolver, c.world, l)
	}
	var queries []*scope
	for _, point := range wire.Points() {
		if policy := policies[point]; policy != nil && policy.Program() == program {
			body, result := policy.Query()
			query, here := c.newScope(nil, body), c.where(func(s situation) bool { return s.point == point })
			queries, c.results[query], c.reach[query] = append(queries, query), result, &reach{tried: here, live: [levels]subset{here, here, here}}
		}
	}
	c.follow(queries)
	c.findSites()
	for _, s := range c.sites {
		c.noteHabits(s)
	}
	return c
}

func (c *checker) check() {
	for _, s := range c.sites {
		if result := c.results[s.scope]; result != nil {
			c.checkResult(s.scope, result)
		}
		// The compiler gives no location to the references that it makes.
		var enclosing *ast.Location
		s.walk(func(node any) bool {
			switch node := node.(type) {
			case *ast.Expr:
				if len(node.With) > 0 {
					return true
				}
				enclosing = node.Location
				c.checkExpr(s, node)
			case *ast.Term:
				if !s.isCall {
					c.checkReference(s.scope, node)
				}
				if s.isAuthors() {
					c.checkProvenanceUse(node)
					c.checkUnion(s, node)
					c.checkIndexes(node, enclosing)
				}
				if _, isRef := node.Value.(ast.Ref); isRef {
					c.checkPlace(s, c.symbol(s.frame, node), cmp.Or(node.Location, enclosing))
				}
			}
			return false
		})
		if s.isAuthors() && !s.isCall {
			c.checkContradictions(s)
			c.checkShadowed(s)
		}
	}
}

func (c *checker) checkExpr(s site, expr *ast.Expr) {
	if !s.isCall {
		c.checkCall(s.scope, expr)
	}
	if !s.isAuthors() {
		return
	}
	c.checkTypes(s, expr)
	c.checkAllowlist(s, expr)
	c.checkTruth(s, expr)
	c.checkAssignment(s, expr)
	c.checkQuantifier(s, expr)
	if s.makesCall(expr) {
		c.checkMatching(s, expr)
		c.checkAbsence(s, expr)
		c.checkAbsentPasses(s, expr)
		c.checkSharedSetting(s, expr)
		c.checkAnyTool(s, expr)
		c.checkLibraryUse(s, expr)
		c.checkHistoryUse(s, expr)
		if call := c.result(s.frame, expr); call.function == formFallback {
			c.checkPlace(s, call, expr.Location)
		}
	}
}

// first reports whether a check has not yet been made.
func (c *checker) first(key any) bool {
	repeated := c.done[key]
	c.done[key] = true
	return !repeated
}

// warn reports at the first of the places that is in the author's own files.
func (r *review) warn(code string, places []*ast.Location, format string, args ...any) {
	for _, place := range places {
		if at, ok := rego.AuthorsPosition(place); ok {
			warning := Warning{Code: code, Diagnostic: wire.Diagnostic{Message: fmt.Sprintf(format, args...), Position: at}}
			if !r.reported[warning] {
				r.reported[warning], r.warnings = true, append(r.warnings, warning)
			}
			return
		}
	}
}

func at(places ...*ast.Location) []*ast.Location { return places }
