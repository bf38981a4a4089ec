package service

import (
	"cmp"
	"context"
	"strconv"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// FlowOperation takes one step of the enforcement machine.
const FlowOperation = "flow"

// flowExchange is a request to the machine, and its latest answer.
type flowExchange struct {
	flowRequest
	answer enforce.Answer
}

var undescribed policies

func stepFlow(c call) ([]byte, error) {
	answer, _, err := c.flow(c.ctx, c.dst, c.text, false)
	return answer, err
}

// Flow is the flow operation for a caller that can wait on I/O. It also returns the
// result of the step's evaluation, or nil if there was none.
func (r *Runtime) Flow(ctx context.Context, dst, text []byte) (answer []byte, result *wire.Result) {
	defer func() {
		if recover() != nil {
			answer, result = AppendError(dst, errPanicked), nil
		}
	}()
	answer, result, err := r.flow(ctx, dst, text, true)
	if err != nil {
		return AppendError(dst, err), nil
	}
	return answer, result
}

func (r *Runtime) flow(ctx context.Context, dst, text []byte, waits bool) ([]byte, *wire.Result, error) {
	x := &exchange{policies: &undescribed}
	if r != nil {
		if x.policies = r.current.Load(); x.plan.API04 {
			return nil, nil, invalid("a runtime of the 0.4 SDK gives verdicts that the host must apply, so it runs no flow")
		}
	}
	limits := &x.description.Limits
	arguments, err := eval.ParseLimited(text, value.MaxDepth, max(maxArgumentBytes, 4*limits.MaxSnapshotBytes, 2*limits.MaxStreamBytes))
	if err != nil {
		return nil, nil, unreadable(err, new(limits.WithDefaults()))
	}
	f := new(flowExchange)
	switch f.flowRequest, err = readFlowRequest(arguments); {
	case err != nil:
		return nil, nil, err
	case r == nil && !f.hostEvaluates:
		return nil, nil, errNoRuntime
	case f.description == nil:
		f.description = &x.description
	}
	x.flow = f
	r.step(ctx, x, &f.event)
	if r != nil && (waits || f.waits) {
		r.finish(ctx, x)
	} else {
		r.advance(ctx, x, nil)
	}
	var result *wire.Result
	if x.Evaluation != nil && x.need() == eval.Done {
		// A verdict that the session's store could not take is not the one that was given.
		if result = x.Result(); f.answer.Unjudged {
			result = f.answer.Result
		} else if isPassedStep(&f.answer) {
			result = nil
		}
	}
	return r.appendProgress(dst, x), result, nil
}

// step gives the machine an event, and starts the evaluation that it asks for.
func (r *Runtime) step(ctx context.Context, x *exchange, event *enforce.Event) {
	f := x.flow
	// The state and the answer are large, and each call copies them.
	if audit := r.audit(); audit == nil {
		f.state, f.answer = f.state.Step(*f.description, *event)
	} else {
		f.state, f.answer = audit.Step(f.state, *f.description, *event)
	}
	if f.answer.Action == enforce.Evaluate && !f.hostEvaluates {
		x.Evaluation = x.plan.Start(ctx, f.answer.Request, f.wantsEvents)
	}
}

// appendAnswer writes three lines, so that a host can keep the result and the state without parsing them.
func (r *Runtime) appendAnswer(dst []byte, x *exchange) []byte {
	f, answer := x.flow, &x.flow.answer
	dst = appendHead(dst, answer)
	if answer.NextPoint != "" && (f.state.InSession(sealed.Key{}) || r.audit() != nil) {
		dst = append(dst, `,"wants_failure":true`...)
	}
	dst = append(r.appendFlowEvents(dst, x), ",\n\"result\":"...)
	if answer.Result == nil || answer.Result == f.event.Result {
		dst = append(dst, "null"...)
	} else {
		// Only the evaluation of a value can be rebuilt from the step that brought it.
		canRebuild := x.Evaluation != nil && answer.Result == x.Result() && (f.event.Type == enforce.EventValue || f.event.Type == enforce.EventStream)
		dst = append(appendResultMembers(dst, answer.Result, f.wantsInput || !canRebuild, f.state.InSession(sealed.Key{})), '}')
	}
	dst = append(dst, ",\n\"state\":"...)
	if isOver := answer.Action == enforce.Block || answer.Action == enforce.Suspend || answer.Action == enforce.Proceed && answer.NextPoint == ""; isOver {
		return append(dst, "null}"...)
	}
	return append(f.state.AppendJSON(dst), '}')
}

// isPassedStep reports whether a part of a stream was let through, which is no decision to report.
func isPassedStep(answer *enforce.Answer) bool {
	return answer.Action == enforce.Release && answer.Result == nil
}

func (r *Runtime) appendFlowEvents(dst []byte, x *exchange) []byte {
	f, answer := x.flow, &x.flow.answer
	switch {
	case !f.wantsEvents || x.Evaluation == nil && !answer.Unjudged || isPassedStep(answer):
		return dst
	case !answer.Unjudged:
		return appendEvents(dst, x.Report(), r.telemetryLevel)
	}
	// An audit must not miss a value that was denied before any policy saw it.
	point, mode := f.description.Points[answer.Point], wire.Enforce
	if answer.Action == enforce.Proceed {
		mode = wire.EvaluateOnly
	}
	return appendEvents(dst, telemetry.Report{
		Point: answer.Point, Mode: mode, Result: *answer.Result,
		PolicyID: point.PolicyID, Annotators: point.Annotators, PolicyDigest: f.description.PolicyDigest,
	}, 0)
}

// appendHead appends all but the events, the result and the state, without the closing brace.
func appendHead(dst []byte, answer *enforce.Answer) []byte {
	key := func(name string) []byte { return append(append(append(dst, `,"`...), name...), `":`...) }
	text := func(name, content string) {
		if content != "" {
			dst = value.AppendString(key(name), content)
		}
	}
	member := func(name string, content value.Value) {
		if content.Exists() {
			dst = append(key(name), content.JSON()...)
		}
	}
	dst = value.AppendString(append(dst, `{"action":`...), string(answer.Action))
	text("intervention_point", string(answer.Point))
	text("next_point", string(answer.NextPoint))
	text("next_work", string(answer.NextWork))
	text("approval", string(answer.Approval))
	text("resolver", answer.Resolver)
	if answer.Timeout > 0 {
		dst = strconv.AppendInt(key("timeout_ms"), answer.Timeout.Milliseconds(), 10)
	}
	text("text", answer.Text)
	if answer.Pause {
		member("pause", value.Bool(true))
	}
	if answer.Skipped {
		member("skipped", value.Bool(true))
	}
	if len(answer.Labels) > 0 {
		member("labels", value.Strings(answer.Labels))
	}
	if answer.Reading != nil {
		// Booleans and integers always encode.
		reading, _ := value.From(answer.Reading)
		member("reading", reading)
	}
	switch answer.Action {
	case enforce.Evaluate:
		text("mode", string(cmp.Or(answer.Request.Mode, wire.Enforce)))
		member("snapshot", answer.Request.Snapshot)
	case enforce.Edit:
		member("edits", writeEdits(answer.Edits))
	case enforce.Suspend:
		member("record", writeRecord(answer.Record))
	case enforce.Proceed:
		member("value", answer.Value)
		member("snapshot", answer.Snapshot)
		member("other_arguments", answer.OtherArguments)
		member("assembled", answer.Assembled)
	}
	if answer.Stream != nil {
		member("stream", writeStream(*answer.Stream))
	}
	return dst
}

func writeEdits(changes []enforce.Change) value.Value {
	edits := make([]value.Value, len(changes))
	for i, change := range changes {
		edits[i] = value.Object(members{"path": value.Array(change.Path...), "value": change.Value})
	}
	return value.Array(edits...)
}

func writeRecord(record *enforce.Record) value.Value {
	// Strings and integers always encode.
	written, _ := value.From(record)
	if record.PolicyDigest == "" {
		return written.With("policy_digest", value.Null())
	}
	return written
}

func writeStream(body enforce.StreamBody) value.Value {
	if body.Events.Exists() {
		return value.Object(members{"events": body.Events})
	}
	return value.Object(members{"sse": value.String(string(body.SSE))})
}
