package service

import (
	"bytes"
	"context"
	"errors"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/audit"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// exchange is a request on its way to an answer. It can pause.
type exchange struct {
	*policies
	// Evaluation is the latest. A flow has none until the machine asks for one.
	*eval.Evaluation
	wantsInput, wantsEvents bool
	// flow is set if the result goes to the machine.
	flow     *flowExchange
	spelling spelling
}

// waitsForStore reports whether the pause is for a session's store, and not for an evaluation.
func (x *exchange) waitsForStore() bool {
	return x.flow != nil && x.flow.answer.Action == enforce.UseStore
}

func (x *exchange) need() eval.Need {
	switch {
	case x.waitsForStore():
		return eval.NeedIO
	case x.Evaluation == nil:
		return eval.Done
	}
	return x.Need()
}

// advance goes as far as it can without the host. With a nil getenv it waits on no I/O.
func (r *Runtime) advance(ctx context.Context, x *exchange, getenv func(string) string) {
	for {
		switch need := x.need(); {
		case x.waitsForStore() && (getenv != nil || !r.storeWaits()):
			r.step(ctx, x, new(r.sessions().Serve(ctx, x.flow.answer)))
		case need == eval.NeedIO && getenv != nil:
			x.RunIO(ctx, getenv)
		case need == eval.Done && x.flow != nil && x.flow.answer.Action == enforce.Evaluate && !x.flow.hostEvaluates:
			r.step(ctx, x, &enforce.Event{Type: enforce.EventResult, Result: x.Result()})
		default:
			return
		}
	}
}

// Evaluate decides a JSON request, using the host's callbacks and waiting on I/O
// as needed. It appends the JSON result to dst. A nil runtime denies.
func (r *Runtime) Evaluate(ctx context.Context, dst, request []byte) ([]byte, *wire.Result) {
	if r == nil {
		result := fault.Denial(errNoRuntime)
		return appendDenial(dst, errNoRuntime), &result
	}
	x := r.start(ctx, request)
	r.finish(ctx, &x)
	result := r.audited(&x)
	return r.appendResult(dst, &x, result), result
}

func (r *Runtime) audited(x *exchange) *wire.Result {
	return r.host.Audit.Decided(x.description, x.Request(), x.Result())
}

func (r *Runtime) finish(ctx context.Context, x *exchange) {
	for r.advance(ctx, x, r.getenv); x.need() != eval.Done; r.advance(ctx, x, r.getenv) {
		callback := r.host.Annotator
		if x.Need() == eval.NeedPolicy {
			callback = r.host.Policy
		}
		if callback == nil {
			x.Answer(ctx, nil, errors.New("the runtime has no callback for it; use the stepwise form"))
		} else {
			output, err := callback(append(appendStep(nil, x), '}'))
			x.answer(ctx, output, err)
		}
	}
}

func (x *exchange) answer(ctx context.Context, output []byte, err error) {
	if x.plan.API04 && x.Need() == eval.NeedPolicy {
		x.spelling.verdict = output
	}
	x.Answer(ctx, output, err)
}

func (r *Runtime) getenv(name string) string { return r.host.Getenv(name) }

var errNoRuntime = fault.New(wire.RequestInvalid, "the runtime handle is null, freed or from another library")

// Room for the request's members other than the snapshot.
const envelopeBytes = 1024

func (r *Runtime) start(ctx context.Context, text []byte) exchange {
	x := exchange{policies: r.current.Load()}
	limits := &x.plan.Limits
	if x.plan.API04 {
		// Its events name the point even of a context that is far over a limit.
		limits = &wire.Limits{MaxSnapshotBytes: max(limits.MaxSnapshotBytes, maxArgumentBytes), MaxPolicyInputDepth: max(limits.MaxPolicyInputDepth, maxDepth04)}
	}
	document, failure := parseRequest(text, limits)
	if failure != nil {
		// Whether events were wanted is unknown, and an audit must not miss a refusal.
		x.Evaluation, x.wantsEvents = x.plan.Refuse(wire.Request{}, failure), true
		return x
	}
	if x.plan.API04 && (r.source.HostAnnotators || r.source.HostPolicies) {
		x.spelling.request = bytes.Clone(text)
	}
	request, failure := x.readRequest(document)
	if failure != nil {
		x.Evaluation = x.plan.Refuse(request, failure)
	} else {
		x.Evaluation = x.plan.Start(ctx, request, x.wantsEvents)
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
	if version := document.Get(audit.RecordMember); version.Exists() {
		return readRecordLine(document, version)
	}
	if annotations = document.Get("annotations"); annotated && annotations.Exists() {
		document = document.With("annotations", value.Value{})
	}
	request, failure = new(exchange).readRequest(document)
	return request, annotations, failure
}

// readRecordLine gives a request without a snapshot for a line that has none, such as an outcome.
func readRecordLine(line, version value.Value) (wire.Request, value.Value, *wire.Error) {
	if version != value.Int(audit.Version) {
		return wire.Request{}, value.Value{}, invalid("the line is of a later format; this release reads %s %d", audit.RecordMember, audit.Version)
	}
	return wire.Request{Point: wire.Point(line.Get("intervention_point").Str()), Snapshot: line.Get("snapshot"), Mode: wire.Mode(line.Get("mode").Str())}, line.Get("annotations"), nil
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

func (r *Runtime) appendResult(dst []byte, x *exchange, result *wire.Result) []byte {
	if x.plan.API04 {
		return r.appendResult04(dst, x, result)
	}
	dst = appendResultMembers(dst, result, x.wantsInput, false)
	if x.wantsEvents {
		report := x.Report()
		report.Result = *result
		dst = appendEvents(dst, report, r.telemetryLevel)
	}
	return append(dst, '}')
}

// appendResultMembers appends a result without its closing brace.
func appendResultMembers(dst []byte, result *wire.Result, wantsInput, inSession bool) []byte {
	dst = result.AppendMembers(append(dst, '{'))
	switch {
	case result.PolicyInput == nil && wantsInput:
		return append(dst, `,"policy_input":null`...)
	case wantsInput:
		return result.PolicyInput.AppendJSON(append(dst, `,"policy_input":`...))
	case result.PolicyInput != nil:
		return appendFrame(append(dst, `,"policy_input_frame":`...), result.PolicyInput, inSession)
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
