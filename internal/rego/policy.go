package rego

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/turns"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Policy is a prepared query. It is safe for concurrent use.
type Policy struct {
	program       *Program
	text          string
	position      wire.Position // of the queried rule, else of the query
	query         ast.Body
	writtenQuery  ast.Body // before it was rewritten to run
	queryCompiler ast.QueryCompiler
	projection    *projection
	inputs        sync.Pool // of *inputTerms
	needsIO       bool
}

// NeedsIO reports whether an evaluation can wait on the network.
func (p *Policy) NeedsIO() bool { return p.needsIO }

// Evaluate returns the query's one result.
func (p *Policy) Evaluate(ctx context.Context, input *wire.PolicyInput) (value.Value, error) {
	return p.evaluate(ctx, input, nil)
}

var errSeveralResults = errors.New("several results")

func (p *Policy) evaluate(ctx context.Context, input *wire.PolicyInput, tracer topdown.QueryTracer) (value.Value, error) {
	options := &p.program.options
	var terms *inputTerms
	if tracer != nil {
		// A tracer looks at values that the policy only hands on, and keeps them.
		terms = newInputTerms(&projection{whole: true})
	} else {
		if terms, _ = p.inputs.Get().(*inputTerms); terms == nil {
			terms = newInputTerms(p.projection)
		}
		defer p.inputs.Put(terms)
		defer terms.empty()
	}
	inputBytes := terms.locate(input)
	// One that waits on the network would keep a turn from others.
	if p.needsIO {
		inputBytes = 0
	}
	turn, err := turns.Take(ctx, inputBytes)
	if err != nil {
		return value.Value{}, err
	}
	defer turn.End()
	inputTerm, err := terms.convert()
	if err != nil {
		return value.Value{}, err
	}
	timeout := time.Duration(options.PolicyTimeoutMS) * time.Millisecond
	if p.needsIO {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	budget := newBudget(ctx, timeout, turn)
	query := p.program.newQuery(p.query, budget).WithQueryCompiler(p.queryCompiler).WithInput(inputTerm)
	if tracer != nil {
		query = query.WithQueryTracer(tracer)
	}

	var result *ast.Term
	err = query.Iter(ctx, func(bindings topdown.QueryResult) error {
		if result != nil {
			return errSeveralResults
		}
		result = bindings[resultVariable]
		return nil
	})
	switch {
	case budget.Cancelled():
		return value.Value{}, p.failure("%s", budget.spent.Diagnostics[0].Message)
	case errors.Is(err, errSeveralResults):
		return value.Value{}, p.failure("%s has several results, and a verdict must be one", p.text)
	case err != nil:
		return value.Value{}, p.explain(err, input.Point)
	case result == nil:
		return value.Value{}, p.failure("%s is undefined for this input: no rule matched and it has no default", p.text)
	}
	return outputValue(result.Value, options.Limits)
}

func (p *Program) newQuery(body ast.Body, budget *budget) *topdown.Query {
	var cache topdown.VirtualCache
	if !p.options.DisableFastPaths {
		cache = &ruleCache{}
	}
	return topdown.NewQuery(body).
		WithCompiler(p.compiler).
		WithStore(p.store).
		WithTransaction(p.txn).
		WithBuiltins(p.ours).
		WithRuntime(p.runtime).
		WithStrictBuiltinErrors(p.options.StrictBuiltinErrors == nil || *p.options.StrictBuiltinErrors).
		WithMetrics(metrics.NoOp()).
		WithTime(budget.started).
		WithVirtualCache(cache).
		WithCancel(budget)
}

func (p *Policy) failure(format string, args ...any) *wire.Error {
	return fault.At(wire.PolicyInvocationFailed, p.position, format, args...)
}
