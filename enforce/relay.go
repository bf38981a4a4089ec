package enforce

import (
	"context"
	"io"

	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A gateway and a hook run no tools. They meet a call and its result at different times, so each
// is a flow of its own. Other modules cannot call what is in this file.

// relaying is what a gateway's flow does differently. It never leaves the process.
type relaying struct {
	// detached is set if a tool's call and its result are in separate flows.
	detached bool
	// superseded is set for a result whose id a later call has used again.
	superseded bool
	// amends leaves the end of a stream to the host, which takes denied calls out of it.
	amends bool
	// uncounted is set for a request that no model will answer.
	uncounted bool
}

// openID names a call whose result a session has yet to see.
func (m *machine) openID() string {
	if !m.relay.detached {
		return ""
	}
	if m.relay.superseded {
		return "no call opens this"
	}
	return wire.Identity(m.snapshot.Get("tool_call").With("args", value.Value{}))
}

// RelayCall judges a tool call, {name, id, args}, before a client gets it. It returns the arguments to hand on.
func RelayCall(ctx context.Context, _ sealed.Key, g Guard, call value.Value) (value.Value, error) {
	p, err := g.start(ctx, Flow{Kind: Kind(wire.PreToolCall)}, call)
	if err != nil {
		return call, err
	}
	p.state.relay.detached = true
	return p.pass(call.Get("args"))
}

// RelayQuestion is RelayCall for a client that can ask a person, and tells nobody of the answer.
// An escalation passes, with its verdict, and a session assumes that the call was made.
func RelayQuestion(ctx context.Context, _ sealed.Key, g Guard, call value.Value) (value.Value, wire.Verdict, error) {
	p, err := g.start(ctx, Flow{Kind: Kind(wire.PreToolCall), LeaveToHost: []wire.Decision{wire.Escalate}}, call)
	if err != nil {
		return call, wire.Verdict{}, err
	}
	p.state.relay.detached = true
	args, err := p.pass(call.Get("args"))
	// The answer to an edit has no result, and an escalation brings no edit.
	if err != nil || p.last.Result == nil {
		return args, wire.Verdict{}, err
	}
	return args, p.last.Result.Verdict, nil
}

// RelayResult judges a call's result before a provider gets it. It returns the result to hand on, and its labels.
func RelayResult(ctx context.Context, _ sealed.Key, g Guard, call, result value.Value, failed, superseded bool) (value.Value, []string, error) {
	p, err := g.start(ctx, Flow{Kind: Kind(wire.PostToolCall)}, call)
	if err != nil {
		return result, nil, err
	}
	if p.state.relay = (relaying{detached: true, superseded: superseded}); failed {
		p.state.add(toolFailedKey, value.Bool(true))
	}
	result, err = p.pass(result)
	return result, p.last.Labels, err
}

// Relay is one request to a provider.
type Relay struct{ passage *passage }

// RelayOptions describe it.
type RelayOptions struct {
	Kind Kind
	// Format is empty unless the response is a stream. Without HoldsStream, that passes as it arrives.
	Format      wire.StreamFormat
	HoldsStream bool
	// Uncounted is for a request that is judged, and that no model will answer.
	Uncounted bool
}

// StartRelay returns a Relay whose Request comes next.
func StartRelay(ctx context.Context, _ sealed.Key, g Guard, options RelayOptions) (Relay, error) {
	flow := Flow{Kind: options.Kind}
	if options.Format != "" {
		flow.Stream = &StreamOptions{Format: options.Format}
	}
	p, err := g.start(ctx, flow, value.Value{})
	if err == nil {
		p.state.relay = relaying{amends: options.HoldsStream, uncounted: options.Uncounted}
	}
	return Relay{p}, err
}

// Pass takes the request, and then a whole response, through their points.
func (r Relay) Pass(body value.Value) (value.Value, error) { return r.passage.pass(body) }

// Fail tells the session and the audit that no response will come.
func (r Relay) Fail() { _ = r.passage.failed(nil) }

// Stream is as the function Stream. Its permitted response goes through amend before any tool call leaves.
func (r Relay) Stream(source io.ReadCloser, amend func(value.Value) (value.Value, error)) (io.ReadCloser, error) {
	return r.passage.read(source, amend)
}

// pass takes a value as far as the next action, or the flow's end.
func (p *passage) pass(subject value.Value) (value.Value, error) {
	for held := (&typed[value.Value]{subject}); ; {
		if err := p.drive(Event{Type: EventValue, Value: held.value}, held); err != nil || p.last.NextPoint == "" || p.last.NextWork == Act {
			return held.value, err
		}
	}
}

// finishAmended takes the end of a stream through its points, and then through amend.
func (r *streamReader) finishAmended() error {
	p, original := r.passage, r.held
	err := p.drive(Event{Type: EventStream, Stream: StreamBody{SSE: original}}, nil)
	isChanged := p.released != nil
	for r.held = nil; err == nil && p.last.NextPoint != ""; isChanged = isChanged || p.released != nil {
		err = p.drive(Event{Type: EventValue}, nil)
	}
	if err != nil {
		if p.released != nil {
			r.out.Write(p.released.SSE)
		}
		return p.failed(err)
	}
	amended, err := r.amend(p.last.Value)
	if err != nil {
		return err
	}
	rest := stream.Body{SSE: original}
	if release := p.state.stream.Release; release != nil || isChanged || amended != p.last.Value {
		var failure *wire.Error
		if release == nil {
			release = stream.NewRelease(p.state.flow.Stream.Format)
			_, failure = release.End(rest, stream.Limits{Bytes: r.reading.MaxBytes, Events: r.reading.MaxEvents})
		}
		if failure == nil {
			rest, failure = release.Rest(amended)
		}
		if failure != nil {
			return failure
		}
	}
	r.isPermitted = true
	r.out.Write(rest.SSE)
	return io.EOF
}
