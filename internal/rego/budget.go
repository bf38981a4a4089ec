package rego

import (
	"context"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/turns"
	"github.com/libacs/libacs/wire"
)

const (
	// Reading the heap's size takes a lock, so quick evaluations never do.
	checkInterval    = 5 * time.Millisecond
	maxCheckInterval = 50 * time.Millisecond
	// A policy that has a turn may be kept from the processor until this many timeouts have passed.
	maxStarvation = 10
	heapAllowance = 1 << 30
	// These take about 100 MiB. Go ends the process instead of doubling a stack of 512 MiB.
	maxFrames = 1 << 18
	// What one step of the evaluator, and one element of a new collection, are taken to keep.
	stepBytes, elementBytes = 512, 64
)

// budget stops an evaluation that takes too much time, stack or memory. OPA polls it
// between expressions, so it needs no timer and no goroutine.
//
// Go measures only the whole heap, which others grow too. So an evaluation is
// stopped for memory only if it has itself built enough to be the cause.
type budget struct {
	ctx       context.Context
	turn      turns.Turn
	started   time.Time
	timeout   time.Duration
	nextCheck time.Duration
	// processorStart is the turn's clock at the start.
	processorStart time.Duration
	// built estimates what this evaluation has allocated, garbage included.
	built                     int64
	heapCeiling, othersMemory int64
	spent                     *wire.Error
}

func newBudget(ctx context.Context, timeout time.Duration, turn turns.Turn) *budget {
	b := &budget{ctx: ctx, turn: turn, started: time.Now(), timeout: timeout, nextCheck: min(checkInterval, timeout)}
	b.processorStart, _ = turn.ProcessorTime()
	return b
}

// Cancel is part of topdown.Cancel.
func (b *budget) Cancel() { b.spent = fault.Cancelled }

// Cancelled is part of topdown.Cancel.
func (b *budget) Cancelled() bool {
	b.built += stepBytes
	if elapsed := time.Since(b.started); elapsed >= b.nextCheck && b.spent == nil {
		b.check(elapsed)
	}
	return b.spent != nil
}

func (b *budget) check(elapsed time.Duration) {
	left := b.timeout - b.timeUsed(elapsed)
	switch {
	case left <= 0:
		b.spent = fault.New(wire.PolicyInvocationFailed, "the policy ran past policy_timeout_ms (%d)", b.timeout.Milliseconds())
	case b.heapOutgrown() && b.built > heapAllowance:
		b.spent = fault.New(wire.PolicyInvocationFailed, "the policy was stopped because memory grew by more than 1 GiB while it ran")
	case runtime.Callers(maxFrames, make([]uintptr, 1)) > 0:
		b.spent = fault.New(wire.PolicyInvocationFailed, "the policy was stopped because its stack passed the limit of %d frames", maxFrames)
	case b.ctx.Err() != nil:
		b.Cancel()
	}
	// Counting a deep stack is slow, so the policy then gets as long again to run.
	now := time.Since(b.started)
	b.nextCheck = min(now+max(checkInterval, min(now-elapsed, maxCheckInterval)), elapsed+left)
}

// timeUsed leaves out the time in which other large requests had the processor.
func (b *budget) timeUsed(elapsed time.Duration) time.Duration {
	if now, ok := b.turn.ProcessorTime(); ok {
		return max(now-b.processorStart, elapsed/maxStarvation)
	}
	return elapsed
}

func (b *budget) heapOutgrown() bool {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	heap := int64(sample[0].Value.Uint64())
	if b.heapCeiling == 0 {
		// A large heap swings by its own size between collections.
		b.heapCeiling = heap + max(heapAllowance, 2*heap)
	}
	// Their garbage outlasts their turns, so this never shrinks.
	b.othersMemory = max(b.othersMemory, b.turn.OthersMemory())
	return heap > b.heapCeiling+b.othersMemory
}

// builds reports whether a built-in can return a new text or collection.
func builds(builtin *ast.Builtin) bool {
	result := builtin.Decl.Result()
	onlySelects := slices.Contains([]string{"object.get", "max", "min", "type_name", "walk"}, builtin.Name)
	return result != nil && !onlySelects && !types.Contains(types.NewAny(types.B, types.N), result)
}

// charged adds what a built-in returns to the evaluation's budget.
func charged(function topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		b := bctx.Cancel.(*budget)
		return function(bctx, operands, func(result *ast.Term) error {
			b.built += int64(builtBytes(operands, result))
			return iter(result)
		})
	}
}

// builtBytes does not look inside a collection, whose elements are often old. But
// one that was parsed from a text is new throughout, so that text counts too.
func builtBytes(operands []*ast.Term, result *ast.Term) int {
	if ast.IsScalar(result.Value) {
		return len(text(result))
	}
	elements := length(result)
	for _, operand := range operands {
		elements += len(text(operand)) / 4
	}
	return elements * elementBytes
}
