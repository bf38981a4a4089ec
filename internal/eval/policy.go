package eval

import (
	"context"
	"errors"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// beginPolicy completes the input with the annotations.
func (e *Evaluation) beginPolicy() *wire.Error {
	if len(e.annotations) > 0 {
		e.step, e.input.Annotations = stepInput, value.Object(e.annotations)
		if failure := checkInputDepth(1+e.input.Annotations.Depth(), &e.plan.Limits); failure != nil {
			return failure
		}
	}
	e.beginStage(stepPolicy)
	return nil
}

// Invocation returns what a host policy dispatcher gets.
func (e *Evaluation) Invocation() value.Value {
	input := e.input.Value()
	return e.point.Policy.Invocation.With("canonical_input", value.String(input.JSON())).With("input", input)
}

func (e *Evaluation) readHostVerdict(output []byte, err error) (value.Value, error) {
	limits := &e.plan.Limits
	if errors.Is(err, ErrTimedOut) {
		return value.Value{}, fault.New(wire.PolicyInvocationFailed, "the policy dispatcher timed out; policy_timeout_ms is %d", limits.PolicyTimeoutMS)
	}
	if err != nil {
		return value.Value{}, fault.New(wire.PolicyInvocationFailed, "the policy dispatcher failed: %v", err)
	}
	return ParseLimited(output, limits.MaxPolicyInputDepth, limits.MaxPolicyOutputBytes)
}

// conclude turns the policy's outcome into the result.
func (e *Evaluation) conclude(ctx context.Context, output value.Value, err error) *wire.Error {
	// A quick policy never looks at its context.
	if err == nil && ctx.Err() != nil {
		err = fault.Cancelled
	}
	failure := e.decide(output, err)
	e.endStage(nil, telemetry.Stage{HasAnswered: hasAnswered(err)}, failure)
	if failure != nil {
		return located(failure, e.point.Policy.Position)
	}
	return nil
}

func (e *Evaluation) decide(output value.Value, err error) *wire.Error {
	if failure := checkOutput(output, err, &e.plan.Limits); failure != nil {
		return failure
	}
	if e.step = stepVerdict; e.plan.API04 {
		return e.decide04(output)
	}
	verdict, failure := ReadVerdict(output, e.plan.Manifest.Version04)
	if failure != nil {
		return failure
	}
	var transformed value.Value
	if verdict.Transform != nil {
		e.step = stepTransform
		if transformed, failure = e.transform(verdict.Transform); failure != nil {
			return failure
		}
	}
	identity := e.input.Identity()
	e.need, e.result = Done, wire.Result{Verdict: verdict, PolicyInput: &e.input, InputIdentity: identity, EnforcedIdentity: identity}
	if transformed.Exists() && e.mode != wire.EvaluateOnly {
		enforced := e.input
		enforced.Target = transformed
		e.result.TransformedTarget, e.result.EnforcedIdentity = transformed, enforced.Identity()
	}
	return nil
}

func checkOutput(output value.Value, err error, limits *wire.Limits) *wire.Error {
	switch {
	case errors.Is(err, value.ErrTooLarge), output.Exists() && output.Size() > limits.MaxPolicyOutputBytes:
		return fault.New(wire.ResourceLimitExceeded, "the policy's output is over max_policy_output_bytes (%d)", limits.MaxPolicyOutputBytes)
	case errors.Is(err, value.ErrTooDeep), output.Depth() > limits.MaxPolicyInputDepth:
		return fault.New(wire.ResourceLimitExceeded, "the policy's output is nested past max_policy_input_depth (%d)", limits.MaxPolicyInputDepth)
	case errors.Is(err, value.ErrNumberTooLong):
		return fault.New(wire.ResourceLimitExceeded, "in the policy's output, %v", err)
	case err != nil:
		return fault.From(err, wire.PolicyInvocationFailed)
	}
	return nil
}
