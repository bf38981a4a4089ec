package enforce

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
)

// Session names the conversation that a flow belongs to.
type Session struct {
	ID string `json:"id"`
	// Tenant keeps equal ids of different customers apart.
	Tenant string `json:"tenant,omitempty"`
	// Labels are those that the conversation has from its start.
	Labels []string `json:"labels,omitempty"`
	// Attributes go into each line of the audit log.
	Attributes map[string]string `json:"attributes,omitempty"`
}

const maxSessionIDBytes = 1024

func (s *Session) check() *wire.Error {
	if s != nil && (s.ID == "" || len(s.ID) > maxSessionIDBytes || len(s.Tenant) > maxSessionIDBytes) {
		return invalid("a session needs an id, and it and the tenant have at most %d bytes each", maxSessionIDBytes)
	}
	return nil
}

// Note is what a host adds to a session that no flow can see.
type Note struct {
	// UserText is what a person wrote. It vouches for the values in it.
	UserText string `json:"user_text,omitempty"`
	// Counters are added to those of the same name in envelope.budgets.
	Counters map[string]float64 `json:"counters,omitempty"`
	Labels   []string           `json:"labels,omitempty"`
}

// Sessions is a store of sessions. Goroutines may share it.
type Sessions struct {
	store    session.Store
	limits   wire.Limits
	inMemory bool
	now      func() time.Time
}

// OpenSessions opens "memory", a directory, or a redis:// or rediss:// URL. Of the limits
// it reads those of sessions. It connects to Redis when a flow first needs it.
func OpenSessions(location string, limits wire.Limits) (*Sessions, error) {
	limits = limits.WithDefaults()
	store, err := session.Open(location, limits)
	if err != nil {
		return nil, fault.New(wire.ManifestInvalid, "session_store: %v", err)
	}
	return &Sessions{store, limits, location == session.InMemory, time.Now}, nil
}

// SetClock is for acs test. Other modules cannot call it.
func (s *Sessions) SetClock(_ sealed.Key, now func() time.Time) { s.now = now }

// Close releases the store's connections.
func (s *Sessions) Close() error { return s.store.Close() }

// Check reports whether the store can be read, as a host may want to know when it starts.
func (s *Sessions) Check(ctx context.Context) error {
	if failure := s.Serve(ctx, Answer{store: &storeRequest{}}).Failure; failure != nil {
		return failure
	}
	return nil
}

// waits reports whether Serve can wait on a disk or the network.
func (s *Sessions) waits() bool { return s != nil && !s.inMemory }

// storeRequest is a load, or with a change a commit on top of what was loaded.
type storeRequest struct {
	key     session.Key
	withLog bool
	change  *session.Change
	base    *loaded
	// contendedMS is when this point first lost to another commit, or 0.
	contendedMS int64
}

// loaded is a session as one load found it.
type loaded struct {
	Head       session.Head `json:"head"`
	NowMS      int64        `json:"now_ms"`
	log        []byte
	ttlSeconds int
}

var errNoStore = invalid("the flow has a session, and there is no store for it; give acs serve --session-store, or set the Guard's Sessions. A runtime client of your own has none")

// Serve does what a UseStore answer asks, and returns the event to step with. If s is
// nil or the store fails, that event denies.
func (s *Sessions) Serve(ctx context.Context, answer Answer) Event {
	event, request := Event{Type: EventStored}, answer.store
	if s == nil || request == nil {
		event.Failure = errNoStore
		return event
	}
	timeout := time.Duration(s.limits.SessionTimeoutMS) * time.Millisecond
	if s.waits() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var err error
	if request.change != nil {
		event.stored, err = s.commit(ctx, request)
		event.storedMS = s.now().UnixMilli()
	} else if err = s.yield(ctx, request.contendedMS, timeout); err == nil {
		event.stored = &loaded{NowMS: s.now().UnixMilli(), ttlSeconds: s.limits.SessionTTLSeconds}
		event.stored.Head, event.stored.log, err = s.store.Load(ctx, request.key, request.withLog)
	}
	if ours, isOurs := errors.AsType[*wire.Error](err); isOurs {
		event.Failure = ours
	} else if err != nil {
		event.Failure = fault.New(wire.PolicyInvocationFailed, "the session store failed: %v", err)
	}
	return event
}

// commit returns nil if another commit came first.
func (s *Sessions) commit(ctx context.Context, request *storeRequest) (*loaded, error) {
	next, lines, failure := request.change.Apply(request.base.Head, request.base.NowMS, s.limits.MaxSessionHistoryBytes)
	if failure != nil {
		return nil, failure
	}
	if stored, err := s.store.Commit(ctx, request.key, next, lines); !stored {
		return nil, err
	}
	return &loaded{Head: next}, nil
}

// yield spreads out the flows that contend for one session, and ends the contest.
func (s *Sessions) yield(ctx context.Context, contendedMS int64, timeout time.Duration) error {
	if contendedMS == 0 {
		return nil
	}
	spent := s.now().Sub(time.UnixMilli(contendedMS))
	if spent > timeout {
		return fault.New(wire.ResourceLimitExceeded, "other calls kept changing the session for all of session_timeout_ms (%d)", timeout.Milliseconds())
	}
	if s.waits() {
		const longestPause = 50 * time.Millisecond
		time.Sleep(rand.N(min(max(spent/2, time.Millisecond), longestPause)))
	}
	return ctx.Err()
}
