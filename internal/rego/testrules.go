package rego

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/internal/turns"
	"github.com/libacs/libacs/wire"
)

const testPrefix, skippedTestPrefix = "test_", "todo_test_"

// Test is a rule whose name starts with test_, as `opa test` finds them.
type Test struct {
	Name string
	wire.Position
	// Skipped is set for a name that starts with todo_test_.
	Skipped bool

	program *Program
	rule    *ast.Rule
}

func isTestFile(name string) bool { return strings.HasSuffix(name, "_test.rego") }

// testName returns the part of a rule's name that makes it a test, or "".
func testName(rule *ast.Rule) string {
	for _, part := range rule.Head.Ref().GroundPrefix() {
		name := strings.Trim(part.String(), `"`)
		if len(rule.Head.Args) == 0 && !rule.Default && (strings.HasPrefix(name, testPrefix) || strings.HasPrefix(name, skippedTestPrefix)) {
			return name
		}
	}
	return ""
}

// Tests returns the program's tests in file order. Rules that share a name are
// separate tests, so that one cannot pass for another.
func (p *Program) Tests() (tests []Test) {
	for _, file := range slices.Sorted(maps.Keys(p.compiler.Modules)) {
		for _, rule := range p.compiler.Modules[file].Rules {
			if at, authors := AuthorsPosition(rule.Location); authors && testName(rule) != "" {
				tests = append(tests, Test{rule.Ref().GroundPrefix().String(), at, strings.HasPrefix(testName(rule), skippedTestPrefix), p, rule})
			}
		}
	}
	return tests
}

// Run returns why the test failed, or nothing if it passed. Coverage may be nil.
func (t Test) Run(ctx context.Context, coverage *Coverage) []wire.Diagnostic {
	for rule := t.rule; ; rule = rule.Else {
		run := testRun{rule: rule, coverage: coverage, failures: map[string]*failedExpression{}, passed: map[string]bool{}}
		if err := run.evaluate(ctx, t.program); err != nil {
			return []wire.Diagnostic{describeTestError(err, t.Position)}
		}
		if run.defined || rule.Else == nil {
			return run.problems(t.Position)
		}
	}
}

// describeTestError keeps OPA's own words, since a test's values are the author's.
func describeTestError(err error, at wire.Position) wire.Diagnostic {
	if failure, ok := errors.AsType[*topdown.Error](err); ok {
		return wire.Diagnostic{Message: strings.Join(strings.Fields(failure.Message), " "), Position: regolib.Position(failure.Location)}
	}
	return wire.Diagnostic{Message: fault.From(err, "").Diagnostics[0].Message, Position: at}
}

// testRun evaluates one rule's body. A rule such as `test_x[name] if {...}` has a
// case for each name, and every case must hold. Any other rule has the one case "".
type testRun struct {
	rule     *ast.Rule
	coverage *Coverage
	defined  bool
	passed   map[string]bool
	// failures holds the furthest expression at which each case failed.
	failures map[string]*failedExpression
	mismatch string
}

type failedExpression struct {
	expr     *ast.Expr
	mismatch string
}

func (r *testRun) evaluate(ctx context.Context, program *Program) error {
	outcome := r.rule.Head.Value
	if outcome == nil {
		outcome = ast.BooleanTerm(true)
	}
	body := slices.Clone(r.rule.Body)
	body.Append(ast.Equality.Expr(ast.NewTerm(resultVariable), ast.ArrayTerm(outcome, r.caseTerm())))
	timeout := time.Duration(program.options.PolicyTimeoutMS) * time.Millisecond
	// The budget starts first, so that it is the one to name the timeout.
	budget := newBudget(ctx, timeout, turns.Turn{})
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := program.newQuery(body, budget).WithQueryTracer(tracer(r.watch)).Iter(ctx, func(bindings topdown.QueryResult) error {
		result := bindings[resultVariable].Value.(*ast.Array)
		r.defined, r.passed[caseName(result.Elem(1))] = true, result.Elem(0).Equal(ast.BooleanTerm(true))
		return nil
	})
	if budget.Cancelled() {
		return budget.spent
	}
	return err
}

func (r *testRun) caseTerm() *ast.Term {
	name := r.rule.Head.Ref()
	return ast.ArrayTerm(name[len(name.GroundPrefix()):]...)
}

func caseName(parts *ast.Term) string {
	if array := parts.Value.(*ast.Array); array.Len() == 0 || !array.IsGround() {
		return ""
	}
	return parts.String()
}

func (r *testRun) watch(event topdown.Event) {
	if r.coverage != nil {
		r.coverage.record(event)
	}
	expr, isExpr := event.Node.(*ast.Expr)
	if !isExpr || event.QueryID != 0 {
		return
	}
	switch event.Op {
	case topdown.EvalOp:
		r.mismatch = ""
	case topdown.UnifyOp:
		r.noteMismatch(event, expr)
	case topdown.FailOp:
		if expr.IsCall() && expr.Operator().Equal(equalBuiltin.Decl.Ref()) {
			r.noteMismatch(event, expr)
		}
		name := caseName(event.Plug(r.caseTerm()))
		if furthest := r.failures[name]; furthest == nil || expr.Index > furthest.expr.Index {
			r.failures[name] = &failedExpression{expr, r.mismatch}
		}
	}
}

func (r *testRun) noteMismatch(event topdown.Event, comparison *ast.Expr) {
	left, right := event.Plug(comparison.Operand(0)), event.Plug(comparison.Operand(1))
	if isData(left) && isData(right) && !left.Equal(right) && r.mismatch == "" {
		r.mismatch = fmt.Sprintf(": %.300s is not %.300s", left, right)
	}
}

func isData(term *ast.Term) bool { return ast.IsConstant(term.Value) }

func (r *testRun) problems(at wire.Position) (problems []wire.Diagnostic) {
	hasCases := len(r.failures) > 1 || len(r.failures) == 1 && r.failures[""] == nil || r.defined
	for _, name := range slices.Sorted(maps.Keys(r.failures)) {
		if _, defined := r.passed[name]; defined || name == "" && hasCases {
			continue
		}
		failed := r.failures[name]
		problem := wire.Diagnostic{Message: strings.TrimSpace(name+" this does not hold") + failed.mismatch, Position: at}
		if place, authors := AuthorsPosition(failed.expr.Location); authors {
			problem.Position = place
		}
		problems = append(problems, problem)
	}
	for _, name := range slices.Sorted(maps.Keys(r.passed)) {
		if !r.passed[name] {
			problems = append(problems, wire.Diagnostic{Message: strings.TrimSpace(name + " its value is not true"), Position: at})
		}
	}
	if !r.defined && len(problems) == 0 {
		problems = append(problems, wire.Diagnostic{Message: "the rule is undefined", Position: at})
	}
	return problems
}
