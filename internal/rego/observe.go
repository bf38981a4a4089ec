package rego

import (
	"context"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// tracer hands OPA's trace events to a function.
type tracer func(topdown.Event)

func (tracer) Enabled() bool                    { return true }
func (tracer) Config() topdown.TraceConfig      { return topdown.TraceConfig{} }
func (t tracer) TraceEvent(event topdown.Event) { t(event) }

// Observed is a policy whose evaluations are watched. Unlike a Policy, it serves
// one goroutine at a time.
type Observed struct {
	policy *Policy
	watch  tracer
}

// Evaluate gives the same answer as the policy does.
func (o Observed) Evaluate(ctx context.Context, input *wire.PolicyInput) (value.Value, error) {
	return o.policy.evaluate(ctx, input, o.watch)
}

// Rule names one rule of a policy's own files.
type Rule struct {
	Name string `json:"name"`
	wire.Position
	Default bool `json:"default,omitempty"`
}

// Trail records which rules gave a verdict during an evaluation.
type Trail struct{ held []heldRule }

type heldRule struct {
	Rule
	decision ast.String
	authors  bool
}

// Explained returns the policy with its evaluations recorded in trail.
func (p *Policy) Explained(trail *Trail) Observed {
	seen := map[heldRule]bool{}
	return Observed{p, func(event topdown.Event) {
		rule, isRule := event.Node.(*ast.Rule)
		if !isRule || event.Op != topdown.ExitOp {
			return
		}
		result := rule.Head.Value
		if result == nil {
			result = rule.Head.Key
		}
		decision := event.Plug(result).Get(ast.StringTerm("decision"))
		if decision == nil {
			return
		}
		held := heldRule{Rule: Rule{Name: rule.Ref().GroundPrefix().String(), Default: rule.Default}}
		held.Position, held.authors = AuthorsPosition(rule.Location)
		if held.decision, _ = decision.Value.(ast.String); !seen[held] {
			seen[held], trail.held = true, append(trail.held, held)
		}
	}}
}

// Deciders returns the author's rules that had the same decision as the last rule
// to finish, which is the queried one. A rule comes before those that used its value.
func (t *Trail) Deciders() (rules []Rule) {
	for _, held := range t.held {
		if held.authors && held.decision == t.held[len(t.held)-1].decision {
			rules = append(rules, held.Rule)
		}
	}
	return rules
}

// Coverage records which lines of policies have run. A rule's first line counts
// only once the rule has held.
type Coverage struct {
	// lines maps each file and line that has code to whether it ran.
	lines map[string]map[int]bool
}

// NewCoverage starts with no line of the programs covered. It leaves out the
// library and the tests.
func NewCoverage(programs []*Program) *Coverage {
	c := &Coverage{lines: map[string]map[int]bool{}}
	add := func(location *ast.Location) {
		if at, authors := AuthorsPosition(location); authors && !isTestFile(at.File) {
			if c.lines[at.File] == nil {
				c.lines[at.File] = map[int]bool{}
			}
			c.lines[at.File][at.Line] = false
		}
	}
	for _, program := range programs {
		for _, module := range program.compiler.Modules {
			for _, rule := range module.Rules {
				for branch := rule; branch != nil && testName(rule) == ""; branch = branch.Else {
					add(branch.Location)
					ast.WalkExprs(branch.Body, func(expr *ast.Expr) bool {
						add(expr.Location)
						return false
					})
				}
			}
		}
	}
	return c
}

func (c *Coverage) record(event topdown.Event) {
	var location *ast.Location
	switch node := event.Node.(type) {
	case *ast.Rule:
		if event.Op == topdown.ExitOp {
			location = node.Location
		}
	case *ast.Expr:
		if event.Op == topdown.EvalOp {
			location = node.Location
		}
	}
	if location == nil {
		return
	}
	if _, counts := c.lines[location.File][location.Row]; counts {
		c.lines[location.File][location.Row] = true
	}
}

// Covered returns the policy with its evaluations recorded in coverage.
func (p *Policy) Covered(coverage *Coverage) Observed { return Observed{p, coverage.record} }

// FileCoverage is the coverage of one file.
type FileCoverage struct {
	File       string `json:"file"`
	Lines      int    `json:"lines"`
	NotCovered []int  `json:"not_covered"`
}

// Files returns the coverage so far, in name order.
func (c *Coverage) Files() []FileCoverage {
	files := []FileCoverage{}
	for _, name := range slices.Sorted(maps.Keys(c.lines)) {
		file := FileCoverage{name, len(c.lines[name]), []int{}}
		for _, line := range slices.Sorted(maps.Keys(c.lines[name])) {
			if !c.lines[name][line] {
				file.NotCovered = append(file.NotCovered, line)
			}
		}
		files = append(files, file)
	}
	return files
}
