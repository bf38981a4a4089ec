package serve

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// Each waiting request costs memory that no budget counts.
	maxWaiting = 2048
	// How often a waiting request asks whether it should give up.
	giveUpInterval = 100 * time.Millisecond
)

var (
	errLineFull = errors.New("too many requests are waiting")
	errGaveUp   = errors.New("the annotators are not answering")
)

// budget shares out bytes or turns in order of arrival. It differs from a
// semaphore in that a claim can grow piece by piece without risk of deadlock.
type budget struct {
	mu          sync.Mutex
	limit, used int64
	// Claims that hold something go first, because the others may need what they hold.
	growing, starting []*waiter
}

// claim is one request's part of a budget. One goroutine may use it at a time.
type claim struct {
	budget *budget
	amount int64
}

type waiter struct {
	claim         *claim
	amount, whole int64
	granted       chan struct{}
}

// grow raises the claim to amount once there is room for whole, the most that it
// may come to. Some claim can therefore always finish, and yet a claim that stops
// growing keeps only what it has. One that is over the limit goes when it is alone.
//
// It returns how long it waited. giveUp may be nil.
func (c *claim) grow(ctx context.Context, amount, whole int64, giveUp func() bool) (time.Duration, error) {
	b := c.budget
	b.mu.Lock()
	line := &b.starting
	if c.amount > 0 {
		line = &b.growing
	}
	switch waiting := len(b.growing) + len(b.starting); {
	case (c.amount > 0 || waiting == 0) && b.fits(c, whole):
		b.assign(c, amount)
		b.mu.Unlock()
		return 0, nil
	case c.amount == 0 && waiting >= maxWaiting:
		b.mu.Unlock()
		return 0, errLineFull
	}
	w := &waiter{c, amount, whole, make(chan struct{})}
	*line = append(*line, w)
	b.mu.Unlock()

	started := time.Now()
	err := w.wait(ctx, giveUp)
	if err != nil {
		// If it was granted meanwhile, the caller's release returns that too.
		b.mu.Lock()
		*line = slices.DeleteFunc(*line, func(other *waiter) bool { return other == w })
		b.grant()
		b.mu.Unlock()
	}
	return time.Since(started), err
}

func (w *waiter) wait(ctx context.Context, giveUp func() bool) error {
	var ticks <-chan time.Time
	if giveUp != nil {
		ticks = time.Tick(giveUpInterval)
	}
	for giveUp == nil || !giveUp() {
		select {
		case <-w.granted:
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
		}
	}
	return errGaveUp
}

// set changes the claim without waiting, for memory that is already in use. That
// may pass the limit, and then others wait. A claim with no budget holds nothing.
func (c *claim) set(amount int64) {
	if b := c.budget; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.assign(c, amount)
		b.grant()
	}
}

func (b *budget) setLimit(limit int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limit = limit
	b.grant()
}

func (b *budget) load() (used int64, waiting int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, len(b.growing) + len(b.starting)
}

func (b *budget) fits(c *claim, whole int64) bool {
	others := b.used - c.amount
	return others == 0 || whole <= b.limit-others
}

func (b *budget) assign(c *claim, amount int64) {
	b.used, c.amount = b.used+amount-c.amount, amount
}

func (b *budget) grant() {
	try := func(w *waiter) bool {
		if !b.fits(w.claim, w.whole) {
			return false
		}
		b.assign(w.claim, w.amount)
		close(w.granted)
		return true
	}
	b.growing = slices.DeleteFunc(b.growing, try)
	for len(b.growing) == 0 && len(b.starting) > 0 && try(b.starting[0]) {
		b.starting[0], b.starting = nil, b.starting[1:]
	}
}
