package core

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/internal/cedar"
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/turns"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// buildPlan loads a manifest and gives each point its compiled policy and its annotators.
func buildPlan(ctx context.Context, config sealed.Config) (plan *eval.Plan, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			plan, err = nil, fault.New(wire.ManifestInvalid, "loading panicked: %v", cause)
		}
	}()
	options, err := resolveOptions(config.Options, config.Getenv)
	if err != nil {
		return nil, err
	}
	if config.API04 != nil {
		options.Limits = config.API04.Over(options.Limits)
	}
	b := builder{options: options, config: config, programs: map[*load.RegoSources]*rego.Program{}, queries: map[query]*rego.Policy{}}
	b.loaded, err = load.Load(ctx, config.Source, load.Options{
		Limits: options.Limits, BuiltinPolicy: b.runsPolicy, BundledAnnotators: !config.HostAnnotators, Captured: config.Captured,
		Verification: options.BundleVerification, API04: config.API04,
	})
	if err != nil {
		return nil, fault.From(err, wire.ManifestInvalid)
	}
	plan = &eval.Plan{
		Manifest: b.loaded.Manifest, Package: b.loaded, Points: map[wire.Point]*eval.Point{}, Limits: options.Limits, Digest: b.digest(),
		TrustedResults: trustedResults(b.loaded.Manifest), API04: config.API04 != nil,
		ConcurrentAnnotators: !config.HostAnnotators,
	}
	// The 0.4 SDK's callbacks are synchronous.
	if options.ConcurrentAnnotators != nil && (config.API04 == nil || !config.HostAnnotators) {
		plan.ConcurrentAnnotators = *options.ConcurrentAnnotators
	}
	for _, name := range wire.Points() {
		if plan.Manifest.Points[name] != nil {
			plan.Points[name] = b.point(ctx, name)
		}
	}
	if len(b.problems) > 0 {
		return nil, &wire.Error{Reason: config.API04.SourceReason(wire.ManifestInvalid), Diagnostics: b.problems}
	}
	return plan, nil
}

type builder struct {
	config  sealed.Config
	options wire.Options
	loaded  *load.Package
	// programs has nil for sources that failed to compile.
	programs map[*load.RegoSources]*rego.Program
	// queries lets the points that ask the same share one compiled query.
	queries  map[query]*rego.Policy
	problems []wire.Diagnostic
}

type query struct {
	program *rego.Program
	text    string
	at      wire.Position
}

func (b *builder) runsPolicy(policyType string) bool {
	dispatched := b.options.DispatchTypes == nil || slices.Contains(b.options.DispatchTypes, policyType)
	return !b.config.HostPolicies || !dispatched
}

// note keeps each problem once, though several points may meet it.
func (b *builder) note(err error) {
	if err == nil {
		return
	}
	for _, problem := range fault.From(err, wire.ManifestInvalid).Diagnostics {
		if !slices.Contains(b.problems, problem) {
			b.problems = append(b.problems, problem)
		}
	}
}

func (b *builder) point(ctx context.Context, name wire.Point) *eval.Point {
	declared := b.loaded.Manifest.Points[name]
	point := &eval.Point{Point: declared, TargetPath: value.String(declared.Target.Text)}
	if b.runsPolicy(declared.Policy.Type) {
		b.note(b.attachPolicy(ctx, name, point))
	}
	if !b.config.HostAnnotators {
		for _, annotation := range declared.Annotations {
			annotation.PolicyMayReadRaw = b.mayReadRaw(name)
			annotator, err := annotate.New(annotation, name, b.loaded.Prompts[load.AnnotationKey{Point: name, Name: annotation.Name}])
			b.note(err)
			point.Annotators = append(point.Annotators, annotator)
		}
	}
	point.IgnoresCalls, point.IgnoresSources = !b.mayReadFact(name, point, "calls"), !b.mayReadFact(name, point, "sources")
	return point
}

var rawMember = regexp.MustCompile("\\.raw\\b|[\"`]raw[\"`]")

