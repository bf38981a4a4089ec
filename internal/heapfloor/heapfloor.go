// Package heapfloor makes garbage collection rarer in the programs that own their
// Go runtime: the C library and the command. Importing it is enough.
//
// OPA's tables are most of a small heap, and Go would trace them again after
// every few hundred decisions. Unlike a higher GOGC, a floor adds no more memory
// to a large heap than to a small one.
package heapfloor

// Nothing touches these pages, so they are not resident, but they count as live.
var ballast []byte //nolint:unused // It only has to exist.

func init() { ballast = make([]byte, 32<<20) }
