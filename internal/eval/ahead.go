package eval

import (
	"context"
	"sync"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// An annotator may start ahead of its turn. Outcomes are still taken in order, so the
// verdict and the reported failure are those of a run in sequence.

// Question is what an annotator is asked.
type Question struct {
	*manifest.Annotation
	Input *wire.PolicyInput
	index int
	from  value.Value
}

// Ahead returns, at NeedAnnotator, the later annotators that the host may start now.
// Each still gets a pause of its own, at which WasAhead is true.
func (e *Evaluation) Ahead() []Question { return e.ahead }

// WasAhead reports whether an earlier Ahead had the annotator that is needed now.
func (e *Evaluation) WasAhead() bool { return e.startedAhead[len(e.annotations)] }

// startAhead returns the annotators after the next that lack nothing, each only once.
func (e *Evaluation) startAhead() (questions []Question) {
	for i := len(e.annotations) + 1; e.plan.ConcurrentAnnotators && i < len(e.point.Annotations); i++ {
		if e.startedAhead[i] || !e.hasNeeds(&e.point.Annotations[i]) {
			continue
		}
		question, failure := e.question(i)
		// The evaluation will end there, so no later annotator is worth a call.
		if failure != nil {
			break
		}
		if !e.earlierAnnotation(question).Exists() {
			if e.startedAhead == nil {
				e.startedAhead = map[int]bool{}
			}
			e.startedAhead[i], questions = true, append(questions, question)
		}
	}
	return questions
}

func (e *Evaluation) hasNeeds(annotation *manifest.Annotation) bool {
	for _, name := range annotation.Needs {
		if !e.annotations[name].Exists() {
			return false
		}
	}
	return true
}

// calls are the bundled annotators that run ahead.
type calls struct {
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	outcomes map[int]chan outcome
}

type outcome struct {
	output value.Value
	err    error
	took   time.Duration
}

// runBundled returns the next annotator's outcome, and starts those that can run beside it.
func (e *Evaluation) runBundled(ctx context.Context, getenv func(string) string) (value.Value, error) {
	for _, question := range e.startAhead() {
		if e.calls == nil {
			e.calls = &calls{outcomes: map[int]chan outcome{}}
			e.calls.ctx, e.calls.cancel = context.WithCancel(ctx)
		}
		e.calls.start(e.point.Annotators[question.index], question, getenv)
	}
	if !e.WasAhead() {
		return e.point.Annotators[e.next.index].Annotate(ctx, e.next.from, getenv)
	}
	got := <-e.calls.outcomes[e.next.index]
	e.stageStarted = time.Now().Add(-got.took)
	return got.output, got.err
}

func (c *calls) start(annotator Annotator, question Question, getenv func(string) string) {
	done := make(chan outcome, 1)
	c.outcomes[question.index] = done
	c.running.Go(func() {
		got, started := outcome{err: fault.New(wire.AnnotationFailed, panicked)}, time.Now()
		defer func() {
			_ = recover()
			got.took = time.Since(started)
			done <- got
		}()
		got.output, got.err = annotator.Annotate(c.ctx, question.from, getenv)
	})
}

// stopCalls interrupts the annotators whose outcomes a failure has made needless.
func (e *Evaluation) stopCalls() {
	if e.calls != nil {
		e.calls.cancel()
		e.calls.running.Wait()
		e.calls = nil
	}
}
