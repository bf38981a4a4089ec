package enforce

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Tool runs a tool between pre_tool_call and post_tool_call.
//
// Like the other flows, it shows the policy each value as JSON, and
// gives the next step a copy with any transform made. Its error is a *BlockedError, a
// *SuspendedError, the action's own or the context's. No action starts once ctx has ended.
func Tool[A, R any](ctx context.Context, g Guard, name string, args A, run func(context.Context, A) (R, error)) (result R, err error) {
	call := map[string]value.Value{"name": value.String(name)}
	if g.ToolCallID != "" {
		call["id"] = value.String(g.ToolCallID)
	}
	p, err := g.start(ctx, Flow{Kind: KindTool}, value.Object(call))
	if err != nil {
		return result, err
	}
	return around(p, args, run)
}

// Model calls a model between pre_model_call and post_model_call. A request that asks
// for a stream is blocked: use Stream.
func Model[Q, R any](ctx context.Context, g Guard, request Q, call func(context.Context, Q) (R, error)) (R, error) {
	return startAround(ctx, g, KindModel, request, call)
}

// Run runs an agent between input and output.
func Run[I, O any](ctx context.Context, g Guard, input I, run func(context.Context, I) (O, error)) (O, error) {
	return startAround(ctx, g, KindRun, input, run)
}

// Lifecycle runs a body between agent_startup and agent_shutdown, which judges its summary.
func Lifecycle[A, S any](ctx context.Context, g Guard, agent A, body func(context.Context, A) (S, error)) (S, error) {
	return startAround(ctx, g, KindLifecycle, agent, body)
}

// Point judges and enforces one point by itself, for a framework that has a hook
// there. It returns the value to go on with. A tool's points need Tool.
func Point[T any](ctx context.Context, g Guard, point wire.Point, subject T) (passed T, err error) {
	if !point.Valid() || point.IsTool() {
		return passed, errors.New("enforce: Point takes an intervention point that is not a tool's")
	}
	p, err := g.start(ctx, Flow{Kind: Kind(point)}, value.Value{})
	if err != nil {
		return passed, err
	}
	return at(p, 0, given(subject))()
}

// AddToSession adds to the Guard's session. Its error is a *BlockedError if the store did not take the note.
func AddToSession(ctx context.Context, g Guard, note Note) error {
	p, err := g.start(ctx, Flow{Kind: Kind(wire.Input)}, value.Value{})
	if err != nil {
		return err
	}
	return p.drive(Event{Type: EventNote, Note: note}, nil)
}

// Turn is a model call inside a run. build makes the request from the input that passed,
// and pick makes the output from the response that passed.
func Turn[I, Q, R, O any](ctx context.Context, g Guard, input I, build func(I) Q, call func(context.Context, Q) (R, error), pick func(R) O) (output O, err error) {
	p, err := g.start(ctx, Flow{Kind: KindTurn}, value.Value{})
	if err != nil {
		return output, err
	}
	return turn(p, input, build, call, pick)
}

// Stream calls a model that answers with server-sent events, and returns the stream to
// release, which the caller closes. By default the source is read to its end, closed and
// judged first. It comes back at once if the release is incremental, if nothing is enforced,
// or if post_model_call is skipped. A later block is then the error of Read, after an event
// for which the provider's clients raise one.
func Stream[Q any](ctx context.Context, g Guard, format wire.StreamFormat, request Q, call func(context.Context, Q) (io.ReadCloser, error)) (io.ReadCloser, error) {
	p, err := g.start(ctx, Flow{Kind: KindModel, Stream: &StreamOptions{Format: format}}, value.Value{})
	if err != nil {
		return nil, err
	}
	return streamed(p, request, call)
}

// Resume goes on from a SuspendedError's record, in any process that has the same
// policies. Before the action it runs act on the approved value, and after it runs
// nothing. Every remaining point is judged. Using a record once is the host's job.
func Resume[A, R any](ctx context.Context, g Guard, record Record, resolution Resolution, act func(context.Context, A) (R, error)) (result R, err error) {
	var none A
	switch p, err := g.resume(ctx, nil, record, resolution); {
	case err != nil:
		return result, err
	case p.state.flow.Kind == KindTurn:
		return result, errors.New("enforce: the record is that of a turn; use ResumeTurn")
	default:
		return around(p, none, act)
	}
}

