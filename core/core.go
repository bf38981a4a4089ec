// Package core is the Agent Control Specification runtime as a Go library.
//
// A Runtime gives verdicts, and package enforce carries them out.
package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Annotator makes one annotation, as JSON. config is the annotator's declaration
// with the binding's keys over it. An error denies; one that wraps
// context.DeadlineExceeded is a timeout.
type Annotator func(ctx context.Context, name string, config value.Value, input wire.PolicyInput) ([]byte, error)

// PolicyDispatcher runs a policy in place of the built-in engines and returns its
// verdict as JSON. An error denies.
type PolicyDispatcher func(ctx context.Context, invocation value.Value) ([]byte, error)

// Options configure a Runtime. The zero value selects the built-in annotators and
// engines, and the default limits.
type Options struct {
	wire.Options
	Annotator        Annotator
	PolicyDispatcher PolicyDispatcher
}

// Runtime is a loaded manifest with its policies compiled. It holds no state
// between evaluations and needs no closing.
type Runtime struct {
	plan       *eval.Plan
	annotator  Annotator
	dispatcher PolicyDispatcher
}

// New reads a manifest and everything it names, and compiles its policies. Its
// error is a *wire.Error that lists every problem with its file and line.
func New(ctx context.Context, source wire.Source, options Options) (*Runtime, error) {
	runtime, err := Load(ctx, sealed.Config{
		Source: source, Options: options.Options, Getenv: os.Getenv,
		HostAnnotators: options.Annotator != nil, HostPolicies: options.PolicyDispatcher != nil,
	})
	if err != nil {
		return nil, err
	}
	runtime.annotator, runtime.dispatcher = options.Annotator, options.PolicyDispatcher
	return runtime, nil
}

// Load is New for the C ABI and the acs command. Other modules cannot call it.
func Load(ctx context.Context, config sealed.Config) (*Runtime, error) {
	plan, err := buildPlan(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Runtime{plan: plan}, nil
}

// Plan gives the C ABI and the acs command stepwise evaluation and the compiled
// policies. Other modules cannot call it.
func (r *Runtime) Plan(sealed.Key) *eval.Plan { return r.plan }

// Describe returns the bound points, the approval section, the digest and the limits.
func (r *Runtime) Describe() wire.Description { return r.plan.Describe() }

// PolicyDigest identifies the manifest, policies and data that were loaded.
func (r *Runtime) PolicyDigest() string { return r.plan.Digest }

// Evaluate returns the verdict on a request, and may be called from many
// goroutines. Whatever goes wrong is a deny whose Diagnostics give the cause.
func (r *Runtime) Evaluate(ctx context.Context, request wire.Request) wire.Result {
	evaluation := r.plan.Start(ctx, request, false)
	if evaluation.Need() != eval.Done {
		r.finish(ctx, evaluation)
	}
	return *evaluation.Result()
}

func (r *Runtime) finish(ctx context.Context, evaluation *eval.Evaluation) {
	// This stops the annotators that a failure leaves running.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ahead := map[string]chan answer{}
	for evaluation.Need() != eval.Done {
		var got answer
		switch timeout := evaluation.Timeout(); evaluation.Need() {
		case eval.NeedIO:
			evaluation.RunIO(ctx, os.Getenv)
			continue
		case eval.NeedAnnotator:
			for _, question := range evaluation.Ahead() {
				done := make(chan answer, 1)
				ahead[question.Name] = done
				go func() { done <- r.annotate(ctx, timeout, question.Annotation, *question.Input) }()
			}
			if evaluation.WasAhead() {
				got = <-ahead[evaluation.Annotation().Name]
			} else {
				got = r.annotate(ctx, timeout, evaluation.Annotation(), *evaluation.AnnotatorInput())
			}
		case eval.NeedPolicy:
			invocation := evaluation.Invocation()
			got.output, got.err = askWithin(ctx, timeout, func(ctx context.Context) ([]byte, error) { return r.dispatcher(ctx, invocation) })
		}
		evaluation.Answer(ctx, got.output, got.err)
	}
}

type answer struct {
	output []byte
	err    error
}

func (r *Runtime) annotate(ctx context.Context, timeout time.Duration, annotation *manifest.Annotation, input wire.PolicyInput) (got answer) {
	got.output, got.err = askWithin(ctx, timeout, func(ctx context.Context) ([]byte, error) {
		return r.annotator(ctx, annotation.Name, annotation.Config, input)
	})
	return got
}

// askWithin runs host code on its own goroutine, so that code which ignores its
// context cannot hold up the verdict. An error's text is dropped because it can
// quote the snapshot.
func askWithin(ctx context.Context, timeout time.Duration, ask func(context.Context) ([]byte, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answered := make(chan answer, 1)
	go func() {
		got := answer{err: errPanicked}
		defer func() {
			_ = recover()
			answered <- got
		}()
		got.output, got.err = ask(ctx)
	}()
	var got answer
	select {
	case got = <-answered:
	case <-ctx.Done():
		got.err = ctx.Err()
	}
	switch {
	case got.err == nil, errors.Is(got.err, errPanicked):
		return got.output, got.err
	case errors.Is(got.err, context.DeadlineExceeded):
		return nil, eval.ErrTimedOut
	case errors.Is(got.err, context.Canceled):
		return nil, context.Canceled
	}
	return nil, fmt.Errorf("it returned an error of type %T", got.err)
}

var errPanicked = errors.New("it panicked")
