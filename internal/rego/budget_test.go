//go:build linux || darwin

package rego

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/turns"
)

func TestATurnIsChargedOnlyItsProcessorTime(t *testing.T) {
	turn, err := turns.Take(t.Context(), 1<<20)
	require.NoError(t, err)
	defer turn.End()
	isSpent := func(turn turns.Turn, elapsed, running time.Duration) bool {
		b := newBudget(t.Context(), time.Hour, turn)
		b.started, b.processorStart = b.started.Add(-elapsed), b.processorStart-running
		return b.Cancelled()
	}
	require.False(t, isSpent(turn, 2*time.Hour, time.Minute))
	require.True(t, isSpent(turn, 2*time.Hour, time.Hour))
	require.True(t, isSpent(turn, maxStarvation*time.Hour, time.Minute))
	require.True(t, isSpent(turns.Turn{}, 2*time.Hour, time.Minute))
}
