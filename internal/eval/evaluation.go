package eval

import (
	"context"
	"errors"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Need is what a paused evaluation waits for.
type Need string

// An evaluation that is Done has a result. The other names are the ABI's.
const (
	Done          Need = ""
	NeedAnnotator Need = "annotator"
	NeedPolicy    Need = "policy"
	NeedIO        Need = "io"
)

// The steps that diagnostics name.
const (
	stepRequest    = "request"
	stepPoint      = "intervention_point"
	stepSnapshot   = "snapshot"
	stepTarget     = "policy_target"
	stepTool       = "tool"
	stepInput      = "policy_input"
	stepAnnotation = "annotation"
	stepPolicy     = "policy"
	stepVerdict    = "verdict"
	stepTransform  = "transform"
)

// ErrTimedOut is how a host reports that its annotator or dispatcher took too long.
var ErrTimedOut = errors.New("timed out")

// Evaluation is one request on its way to a result. One goroutine may use it at a
// time, and it may move between threads while it is paused.
type Evaluation struct {
	plan  *Plan
	point *Point
	mode  wire.Mode
	input wire.PolicyInput
	// built is set once the input is complete but for its annotations.
	built       bool
	annotations map[string]value.Value
	next        Question
	earlier     *wire.PolicyInput

	ahead        []Question
	startedAhead map[int]bool // by index
	calls        *calls

	step     string
	need     Need
	result   wire.Result
	approval value.Value

	started, stageStarted time.Time
	stages                []telemetry.Stage
	recordStages          bool
}

// Start runs a request until it has a result or needs something. With
// recordStages, Report has the time of each annotator and of the policy.
func (p *Plan) Start(ctx context.Context, request wire.Request, recordStages bool) *Evaluation {
	e := &Evaluation{plan: p, mode: request.Mode, earlier: request.Earlier, recordStages: recordStages}
	e.input.Point, e.input.Snapshot = request.Point, request.Snapshot
	if recordStages {
		e.started = time.Now()
	}
	e.guard(func() *wire.Error {
		if failure := e.buildInput(); failure != nil {
			return failure
		}
		return e.advance(ctx, nil)
	})
	return e
}

// Refuse returns a finished evaluation for a request that could not be read.
func (p *Plan) Refuse(request wire.Request, failure *wire.Error) *Evaluation {
	e := &Evaluation{plan: p, point: p.Points[request.Point], mode: request.Mode, step: stepRequest, started: time.Now()}
	e.input.Point = request.Point
	e.deny(failure)
	return e
}

// Need returns what the evaluation waits for, or Done.
func (e *Evaluation) Need() Need { return e.need }

// Result returns the result of an evaluation that is Done.
func (e *Evaluation) Result() *wire.Result { return &e.result }

// Input returns the policy input so far.
func (e *Evaluation) Input() *wire.PolicyInput { return &e.input }

// Request returns what is being evaluated.
func (e *Evaluation) Request() wire.Request {
	return wire.Request{Point: e.input.Point, Snapshot: e.input.Snapshot, Mode: e.mode}
}

// Timeout returns how long the host has to answer.
func (e *Evaluation) Timeout() time.Duration {
	// Its callbacks are synchronous, and it waits for them.
	if e.plan.API04 {
		return 24 * time.Hour
	}
	if e.need == NeedPolicy {
		return time.Duration(e.plan.Limits.PolicyTimeoutMS) * time.Millisecond
	}
	return time.Duration(e.plan.Limits.AnnotatorTimeoutMS) * time.Millisecond
}

// RestartTimeout gives the host all of its time again.
func (e *Evaluation) RestartTimeout() { e.stageStarted = time.Now() }

// Answer continues after NeedAnnotator or NeedPolicy with the host's JSON, or
// with its error, whose text goes into the diagnostics.
func (e *Evaluation) Answer(ctx context.Context, output []byte, err error) {
	if time.Since(e.stageStarted) > e.Timeout() {
		err = ErrTimedOut
	}
	e.guard(func() *wire.Error {
		if e.need == NeedPolicy {
			verdict, err := e.readHostVerdict(output, err)
			return e.conclude(ctx, verdict, err)
		}
		if failure := e.annotate(e.readHostAnnotation(output, err)); failure != nil {
			return failure
		}
		return e.advance(ctx, nil)
	})
}

// RunIO continues after NeedIO, waiting on the network as often as it must.
func (e *Evaluation) RunIO(ctx context.Context, getenv func(string) string) {
	defer e.stopCalls()
	e.guard(func() *wire.Error { return e.advance(ctx, getenv) })
}

// EnvNames returns the variables that RunIO may read.
func (e *Evaluation) EnvNames() []string { return e.point.EnvNames() }

// advance runs the remaining annotators and the policy. A nil getenv means that
// this thread must not wait on I/O.
func (e *Evaluation) advance(ctx context.Context, getenv func(string) string) *wire.Error {
	for len(e.annotations) < len(e.point.Annotations) {
		if failure := e.beginAnnotation(); failure != nil {
			return failure
		}
		switch reused := e.earlierAnnotation(e.next); {
		case reused.Exists():
			if failure := e.annotate(reused, nil); failure != nil {
				return failure
			}
			continue
		case e.point.Annotators == nil:
			e.ahead = e.startAhead()
			return e.pause(NeedAnnotator)
		case getenv == nil:
			return e.pause(NeedIO)
		}
		if failure := e.annotate(e.runBundled(ctx, getenv)); failure != nil {
			return failure
		}
	}
	if failure := e.beginPolicy(); failure != nil {
		return failure
	}
	switch {
	case ctx.Err() != nil:
		return fault.Cancelled
	case e.point.Engine == nil:
		return e.pause(NeedPolicy)
	case e.point.EngineNeedsIO && getenv == nil:
		return e.pause(NeedIO)
	}
	output, err := e.point.Engine.Evaluate(ctx, &e.input)
	return e.conclude(ctx, output, err)
}

func (e *Evaluation) pause(need Need) *wire.Error {
	e.need, e.stageStarted = need, time.Now()
	return nil
}

const panicked = "the step panicked"

// guard is the one place where a failure or a panic becomes a deny.
func (e *Evaluation) guard(steps func() *wire.Error) {
	defer func() {
		// The panic's value is dropped because it can quote the snapshot.
		if recover() != nil {
			reason := wire.PolicyInvocationFailed
			if e.step == stepAnnotation {
				reason = wire.AnnotationFailed
			}
			e.deny(fault.New(reason, panicked))
		}
	}()
	if failure := steps(); failure != nil {
		e.deny(failure)
	}
}

func (e *Evaluation) deny(failure *wire.Error) {
	e.need, e.result = Done, fault.Denial(failure)
	e.result.Diagnostics = make([]wire.Diagnostic, len(failure.Diagnostics))
	for i, diagnostic := range failure.Diagnostics {
		diagnostic.Step = e.step
		e.result.Diagnostics[i] = diagnostic
	}
	if e.built {
		e.result.PolicyInput = &e.input
	}
}

// located gives a position to the diagnostics that have none.
func located(failure *wire.Error, at wire.Position) *wire.Error {
	copied := &wire.Error{Reason: failure.Reason}
	for _, diagnostic := range failure.Diagnostics {
		if diagnostic.File == "" {
			diagnostic.Position = at
		}
		copied.Diagnostics = append(copied.Diagnostics, diagnostic)
	}
	return copied
}