// ResumeTurn is Resume for a record of Turn, with the same functions.
func ResumeTurn[I, Q, R, O any](ctx context.Context, g Guard, record Record, resolution Resolution, build func(I) Q, call func(context.Context, Q) (R, error), pick func(R) O) (output O, err error) {
	var none I
	switch p, err := g.resume(ctx, nil, record, resolution); {
	case err != nil:
		return output, err
	case p.state.flow.Kind != KindTurn:
		return output, errors.New("enforce: the record is not that of a turn; use Resume")
	default:
		return turn(p, none, build, call, pick)
	}
}

// ResumeStream is Resume for a record of Stream. An approved response comes back as a new stream.
func ResumeStream[Q any](ctx context.Context, g Guard, format wire.StreamFormat, record Record, resolution Resolution, call func(context.Context, Q) (io.ReadCloser, error)) (io.ReadCloser, error) {
	var none Q
	switch p, err := g.resume(ctx, &StreamOptions{Format: format}, record, resolution); {
	case err != nil:
		return nil, err
	case p.state.flow.Kind != KindModel:
		return nil, errors.New("enforce: the record is not that of a model call; use Resume")
	case p.last.Stream != nil:
		return io.NopCloser(bytes.NewReader(p.last.Stream.SSE)), nil
	default:
		return streamed(p, none, call)
	}
}

func (g Guard) resume(ctx context.Context, stream *StreamOptions, record Record, resolution Resolution) (*passage, error) {
	g.Mode = wire.Enforce
	p, err := g.start(ctx, Flow{Stream: stream}, value.Value{})
	if err != nil {
		return nil, err
	}
	return p, p.drive(Event{Type: EventResume, Record: record, Resolution: resolution}, nil)
}

// stage gives the value that passed a point. It calls the stages before it as far back
// as the flow has to go, which for a resumed flow is the point of its record.
type stage[T any] func() (T, error)

// at returns the stage of a point that has so many points after it.
func at[T any](p *passage, later int, produce stage[T]) stage[T] {
	return func() (passed T, err error) {
		if p.state.passed > 0 && len(p.state.flow.Kind.Points())-p.state.passed == later {
			return approvedAs[T](p.last)
		}
		held := new(typed[T])
		if held.value, err = produce(); err != nil {
			return passed, p.failed(err)
		}
		event := Event{Type: EventValue}
		event.Value, event.Failure = held.freeze()
		if err := p.drive(event, held); err != nil {
			return passed, err
		}
		return held.value, nil
	}
}

func given[T any](first T) stage[T] { return func() (T, error) { return first, nil } }

func then[A, B any](ctx context.Context, before stage[A], work func(context.Context, A) (B, error)) stage[B] {
	return func() (result B, err error) {
		passed, err := before()
		if err != nil {
			return result, err
		}
		return work(ctx, passed)
	}
}

func asWork[A, B any](convert func(A) B) func(context.Context, A) (B, error) {
	return func(_ context.Context, a A) (B, error) { return convert(a), nil }
}

func startAround[A, R any](ctx context.Context, g Guard, kind Kind, first A, act func(context.Context, A) (R, error)) (result R, err error) {
	p, err := g.start(ctx, Flow{Kind: kind}, value.Value{})
	if err != nil {
		return result, err
	}
	return around(p, first, act)
}

func around[A, R any](p *passage, first A, act func(context.Context, A) (R, error)) (R, error) {
	return at(p, 0, then(p.ctx, at(p, 1, given(first)), act))()
}

func turn[I, Q, R, O any](p *passage, input I, build func(I) Q, call func(context.Context, Q) (R, error), pick func(R) O) (O, error) {
	request := at(p, 2, then(p.ctx, at(p, 3, given(input)), asWork(build)))
	response := at(p, 1, then(p.ctx, request, call))
	return at(p, 0, then(p.ctx, response, asWork(pick)))()
}

func streamed[Q any](p *passage, request Q, call func(context.Context, Q) (io.ReadCloser, error)) (io.ReadCloser, error) {
	source, err := then(p.ctx, at(p, 1, given(request)), call)()
	if err != nil {
		return source, p.failed(err)
	}
	return p.read(source, nil)
}

func (p *passage) read(source io.ReadCloser, amend func(value.Value) (value.Value, error)) (io.ReadCloser, error) {
	if p.last.Reading.PassThrough {
		return source, nil
	}
	if source == nil {
		return nil, errors.New("enforce: the model call gave no stream")
	}
	reader := newStreamReader(p, source)
	reader.amend = amend
	if reader.reading.Incremental || reader.reading.Observe {
		return reader, nil
	}
	// A whole stream has nothing to release before its verdict.
	if _ = reader.fill(); !reader.isPermitted {
		return nil, reader.err
	}
	return reader, nil
}
