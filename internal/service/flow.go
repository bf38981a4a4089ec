package service

import (
	"cmp"
	"context"
	"strconv"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// FlowOperation takes one step of the enforcement machine.
const FlowOperation = "flow"

// flowExchange is a request to the machine, and the evaluation that it needs, if any.
type flowExchange struct {
	flowRequest
	// evaluation is nil until the machine asks for one.
	evaluation *eval.Evaluation
}

var undescribed wire.Description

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
	description := &undescribed
	if r != nil {
		description = &r.description
	}
	limits := &description.Limits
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
		f.description = description
	}
	answer := f.step(f.event)
	if answer.Action != enforce.Evaluate || f.hostEvaluates {
		return f.appendAnswer(dst, r, &answer), nil, nil
	}
	f.evaluation = r.plan.Start(ctx, answer.Request, f.wantsEvents)
	x := exchange{Evaluation: f.evaluation, flow: f}
	if waits || f.waits {
		r.finish(ctx, x)
		return r.appendProgress(dst, x), x.Result(), nil
	}
	return r.appendProgress(dst, x), nil, nil
}

func (f *flowExchange) step(event enforce.Event) (answer enforce.Answer) {
	f.state, answer = f.state.Step(*f.description, event)
	return answer
}

// appendOutcome gives the machine its finished evaluation.
func (f *flowExchange) appendOutcome(dst []byte, r *Runtime) []byte {
	answer := f.step(enforce.Event{Type: enforce.EventResult, Result: f.evaluation.Result()})
	return f.appendAnswer(dst, r, &answer)
}

// appendAnswer writes three lines, so that a host can keep the result and the state without parsing them.
func (f *flowExchange) appendAnswer(dst []byte, r *Runtime, answer *enforce.Answer) []byte {
	dst = f.appendEvents(appendHead(dst, answer), r, answer)
	dst = append(dst, ",\n\"result\":"...)
	if answer.Result == nil || answer.Result == f.event.Result {
		dst = append(dst, "null"...)
	} else {
		// Only the evaluation of a value can be rebuilt from the step that brought it.
		canRebuild := f.evaluation != nil && answer.Result == f.evaluation.Result() && f.event.Type != enforce.EventResume
		dst = append(appendResultMembers(dst, answer.Result, f.wantsInput || !canRebuild), '}')
	}
	dst = append(dst, ",\n\"state\":"...)
	if isOver := answer.Action == enforce.Block || answer.Action == enforce.Suspend || answer.Action == enforce.Proceed && answer.NextPoint == ""; isOver {
		return append(dst, "null}"...)
	}
	return append(f.state.AppendJSON(dst), '}')
}

func (f *flowExchange) appendEvents(dst []byte, r *Runtime, answer *enforce.Answer) []byte {
	switch {
	case !f.wantsEvents:
		return dst
	case f.evaluation != nil:
		return appendEvents(dst, f.evaluation.Report(), r.telemetryLevel)
	case !answer.Unjudged:
		return dst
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
		if answer.Stream != nil {
			member("stream", writeStream(*answer.Stream))
		}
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
