// Package turns lets policies that read large inputs run one to a core.
//
// Run all at once, they would share the cores until each passed its timeout, and
// hold all their converted inputs together. In turns they finish no later, and an
// evaluation's clock starts only when it has a core.
package turns

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

// A lane serves inputs from a size up, so that none waits behind far larger ones.
type lane struct {
	minBytes int
	running  chan struct{}
}

var lanes = []lane{newLane(4 << 20), newLane(512 << 10), newLane(64 << 10)}

func newLane(minBytes int) lane { return lane{minBytes, make(chan struct{}, runtime.GOMAXPROCS(0))} }

// The memory that a byte of input can take, garbage included.
const whileWaiting, whileRunning = 4, 150

var expectedMemory atomic.Int64

var errNoTurn = fault.New(wire.PolicyInvocationFailed,
	"the evaluation was cancelled while it waited for other large requests; the process is overloaded")

// Turn is the right to run. The zero Turn is that of a small input, which never waits.
type Turn struct {
	lane   *lane
	memory int64
}

// Take waits until a policy may read an input of this size. It fails only if ctx ends.
func Take(ctx context.Context, inputBytes int) (Turn, error) {
	at := slices.IndexFunc(lanes, func(l lane) bool { return inputBytes >= l.minBytes })
	if at < 0 {
		return Turn{}, nil
	}
	size := int64(inputBytes)
	expectedMemory.Add(whileWaiting * size)
	defer expectedMemory.Add(-whileWaiting * size)
	select {
	case lanes[at].running <- struct{}{}:
		expectedMemory.Add(whileRunning * size)
		runtime.LockOSThread()
		return Turn{&lanes[at], whileRunning * size}, nil
	case <-ctx.Done():
		return Turn{}, errNoTurn
	}
}

// End gives the turn to the next evaluation. The goroutine that took it must call it.
func (t Turn) End() {
	if t.lane != nil {
		runtime.UnlockOSThread()
		expectedMemory.Add(-t.memory)
		<-t.lane.running
	}
}

// ProcessorTime reads a clock that runs only while the turn's holder has a core. It
// reports false for a small input, and where the system has no such clock.
func (t Turn) ProcessorTime() (time.Duration, bool) {
	if t.lane == nil {
		return 0, false
	}
	return threadTime()
}

// OthersMemory returns how much of the heap the large inputs of other evaluations may explain.
func (t Turn) OthersMemory() int64 { return expectedMemory.Load() - t.memory }
