package session

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// expiring is a map that forgets what has not been used for a time. It needs a lock around it.
type expiring[V any] struct {
	idle    time.Duration
	entries map[Key]*list.Element
	// byUse has the least recently used entry first.
	byUse   list.List
	expired func(V)
}

type entry[V any] struct {
	key   Key
	used  time.Time
	value V
}

func newExpiring[V any](idle time.Duration, expired func(V)) *expiring[V] {
	return &expiring[V]{idle: idle, entries: map[Key]*list.Element{}, expired: expired}
}

// get returns nil for a key that is not there.
func (e *expiring[V]) get(key Key, now time.Time) *entry[V] {
	for first := e.byUse.Front(); first != nil && now.Sub(first.Value.(*entry[V]).used) >= e.idle; first = e.byUse.Front() {
		old := e.byUse.Remove(first).(*entry[V])
		delete(e.entries, old.key)
		e.expired(old.value)
	}
	if element := e.entries[key]; element != nil {
		return element.Value.(*entry[V])
	}
	return nil
}

// use returns a key's entry, which it adds if need be, and starts its time afresh.
func (e *expiring[V]) use(key Key, now time.Time) *entry[V] {
	if e.entries[key] == nil {
		e.entries[key] = e.byUse.PushBack(&entry[V]{key: key})
	}
	e.byUse.MoveToBack(e.entries[key])
	used := e.entries[key].Value.(*entry[V])
	used.used = now
	return used
}

type memory struct {
	mu              sync.Mutex
	sessions        *expiring[remembered]
	bytes, maxBytes int
}

type remembered struct {
	head Head
	log  []byte
}

// size estimates the memory that a session takes.
func size(head *Head) int {
	if head.Revision == 0 {
		return 0
	}
	bytes := 512 + head.LogBytes + 64*len(head.Counters) + 192*len(head.Approvals) + 96*(len(head.Spent)+len(head.Open))
	for _, label := range head.Labels {
		bytes += 16 + len(label)
	}
	for name := range head.Counters {
		bytes += len(name)
	}
	return bytes
}

func newMemory(idle time.Duration, maxBytes int) *memory {
	m := &memory{maxBytes: maxBytes}
	m.sessions = newExpiring(idle, func(old remembered) { m.bytes -= size(&old.head) })
	return m
}

func (m *memory) Load(_ context.Context, key Key, _ bool) (Head, []byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.sessions.get(key, now) == nil {
		return Head{}, nil, nil
	}
	found := &m.sessions.use(key, now).value
	return found.head, slices.Clip(found.log), nil
}

func (m *memory) Commit(_ context.Context, key Key, next Head, lines []byte) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, current := time.Now(), &remembered{}
	if found := m.sessions.get(key, now); found != nil {
		current = &found.value
	}
	if !next.follows(&current.head) {
		return false, nil
	}
	bytes := m.bytes + size(&next) - size(&current.head)
	if bytes > m.maxBytes {
		return false, fmt.Errorf("live sessions fill max_session_memory_bytes (%d)", m.maxBytes)
	}
	m.bytes, m.sessions.use(key, now).value = bytes, remembered{next, append(current.log, lines...)}
	return true, nil
}

func (m *memory) Close() error { return nil }
