package service

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/wire/value"
)

// An unanswered step is kept this long past its timeout, so that a host which
// reports the timeout a little late still gets the right reason.
const abandonGrace = 10 * time.Second

func (x *exchange) patience() time.Duration {
	if x.waitsForStore() {
		return time.Duration(x.plan.Limits.AnnotatorTimeoutMS)*time.Millisecond + abandonGrace
	}
	return x.Timeout() + abandonGrace
}

// pausedSet holds a runtime's paused evaluations by step id.
type pausedSet struct {
	mu     sync.Mutex
	lastID int64
	steps  map[int64]*pausedStep
	closed bool
}

type pausedStep struct {
	*exchange
	expiry *time.Timer
	held   bool
	// interrupt is set once an answer has claimed the step.
	interrupt context.CancelFunc
}

func (s *pausedSet) add(x *exchange) (id int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, false
	}
	if s.steps == nil {
		s.steps = map[int64]*pausedStep{}
	}
	s.lastID++
	id = s.lastID
	s.steps[id] = &pausedStep{exchange: x, expiry: time.AfterFunc(x.patience(), func() { s.drop(id) })}
	return id, true
}

// claim gives a step to the first caller only.
func (s *pausedSet) claim(id int64, interrupt context.CancelFunc) (*exchange, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.steps[id]
	if step == nil || step.interrupt != nil {
		return nil, false
	}
	step.expiry.Stop()
	step.interrupt = interrupt
	return step.exchange, true
}

// hold stops a step's clock while the host has it in a queue, or starts it afresh.
func (s *pausedSet) hold(id int64, held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.steps[id]
	if step == nil || step.interrupt != nil || step.held == held || step.waitsForStore() {
		return
	}
	if step.held = held; held {
		step.expiry.Stop()
		return
	}
	step.RestartTimeout()
	step.expiry.Reset(step.patience())
}

func (s *pausedSet) drop(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step := s.steps[id]; step != nil {
		step.stop()
		delete(s.steps, id)
	}
}

func (s *pausedSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, step := range s.steps {
		step.stop()
	}
	s.steps, s.closed = nil, true
}

func (p *pausedStep) stop() {
	p.expiry.Stop()
	if p.interrupt != nil {
		p.interrupt()
	}
}

// appendProgress appends the result, or pauses the evaluation and appends its step.
func (r *Runtime) appendProgress(dst []byte, x *exchange) []byte {
	switch {
	case x.need() == eval.Done && x.flow != nil:
		return r.appendAnswer(dst, x)
	case x.need() == eval.Done:
		return r.appendResult(dst, x, r.audited(x))
	}
	// The step is written first: once it has an id, another thread can answer it.
	withStep := appendStep(dst, x)
	id, ok := r.paused.add(x)
	if !ok {
		return appendDenial(dst, errNoRuntime)
	}
	return append(strconv.AppendInt(append(withStep, `,"id":`...), id, 10), '}')
}

func evaluateStepwise(c call) ([]byte, error) {
	return c.appendProgress(c.dst, new(c.start(c.ctx, c.text))), nil
}

func answerStep(c call, arguments value.Value) ([]byte, error) {
	ctx, interrupt := context.WithCancel(c.ctx)
	defer interrupt()
	id := stepID(arguments)
	x, ok := c.paused.claim(id, interrupt)
	if !ok {
		return nil, invalid("no evaluation waits on this id: it was answered, cancelled or left past its timeout")
	}
	defer c.paused.drop(id)
	if x.need() == eval.NeedIO {
		c.advance(ctx, x, c.answerEnv(arguments.Get("env")))
	} else {
		output, err := readAnswer(arguments)
		x.answer(ctx, output, err)
		c.advance(ctx, x, nil)
	}
	return c.appendProgress(c.dst, x), nil
}

func holdStep(c call, arguments value.Value) ([]byte, error) {
	c.paused.hold(stepID(arguments), arguments.Get("held").IsTrue())
	return c.reply(nothing)
}

func cancelStep(c call, arguments value.Value) ([]byte, error) {
	c.paused.drop(stepID(arguments))
	return c.reply(nothing)
}

func stepID(arguments value.Value) int64 {
	id, _ := arguments.Get("id").AsInt()
	return id
}

// answerEnv trusts a host that lists variables, so that one it has unset stays unset.
func (r *Runtime) answerEnv(env value.Value) func(string) string {
	if !env.IsSet() {
		return r.getenv
	}
	return func(name string) string { return env.Get(name).Str() }
}

func readAnswer(arguments value.Value) ([]byte, error) {
	failure := arguments.Get("failure")
	output, answered := arguments.Get("output").AsString()
	detail := arguments.Get("detail").Str()
	switch {
	case failure.Str() == "timed_out":
		return nil, eval.ErrTimedOut
	case failure.IsSet() && detail != "":
		return nil, errors.New(detail)
	case failure.IsSet():
		return nil, errors.New("the host reported a failure")
	case !answered:
		return nil, errors.New("an answer needs output, as a string of JSON, or failure")
	}
	return []byte(output), nil
}
