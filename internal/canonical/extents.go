package canonical

import (
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/libacs/libacs/internal/words"
)

// A decision steps over the same long conversation for its depth, its target, its tool and
// each part that the policy reads. So where a long value ends is kept, by its address.
type extent struct {
	in          *text
	address     uintptr
	size, depth int
}

// text is the memory of a long value and its parts. It never changes, and the weak pointer
// tells its addresses from their reuse without keeping it alive. There is only one for each
// text, because Go searches a list of those that share their memory.
type text struct {
	start      weak.Pointer[byte]
	first, end uintptr
}

// A shorter value is quicker to scan again than to remember.
const minRemembered = 8 << 10

// Both tables forget, which only costs another scan.
var (
	extents   [1 << 8]atomic.Pointer[extent]
	texts     [1 << 6]atomic.Pointer[text]
	textCount atomic.Uint64
)

// Freeze returns a buffer of canonical text, which nothing writes to again, as a string.
func Freeze(buffer []byte) string {
	frozen := words.Freeze(buffer)
	if len(frozen) >= minRemembered {
		first := addressOf(frozen)
		texts[textCount.Add(1)%uint64(len(texts))].Store(&text{weak.Make(&buffer[0]), first, first + uintptr(len(frozen))})
	}
	return frozen
}

func addressOf(value string) uintptr { return uintptr(unsafe.Pointer(unsafe.StringData(value))) }

func (t *text) has(address uintptr) bool {
	return t != nil && t.first <= address && address < t.end && t.start.Value() != nil
}

func placeOf(address uintptr) *atomic.Pointer[extent] {
	return &extents[uint64(address)*0x9e3779b97f4a7c15>>56]
}

// knownExtent returns that of the value that rest starts with, or nil.
func knownExtent(rest string) *extent {
	address := addressOf(rest)
	if known := placeOf(address).Load(); known != nil && known.address == address && known.in.has(address) {
		return known
	}
	return nil
}

func rememberExtent(value string, depth int) {
	address := addressOf(value)
	for i := range texts {
		if in := texts[i].Load(); in.has(address) {
			placeOf(address).Store(&extent{in, address, len(value), depth})
			return
		}
	}
}
