package rego

import (
	"context"
	"math"
	"runtime/metrics"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

const (
	// Reading the heap's size takes a lock, so quick evaluations never do.
	heapCheckInterval = 5 * time.Millisecond
	minHeapAllowance  = 1 << 30
	// Stacks double, and Go ends the process instead of doubling one of 512 MiB.
	stackAllowance = 128 << 20
)

// budget stops an evaluation that takes too long or too much memory. OPA polls it
// between expressions, so it needs no timer and no goroutine.
type budget struct {
	ctx           context.Context
	started       time.Time
	timeout       time.Duration
	nextHeapCheck time.Duration
	heapCeiling   uint64
	stackCeiling  uint64
	spent         *wire.Error
}

func newBudget(ctx context.Context, timeout time.Duration) *budget {
	return &budget{ctx: ctx, started: time.Now(), timeout: timeout, nextHeapCheck: min(heapCheckInterval, timeout)}
}

// Cancel is part of topdown.Cancel.
func (b *budget) Cancel() {
	b.spent = fault.New(wire.PolicyInvocationFailed, "the evaluation was cancelled")
}

// Cancelled is part of topdown.Cancel.
func (b *budget) Cancelled() bool {
	if elapsed := time.Since(b.started); elapsed >= b.nextHeapCheck && b.spent == nil {
		b.check(elapsed)
	}
	return b.spent != nil
}

func (b *budget) check(elapsed time.Duration) {
	b.nextHeapCheck = min(elapsed+heapCheckInterval, b.timeout)
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(sample)
	heap, stacks := sample[0].Value.Uint64(), sample[1].Value.Uint64()
	if b.heapCeiling == 0 {
		// The heap is shared, and a large one swings by its own size between collections.
		b.heapCeiling, b.stackCeiling = heap+max(minHeapAllowance, 2*heap), math.MaxUint64
	}
	// The ceiling follows the stacks down, so that those others free hide no growth.
	b.stackCeiling = min(b.stackCeiling, stacks+max(stackAllowance, stacks/2))
	switch {
	case elapsed >= b.timeout:
		b.spent = fault.New(wire.PolicyInvocationFailed, "the policy ran past policy_timeout_ms (%d)", b.timeout.Milliseconds())
	case heap > b.heapCeiling:
		b.spent = fault.New(wire.PolicyInvocationFailed, "the policy was stopped because memory grew by more than 1 GiB while it ran")
	case stacks > b.stackCeiling:
		b.spent = fault.New(wire.PolicyInvocationFailed, "the policy was stopped because stacks grew by more than 128 MiB while it ran")
	case b.ctx.Err() != nil:
		b.Cancel()
	}
}
