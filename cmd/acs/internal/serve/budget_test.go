package serve

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A deadlock would fail this test, because synctest panics when every goroutine is blocked.
func TestGrowingClaimsAllFinishWithinTheLimit(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			b := &budget{limit: 100}
			var claims sync.WaitGroup
			for i := range uint64(30) {
				claims.Go(func() {
					random, c := rand.New(rand.NewPCG(seed, i)), claim{budget: b}
					defer c.set(0)
					whole := 1 + random.Int64N(130)
					for amount := int64(0); amount < whole && random.IntN(40) > 0; {
						time.Sleep(time.Duration(random.IntN(10)))
						amount = min(whole, amount+1+random.Int64N(10))
						_, err := c.grow(t.Context(), amount, whole, nil)
						assert.NoError(t, err)
						used, _ := b.load()
						assert.LessOrEqual(t, used, max(b.limit, amount), "seed %d", seed)
					}
				})
			}
			claims.Wait()
			assert.Zero(t, b.used)
		})
	}
}

func TestALargeClaimIsNotOvertakenUnlessItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &budget{limit: 10}
		first, large, later := claim{budget: b}, claim{budget: b}, claim{budget: b}
		first.set(5)
		ctx, leave := context.WithCancel(t.Context())
		go func() { _, _ = large.grow(ctx, 8, 8, nil) }()
		synctest.Wait()
		go func() { _, _ = later.grow(t.Context(), 1, 1, nil) }()
		synctest.Wait()
		assert.Equal(t, int64(5), b.used)
		leave()
		synctest.Wait()
		assert.Equal(t, int64(6), b.used)
	})
}

func TestAFullLineRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &budget{limit: 1, used: 1}
		for range maxWaiting {
			go func() { _, _ = (&claim{budget: b}).grow(t.Context(), 1, 1, nil) }()
		}
		synctest.Wait()
		_, err := (&claim{budget: b}).grow(t.Context(), 1, 1, nil)
		require.ErrorIs(t, err, errLineFull)
	})
}