// mayReadRaw goes by the policy's text. That of a host's policy is unknown.
func (b *builder) mayReadRaw(name wire.Point) bool {
	policy := b.loaded.Manifest.Points[name].Policy
	texts := append(slices.Collect(maps.Values(b.options.Modules)), policy.Query)
	var files []load.File
	if sources := b.loaded.Rego[name]; sources != nil {
		files = slices.Concat(sources.Bundle, sources.Data)
	} else if sources := b.loaded.Cedar[name]; sources != nil {
		files = sources.Policies
	}
	for _, file := range files {
		texts = append(texts, file.Text)
	}
	return !b.runsPolicy(policy.Type) || slices.ContainsFunc(texts, rawMember.MatchString)
}

func (b *builder) attachPolicy(ctx context.Context, name wire.Point, point *eval.Point) (err error) {
	switch policy := point.Policy; policy.Type {
	case manifest.Rego:
		program := b.program(ctx, b.loaded.Rego[name])
		if program == nil {
			return nil
		}
		asked := query{program, policy.Query, policy.QueryPosition}
		if b.queries[asked] == nil {
			if b.queries[asked], err = program.Prepare(ctx, asked.text, asked.at); err != nil {
				return b.cannotAsk(point, err)
			}
		}
		point.Engine, point.EngineNeedsIO = b.queries[asked], b.queries[asked].NeedsIO()
	case manifest.Cedar:
		timed := timedPolicy{timeout: time.Duration(b.options.PolicyTimeoutMS) * time.Millisecond}
		timed.Policy, err = cedar.Compile(b.loaded.Cedar[name], policy, cedar.Dialect{Version04: b.loaded.Manifest.Version04, API04: b.config.API04 != nil})
		point.Engine = timed
	case manifest.Test:
		point.Engine = fixedVerdict{verdict: policy.Invocation.Get("adapter_config").Get("verdict")}
	default:
		err = b.cannotAsk(point, fault.At(wire.ManifestInvalid, policy.Position, "policy %q needs a host policy dispatcher", policy.ID))
	}
	return err
}

// cannotAsk fails the load, except for the 0.4 SDK, whose programs expect this one point to deny.
func (b *builder) cannotAsk(point *eval.Point, err error) error {
	if b.config.API04 == nil {
		return err
	}
	point.Engine = fixedVerdict{err: fault.WithReason(wire.PolicyInvocationFailed, err)}
	return nil
}

func (b *builder) program(ctx context.Context, sources *load.RegoSources) *rego.Program {
	if program, tried := b.programs[sources]; tried {
		return program
	}
	var queries []string
	for name, others := range b.loaded.Rego {
		if others == sources {
			queries = append(queries, b.loaded.Manifest.Points[name].Policy.Query)
		}
	}
	program, err := rego.Compile(ctx, sources, queries, b.options)
	b.note(err)
	b.programs[sources] = program
	return program
}

// digest adds the host's modules and data, which decide as the manifest's do.
func (b *builder) digest() string {
	if len(b.options.Modules) == 0 && !b.options.Data.IsSet() {
		return b.loaded.Digest
	}
	parts := []value.Value{value.String(b.loaded.Digest), b.options.Data}
	for _, name := range slices.Sorted(maps.Keys(b.options.Modules)) {
		parts = append(parts, value.String(name), value.String(document.Normalize(b.options.Modules[name])))
	}
	return wire.Identity(value.Array(parts...))
}

// fixedVerdict is a policy of type test, or one that can only fail.
type fixedVerdict struct {
	verdict value.Value
	err     error
}

func (f fixedVerdict) Evaluate(context.Context, *wire.PolicyInput) (value.Value, error) {
	return f.verdict, f.err
}

// timedPolicy gives a turn and a deadline to an engine that reads the whole snapshot,
// and stops when its context ends.
type timedPolicy struct {
	eval.Policy
	timeout time.Duration
}

func (t timedPolicy) Evaluate(ctx context.Context, input *wire.PolicyInput) (value.Value, error) {
	turn, err := turns.Take(ctx, input.Snapshot.Size())
	if err != nil {
		return value.Value{}, err
	}
	defer turn.End()
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	return t.Policy.Evaluate(ctx, input)
}
