package service

import (
	"context"
	"errors"
	"strconv"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// exchange is an evaluation and what its caller wants back.
type exchange struct {
	*eval.Evaluation
	wantsInput, wantsEvents bool
	// flow is set if the result goes to the machine.
	flow *flowExchange
}

// Evaluate decides a JSON request, using the host's callbacks and waiting on I/O
// as needed. It appends the JSON result to dst. A nil runtime denies.
func (r *Runtime) Evaluate(ctx context.Context, dst, request []byte) ([]byte, *wire.Result) {
	if r == nil {
		result := fault.Denial(errNoRuntime)
		return appendDenial(dst, errNoRuntime), &result
	}
	x := r.start(ctx, request)
	r.finish(ctx, x)
	return r.appendResult(dst, x), x.Result()
}

func (r *Runtime) finish(ctx context.Context, x exchange) {
	for x.Need() != eval.Done {
		callback := r.host.Annotator
		if x.Need() == eval.NeedPolicy {
			callback = r.host.Policy
		}
		switch {
		case x.Need() == eval.NeedIO:
			x.RunIO(ctx, r.host.Getenv)
		case callback == nil:
			x.Answer(ctx, nil, errors.New("the runtime has no callback for it; use the stepwise form"))
		default:
			output, err := callback(append(appendStep(nil, x.Evaluation), '}'))
			x.Answer(ctx, output, err)
		}
	}
}

var errNoRuntime = fault.New(wire.RequestInvalid, "the runtime handle is null, freed or from another library")

// Room for the request's members other than the snapshot.
const envelopeBytes = 1024

func (r *Runtime) start(ctx context.Context, text []byte) exchange {
	document, failure := parseRequest(text, &r.plan.Limits)
	if failure != nil {
		// Whether events were wanted is unknown, and an audit must not miss a refusal.
		return exchange{Evaluation: r.plan.Refuse(wire.Request{}, failure), wantsEvents: true}
	}
	var x exchange
	request, failure := x.readRequest(document)
	if failure != nil {
		x.Evaluation = r.plan.Refuse(request, failure)
	} else {
		x.Evaluation = r.plan.Start(ctx, request, x.wantsEvents)
	}
	return x
}

// ReadRecorded reads a stored request, and takes out its annotations if it may have them.
func ReadRecorded(text []byte, limits wire.Limits, annotated bool) (request wire.Request, annotations value.Value, failure *wire.Error) {
	if annotated {
		limits.MaxSnapshotBytes += maxArgumentBytes
	}
	document, failure := parseRequest(text, &limits)
	if failure != nil {
		return request, annotations, failure
	}
	if annotations = document.Get("annotations"); annotated && annotations.Exists() {
		document = document.With("annotations", value.Value{})
	}
	request, failure = new(exchange).readRequest(document)
	return request, annotations, failure
}

func parseRequest(text []byte, limits *wire.Limits) (value.Value, *wire.Error) {
	// One level past the limit is read, so that a near miss gets its exact depth.
	document, err := eval.ParseLimited(text, limits.MaxPolicyInputDepth+2, limits.MaxSnapshotBytes+envelopeBytes)
	if err != nil {
		return document, unreadable(err, limits)
	}
	return document, nil
}

func unreadable(err error, limits *wire.Limits) *wire.Error {
	switch {
	case errors.Is(err, value.ErrTooLarge):
		return fault.New(wire.ResourceLimitExceeded, "the request is over max_snapshot_bytes (%d)", limits.MaxSnapshotBytes)
	case errors.Is(err, value.ErrTooDeep):
		return fault.New(wire.ResourceLimitExceeded, "the snapshot is nested past max_policy_input_depth (%d)", limits.MaxPolicyInputDepth)
	case errors.Is(err, value.ErrNumberTooLong):
		return fault.New(wire.ResourceLimitExceeded, "%v", err)
	}
	return fault.New(wire.RequestInvalid, "%v", err)
}

func (x *exchange) readRequest(document value.Value) (request wire.Request, failure *wire.Error) {
	require := func(ok bool, problem string) {
		if !ok && failure == nil {
			failure = fault.New(wire.RequestInvalid, "%s", problem)
		}
	}
	require(document.Kind() == value.KindObject, "the request must be an object")
	var point value.Value
	for name, member := range document.Members() {
		switch name {
		case "intervention_point":
			point, request.Point = member, wire.Point(member.Str())
		case "snapshot":
			request.Snapshot = member
		case "mode":
			request.Mode = wire.Mode(member.Str())
			require(!member.IsSet() || request.Mode != "", `mode must be "enforce" or "evaluate_only"`)
		case "include_policy_input":
			x.wantsInput = member.IsTrue()
			require(member.Kind() == value.KindBool, "include_policy_input must be a boolean")
		case "telemetry":
			x.wantsEvents = member.IsTrue()
			require(member.Kind() == value.KindBool, "telemetry must be a boolean")
		default:
			require(false, "a request has only intervention_point, snapshot, mode, include_policy_input and telemetry")
		}
	}
	require(point.Kind() == value.KindString, "intervention_point must be a string")
	return request, failure
}

func (r *Runtime) appendResult(dst []byte, x exchange) []byte {
	dst = appendResultMembers(dst, x.Result(), x.wantsInput)
	if x.wantsEvents {
		dst = appendEvents(dst, x.Report(), r.telemetryLevel)
	}
	return append(dst, '}')
}

// appendResultMembers appends a result without its closing brace.
func appendResultMembers(dst []byte, result *wire.Result, wantsInput bool) []byte {
	dst = result.AppendMembers(append(dst, '{'))
	switch {
	case result.PolicyInput == nil && wantsInput:
		return append(dst, `,"policy_input":null`...)
	case wantsInput:
		return result.PolicyInput.AppendJSON(append(dst, `,"policy_input":`...))
	case result.PolicyInput != nil:
		return appendFrame(append(dst, `,"policy_input_frame":`...), result.PolicyInput)
	}
	return dst
}

func appendEvents(dst []byte, report telemetry.Report, level int) []byte {
	// Telemetry never changes a verdict, so events that cannot be written are left out.
	if events, err := value.From(telemetry.Events(report, level)); err == nil {
		dst = append(append(dst, `,"events":`...), events.JSON()...)
	}
	return dst
}

func appendDenial(dst []byte, failure *wire.Error) []byte {
	result := fault.Denial(failure)
	return append(result.AppendMembers(append(dst, '{')), '}')
}

// appendStep appends what a paused evaluation needs, without the closing brace.
func appendStep(dst []byte, e *eval.Evaluation) []byte {
	dst = append(append(append(dst, `{"need":"`...), e.Need()...), '"')
	if e.Need() == eval.NeedIO {
		var names []value.Value
		for _, name := range e.EnvNames() {
			names = append(names, value.String(name))
		}
		return append(append(dst, `,"env":`...), value.Array(names...).JSON()...)
	}
	dst = strconv.AppendInt(append(dst, `,"timeout_ms":`...), e.Timeout().Milliseconds(), 10)
	if e.Need() == eval.NeedPolicy {
		return append(append(dst, `,"invocation":`...), e.Invocation().JSON()...)
	}
	dst = value.AppendString(append(dst, `,"name":`...), e.Annotation().Name)
	dst = append(append(dst, `,"config":`...), e.Annotation().Config.JSON()...)
	return e.Input().AppendJSON(append(dst, `,"input":`...))
}
