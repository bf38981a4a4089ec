package turns

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALaneRunsOneInputToACore(t *testing.T) {
	const large, medium, small = 10 << 20, 1 << 20, 1 << 10
	take := func(size int) Turn {
		turn, err := Take(t.Context(), size)
		require.NoError(t, err)
		return turn
	}
	var running []Turn
	for range runtime.GOMAXPROCS(0) {
		running = append(running, take(large))
	}
	require.EqualValues(t, len(running)*large*whileRunning, take(small).OthersMemory())
	take(medium).End()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Take(ended, large)
	require.ErrorContains(t, err, "overloaded")

	for _, turn := range running {
		turn.End()
	}
	alone := take(large)
	require.Zero(t, alone.OthersMemory())
	alone.End()
}
