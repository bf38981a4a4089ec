package gateway

import (
	"crypto/sha256"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/libacs/libacs/wire/value"
)

const memoryBytes, entryBytes = 32 << 20, 256

type memoryKey = [sha256.Size]byte

// memory has the calls and results that this process met last. Forgetting one costs an evaluation, or blocks a result.
type memory struct {
	mu      sync.Mutex
	entries *simplelru.LRU[memoryKey, value.Value]
	bytes   int
}

func newMemory() *memory {
	m := &memory{}
	// Only a size below one is an error.
	m.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ memoryKey, kept value.Value) { m.bytes -= entryBytes + kept.Size() })
	return m
}

// keyOf keeps callers and sessions apart.
func (x *exchange) keyOf(kind string, parts ...value.Value) (key memoryKey) {
	owner := []string{kind, x.caller, ""}
	if x.guard.Session != nil {
		owner[2] = x.guard.Session.ID
	}
	hash := sha256.New()
	for _, part := range append(parts, value.Strings(owner)) {
		hash.Write(append([]byte(part.JSON()), '\n'))
	}
	hash.Sum(key[:0])
	return key
}

func (m *memory) get(key memoryKey) value.Value {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept, _ := m.entries.Get(key)
	return kept
}

// put takes a value that was built anew, since a member would keep all of its request alive.
func (m *memory) put(key memoryKey, kept value.Value) {
	if kept.Size() > memoryBytes/16 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries.Remove(key)
	m.entries.Add(key, kept)
	for m.bytes += entryBytes + kept.Size(); m.bytes > memoryBytes; {
		m.entries.RemoveOldest()
	}
}
