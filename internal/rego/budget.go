package rego

import (
	"context"
	"runtime/metrics"
	"time"

	"github.com/libacs/libacs/wire"
)

const (
	// Reading the heap's size takes a lock, so quick evaluations never do.
	heapCheckInterval = 5 * time.Millisecond
	minHeapAllowance  = 1 << 30
)

// budget stops an evaluation that takes too long or too much memory. OPA polls it
// between expressions, so it needs no timer and no goroutine.
type budget struct {
	ctx           context.Context
	started       time.Time
	timeout       time.Duration
	nextHeapCheck time.Duration
	heapCeiling   uint64
	spent         *wire.Error
}

func newBudget(ctx context.Context, timeout time.Duration) *budget {
	return &budget{ctx: ctx, started: time.Now(), timeout: timeout, nextHeapCheck: min(heapCheckInterval, timeout)}
}

// Cancel is part of topdown.Cancel.
func (b *budget) Cancel() {
	b.spent = wire.Errorf(wire.PolicyInvocationFailed, "the evaluation was cancelled")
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
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	heap := sample[0].Value.Uint64()
	if b.heapCeiling == 0 {
		// The heap is shared, and a large one swings by its own size between collections.
		b.heapCeiling = heap + max(minHeapAllowance, 2*heap)
	}
	switch {
	case elapsed >= b.timeout:
		b.spent = wire.Errorf(wire.PolicyInvocationFailed, "the policy ran past policy_timeout_ms (%d)", b.timeout.Milliseconds())
	case heap > b.heapCeiling:
		b.spent = wire.Errorf(wire.PolicyInvocationFailed, "the policy was stopped because memory grew by more than 1 GiB while it ran")
	case b.ctx.Err() != nil:
		b.Cancel()
	}
}
