package regex

import (
	"regexp/syntax"
	"strings"
	"sync"
	"sync/atomic"
)

// maxCacheBytes bounds all compiled patterns and their automata together,
// because a policy may take its patterns from input.
const maxCacheBytes = 64 << 20

// A cache is dropped whole when it is full, so that a hit writes nothing.
type cache struct {
	patterns [2]sync.Map // for each engine, of string to *Regexp
	bytes    atomic.Int64
}

var currentCache atomic.Pointer[cache]

func init() { currentCache.Store(&cache{}) }

// Engine chooses what finds the matches.
type Engine int

// Standard leaves every search to package regexp, and so cannot be cancelled.
const (
	Fast Engine = iota
	Standard
)

// Compile has the syntax and the errors of regexp.Compile, and ErrTooLarge. It is
// cheap for a pattern that was compiled before.
func (e Engine) Compile(pattern string) (*Regexp, error) {
	c := currentCache.Load()
	if re, ok := c.patterns[e].Load(pattern); ok {
		return re.(*Regexp), nil
	}
	// The pattern may be a slice of a whole snapshot.
	owned := strings.Clone(pattern)
	re, err := e.compile(owned, c.charge)
	if err == nil {
		c.patterns[e].Store(owned, re)
	}
	return re, err
}

func (c *cache) charge(bytes int) {
	if c.bytes.Add(int64(bytes)) > maxCacheBytes {
		currentCache.CompareAndSwap(c, &cache{})
	}
}

// programBytes estimates a program with its tree, alphabet and prefilter.
func programBytes(program *syntax.Prog) int {
	bytes := 4096 + 200*len(program.Inst)
	for _, inst := range distinctSets(program) {
		bytes += 12 * len(inst.Rune)
	}
	return bytes
}
