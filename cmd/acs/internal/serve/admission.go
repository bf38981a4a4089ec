package serve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// gate decides when a request may use memory. Each stage of a request has its own
// budget, so that one which is stuck leaves the others free. docs/reference/server.md
// has the table. Nothing here knows about HTTP.
type gate struct {
	bytes int64
	stall time.Duration
	// transfer holds the text of bodies and answers that are in no other stage.
	transfer stage
	running  stage
	// annotating has a stage for each point, and outlives a reload.
	annotating map[wire.Point]*stage
}

type stage struct {
	// purpose ends the sentence "the request was waiting".
	purpose string
	// Bytes have two lanes, so that small requests and large ones never wait for each other's.
	small, large budget
	turns        budget
	// unansweredSince is when a request first found the stage full after the last
	// one got through, or nil.
	unansweredSince atomic.Pointer[time.Time]
}

const (
	maxSmallBytes = 256 << 10
	// A running request can take a hundred times its size, and a waiting one only a few.
	runningShare = 16
)

func (s *stage) setBytes(bytes int64) {
	s.small.setLimit(bytes / 4)
	s.large.setLimit(bytes - bytes/4)
}

func (s *stage) lane(size int64) *budget {
	if size <= maxSmallBytes {
		return &s.small
	}
	return &s.large
}

func newGate(bytes int64, turns int, stall time.Duration) *gate {
	g := &gate{bytes: bytes, stall: stall, annotating: map[wire.Point]*stage{}}
	g.transfer.purpose, g.running.purpose = "to be read", "to run"
	g.transfer.setBytes(bytes / 2)
	g.running.setBytes(bytes / runningShare)
	g.running.turns.setLimit(int64(turns))
	for _, point := range wire.Points() {
		g.annotating[point] = &stage{purpose: "for the annotators of " + string(point)}
		g.annotating[point].turns.setLimit(int64(turns))
	}
	return g
}

// govern makes a plan that is not yet in use move each request from stage to
// stage. Its evaluations then need a context from admit.
func (g *gate) govern(plan *eval.Plan) {
	var networked []*stage
	for name, point := range plan.Points {
		if len(point.Annotators) == 0 && !point.EngineNeedsIO {
			continue
		}
		own := g.annotating[name]
		networked = append(networked, own)
		for i, annotator := range point.Annotators {
			point.Annotators[i] = gatedAnnotator{annotator, own}
		}
		point.Engine = gatedPolicy{point.Engine, own, point.EngineNeedsIO}
	}
	for _, own := range networked {
		own.setBytes(g.bytes / 2 / int64(len(networked)))
	}
}

type gatedAnnotator struct {
	eval.Annotator
	stage *stage
}

func (a gatedAnnotator) Annotate(ctx context.Context, from value.Value, getenv func(string) string) (value.Value, error) {
	t := ticketOf(ctx)
	t.annotators.Lock()
	if t.refusal == nil {
		t.refusal = t.await(ctx, a.stage)
	}
	refusal := t.refusal
	t.annotators.Unlock()
	if refusal != nil {
		return value.Value{}, refusal
	}
	return a.Annotator.Annotate(ctx, from, getenv)
}

type gatedPolicy struct {
	eval.Policy
	stage   *stage
	needsIO bool
}

func (p gatedPolicy) Evaluate(ctx context.Context, input *wire.PolicyInput) (value.Value, error) {
	t := ticketOf(ctx)
	if !p.needsIO {
		p.stage.unansweredSince.Store(nil)
		if err := t.run(ctx); err != nil {
			return value.Value{}, err
		}
		return p.Policy.Evaluate(ctx, input)
	}
	// A policy that calls http.send can hang as an annotator can, so it keeps its
	// point's turn instead of taking one that every point needs.
	if err := t.await(ctx, p.stage); err != nil {
		return value.Value{}, err
	}
	if err := t.reserveRunning(ctx); err != nil {
		return value.Value{}, err
	}
	output, err := p.Policy.Evaluate(ctx, input)
	if err == nil {
		p.stage.unansweredSince.Store(nil)
	}
	return output, err
}

// ticket is what one request holds. One goroutine may use it at a time.
type ticket struct {
	gate *gate
	size int64
	// stage is nil while the request is only in transfer.
	stage                               *stage
	transfer, annotating, running, turn claim

	// annotators is held by each of those that run together, which share one turn.
	annotators sync.Mutex

	waited time.Duration
	// refusal is why a wait failed. An evaluation's result is then not its verdict.
	refusal error
}

type ticketKey struct{}

// admit starts a request, which holds nothing yet. The caller must close the ticket.
func (g *gate) admit(ctx context.Context) (context.Context, *ticket) {
	t := &ticket{gate: g}
	return context.WithValue(ctx, ticketKey{}, t), t
}

func ticketOf(ctx context.Context) *ticket { return ctx.Value(ticketKey{}).(*ticket) }

// receive counts the size bytes that have arrived of a body of at most whole. If
// more are to come, it waits until there is room for them.
func (t *ticket) receive(ctx context.Context, size, whole int64) error {
	t.size = size
	if t.transfer.budget == nil {
		t.transfer.budget = t.gate.transfer.lane(whole)
	}
	if size == whole {
		t.transfer.set(size)
		return nil
	}
	return t.grow(ctx, &t.transfer, size, whole, t.gate.transfer.purpose, nil)
}

// run waits until the request may parse its body, or run a policy or an operation.
func (t *ticket) run(ctx context.Context) error {
	t.hold(t.size)
	// The bytes come first, or large requests would wait for them on every turn.
	if err := t.reserveRunning(ctx); err != nil {
		return err
	}
	return t.enter(ctx, &t.gate.running)
}

func (t *ticket) reserveRunning(ctx context.Context) error {
	t.running.budget = t.gate.running.lane(t.size)
	return t.grow(ctx, &t.running, t.size, t.size, t.gate.running.purpose, nil)
}

// await waits until the request may use the network at a point.
func (t *ticket) await(ctx context.Context, s *stage) error {
	if t.stage == s {
		return nil
	}
	t.hold(t.size)
	// Until it gets in, the request takes room in transfer that other points may need.
	holdsOthersUp := func() bool {
		now := time.Now()
		s.unansweredSince.CompareAndSwap(nil, &now)
		since := s.unansweredSince.Load()
		_, waiting := t.transfer.budget.load()
		return waiting > 0 && since != nil && now.Sub(*since) >= t.gate.stall
	}
	t.annotating.budget = s.lane(t.size)
	if err := t.grow(ctx, &t.annotating, t.size, t.size, s.purpose, holdsOthersUp); err != nil {
		return err
	}
	t.transfer.set(0)
	return t.enter(ctx, s)
}

func (t *ticket) enter(ctx context.Context, s *stage) error {
	t.stage, t.turn.budget = s, &s.turns
	return t.grow(ctx, &t.turn, 1, 1, s.purpose, nil)
}

// hold leaves the request's stage, keeping only size bytes of text.
func (t *ticket) hold(size int64) {
	t.transfer.set(size)
	for _, c := range []*claim{&t.turn, &t.running, &t.annotating} {
		c.set(0)
		c.budget = nil
	}
	t.stage = nil
}

func (t *ticket) close() { t.hold(0) }

func (t *ticket) grow(ctx context.Context, c *claim, amount, whole int64, purpose string, giveUp func() bool) error {
	waited, err := c.grow(ctx, amount, whole, giveUp)
	t.waited += waited
	if err == nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("its time ran out")
	}
	t.refusal = fmt.Errorf("the request was waiting %s, and %w", purpose, err)
	return t.refusal
}
