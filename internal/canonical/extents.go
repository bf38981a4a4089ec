package canonical

import (
	"sync/atomic"
	"unsafe"
	"weak"
)

// A decision steps over the same long conversation for its depth, its target, its tool and
// each part that the policy reads. So where a long value ends is kept, by its address.
// Canonical text never changes, and the weak pointer tells an address from its reuse
// without keeping the text alive.
type extent struct {
	address     uintptr
	start       weak.Pointer[byte]
	size, depth int
}

// A shorter value is quicker to scan again than to remember.
const minRemembered = 8 << 10

var extents [1 << 8]atomic.Pointer[extent]

func placeOf(address uintptr) *atomic.Pointer[extent] {
	return &extents[uint64(address)*0x9e3779b97f4a7c15>>56]
}

// knownExtent returns that of the value that text starts with, or nil.
func knownExtent(text string) *extent {
	start := unsafe.StringData(text)
	address := uintptr(unsafe.Pointer(start))
	if known := placeOf(address).Load(); known != nil && known.address == address && known.start.Value() == start {
		return known
	}
	return nil
}

func rememberExtent(text string, depth int) {
	start := unsafe.StringData(text)
	address := uintptr(unsafe.Pointer(start))
	placeOf(address).Store(&extent{address, weak.Make(start), len(text), depth})
}
