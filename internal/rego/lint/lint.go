// Package lint finds mistakes in Rego that compiles: reads of an input that the
// manifest never produces, bad regular expressions and verdicts, and built-ins
// that make a policy vary. Most of them leave a rule silently undefined.
package lint

import (
	"context"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
)

// Warning is a likely mistake.
type Warning struct {
	Code string
	wire.Diagnostic
}

// Check examines the rules that the policies' queries can reach.
func Check(ctx context.Context, m *manifest.Manifest, policies map[wire.Point]*rego.Policy) []Warning {
	var warnings []Warning
	checked, catalog := map[*rego.Program]bool{}, shape{}
	for _, tool := range m.Tools {
		catalog.add(tool)
	}
	for _, point := range wire.Points() {
		if policy := policies[point]; policy != nil && !checked[policy.Program()] {
			checked[policy.Program()] = true
			c := &checker{
				flow:     flow{ctx: ctx, program: policy.Program(), scopes: map[*ast.Rule]*scope{}},
				manifest: m, catalog: catalog, reach: map[*scope]*reach{}, reported: map[Warning]bool{},
			}
			c.check(policies)
			warnings = append(warnings, c.warnings...)
		}
	}
	return warnings
}

type checker struct {
	flow
	manifest *manifest.Manifest
	catalog  shape
	order    []*scope
	reach    map[*scope]*reach
	warnings []Warning
	reported map[Warning]bool
}

// reach says at which points a query leads to a rule, and at which of those it gets
// past every test of input.intervention_point on the way, its own included.
type reach struct{ tried, live []wire.Point }

func (c *checker) check(policies map[wire.Point]*rego.Policy) {
	results := map[*scope]*ast.Term{}
	// Every call must be bound before a variable is first resolved.
	for _, point := range wire.Points() {
		if policy := policies[point]; policy != nil && policy.Program() == c.program {
			body, result := policy.Query()
			query := c.newScope(nil, body)
			results[query] = result
			c.enter(query, guards{&c.flow, point, map[*scope]bool{}}, true)
		}
	}
	for _, s := range c.order {
		if result := results[s]; result != nil {
			c.checkResult(s, result)
		}
		s.walk(func(node any) bool {
			switch node := node.(type) {
			case *ast.Expr:
				if len(node.With) > 0 {
					return true
				}
				c.checkCall(s, node)
			case *ast.Term:
				c.checkReference(s, node)
			}
			return false
		})
	}
	c.checkUnusedRules()
}

// enter marks s, and the rules that it uses, as tried at a point.
func (c *checker) enter(s *scope, g guards, live bool) {
	if c.reach[s] == nil {
		c.reach[s], c.order = &reach{}, append(c.order, s)
	}
	r, live := c.reach[s], live && !g.excludes(s)
	tried := slices.Contains(r.tried, g.point)
	if tried && (!live || slices.Contains(r.live, g.point)) {
		return
	}
	if !tried {
		r.tried = append(r.tried, g.point)
	}
	if live {
		r.live = append(r.live, g.point)
	}
	s.walk(func(node any) bool {
		if ref, ok := node.(ast.Ref); ok {
			for _, rule := range c.program.Rules(ref) {
				c.enter(c.scopeOf(rule), g, live)
			}
		}
		return false
	})
}

// warn reports at the first of the places that is in the author's own files.
func (c *checker) warn(code string, places []*ast.Location, format string, args ...any) {
	for _, place := range places {
		if at, ok := rego.AuthorsPosition(place); ok {
			warning := Warning{code, wire.Diagnostic{Message: fmt.Sprintf(format, args...), Position: at}}
			if !c.reported[warning] {
				c.reported[warning], c.warnings = true, append(c.warnings, warning)
			}
			return
		}
	}
}

func at(places ...*ast.Location) []*ast.Location { return places }
