package enforce

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libacs/libacs/wire/value"
)

// slowStep is how long a step must take for the chunks that arrived meanwhile to matter.
const slowStep = 5 * time.Millisecond

// streamReader reads a model's stream only as fast as its own reader asks, and has it judged.
type streamReader struct {
	passage     *passage
	source      io.Reader
	closeSource func() error
	// unwatch stops closing the source when the context ends.
	unwatch   func() bool
	isClosing atomic.Bool
	// amend is a relay's.
	amend func(value.Value) (value.Value, error)

	mu      sync.Mutex
	reading Reading
	// held has not been sent to the machine, and out may leave.
	held []byte
	out  bytes.Buffer
	// catchUp is when the chunks that arrived during the last step have been read.
	catchUp time.Time
	// err ends the stream.
	err         error
	isPermitted bool
}

func newStreamReader(p *passage, source io.ReadCloser) *streamReader {
	closeSource := sync.OnceValue(source.Close)
	// Closing ends a read that is waiting.
	unwatch := context.AfterFunc(p.ctx, func() { _ = closeSource() })
	return &streamReader{passage: p, source: source, closeSource: closeSource, unwatch: unwatch, reading: *p.last.Reading}
}

func (r *streamReader) Read(into []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.fill(); err != nil {
		return 0, err
	}
	return r.out.Read(into)
}

// fill returns the stream's error once nothing is left to release.
func (r *streamReader) fill() error {
	var chunk [8 << 10]byte
	for r.out.Len() == 0 && r.err == nil {
		if r.isDue() {
			r.step()
			continue
		}
		size, err := r.source.Read(chunk[:])
		if r.held = append(r.held, chunk[:size]...); r.reading.Observe {
			r.out.Write(chunk[:size])
		}
		switch limit := r.reading.MaxBytes; {
		case err == io.EOF || limit > 0 && len(r.held) > limit:
			r.end(r.finish())
		case err != nil:
			cancelled := r.passage.ctx.Err()
			if cancelled != nil || r.isClosing.Load() {
				r.observeSoFar()
			}
			r.end(r.passage.failed(errors.Join(cancelled, err)))
		}
	}
	if r.out.Len() > 0 {
		return nil
	}
	return r.err
}

func (r *streamReader) isDue() bool {
	size := len(r.held)
	return r.reading.Incremental && size >= r.reading.StepBytes && (size >= r.reading.MaxStepBytes || !time.Now().Before(r.catchUp))
}

func (r *streamReader) step() {
	started := time.Now()
	if err := r.send(EventChunks); err != nil {
		r.end(r.passage.failed(err))
		return
	}
	r.reading, r.catchUp = *r.passage.last.Reading, time.Time{}
	if took := time.Since(started); took > slowStep && r.out.Len() > 0 {
		r.catchUp = time.Now().Add(took)
	}
}

func (r *streamReader) finish() error {
	if r.amend != nil {
		return r.finishAmended()
	}
	original := r.held
	if err := r.send(EventStream); err != nil {
		return r.passage.failed(err)
	}
	if r.isPermitted = true; r.passage.last.Stream == nil && !r.reading.Observe && !r.reading.Incremental {
		r.out.Write(original)
	}
	return io.EOF
}

func (r *streamReader) send(event EventType) error {
	err := r.passage.drive(Event{Type: event, Stream: StreamBody{SSE: r.held}}, nil)
	if r.held = nil; r.passage.released != nil {
		r.out.Write(r.passage.released.SSE)
	}
	return err
}

// observeSoFar gets the verdict that is due on what a caller has seen, also if it cancelled.
func (r *streamReader) observeSoFar() {
	if r.reading.Observe && len(r.held) > 0 {
		r.passage.ctx = context.WithoutCancel(r.passage.ctx)
		_ = r.send(EventChunks)
	}
}

func (r *streamReader) end(err error) {
	r.unwatch()
	r.err, _ = err, r.closeSource()
}

// Close may be called while a Read waits, which it ends.
func (r *streamReader) Close() error {
	r.isClosing.Store(true)
	err := r.closeSource()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out.Reset(); r.err != nil {
		return nil
	}
	r.observeSoFar()
	r.end(r.passage.failed(io.ErrClosedPipe))
	return err
}
