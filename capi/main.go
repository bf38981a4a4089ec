// Command capi is libacs as a C library. Build it with -buildmode=c-shared.
//
// The functions of include/acs.h are in entry.c. They guard against forks and
// signals, then call the exports here.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../include
#cgo linux LDFLAGS: -Wl,--wrap=sigaction
#include <stdlib.h>
#include "bridge.h"
*/
import "C"

import (
	"context"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/libacs/libacs/internal/fault"
	_ "github.com/libacs/libacs/internal/heapfloor"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
)

func main() {}

// net/http logs stray bytes from a server, which can repeat the text that it was sent.
func init() { log.SetOutput(io.Discard) }

var (
	runtimes sync.Map // C.acs_runtime to *service.Runtime
	// Handles start at random, so that one from another copy of the library is unknown here.
	firstHandle  = rand.Uint64()>>2 | 1<<62
	handlesGiven atomic.Uint64
)

func lookup(handle C.acs_runtime) *service.Runtime {
	found, _ := runtimes.Load(handle)
	runtime, _ := found.(*service.Runtime)
	return runtime
}

// borrow views the caller's bytes. Nothing keeps them past the call.
func borrow(text *C.char, length C.size_t) []byte {
	if text == nil || uint64(length) > math.MaxInt>>16 {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(text)), int(length))
}

var buffers = sync.Pool{New: func() any { return new([2048]byte) }}

//export libacsRuntimeNew
func libacsRuntimeNew(config *C.char, length C.size_t, callbacks *C.libacs_callbacks, out *C.libacs_text) (handle C.acs_runtime) {
	defer func() {
		if recover() != nil {
			handle = 0
			give(out, service.AppendError(nil, fault.New(wire.ManifestInvalid, "loading panicked")))
		}
	}()
	reserveThreads()
	runtime, err := service.New(context.Background(), borrow(config, length), service.Host{
		Annotator: hostCallback(callbacks.annotator, callbacks.user_data),
		Policy:    hostCallback(callbacks.policy, callbacks.user_data),
		Getenv:    getenv,
	})
	if err != nil {
		give(out, service.AppendError(nil, err))
		return 0
	}
	handle = C.acs_runtime(firstHandle + handlesGiven.Add(1))
	runtimes.Store(handle, runtime)
	return handle
}

//export libacsEvaluate
func libacsEvaluate(handle C.acs_runtime, request *C.char, length C.size_t, out *C.libacs_text) {
	// After a panic nothing is given, and entry.c denies.
	defer func() { _ = recover() }()
	buffer := buffers.Get().(*[2048]byte)
	defer buffers.Put(buffer)
	answer, _ := lookup(handle).Evaluate(context.Background(), buffer[:0], borrow(request, length))
	give(out, answer)
}

//export libacsCall
func libacsCall(handle C.acs_runtime, operation, arguments *C.char, length C.size_t, out *C.libacs_text) {
	buffer := buffers.Get().(*[2048]byte)
	defer buffers.Put(buffer)
	give(out, lookup(handle).Call(context.Background(), buffer[:0], C.GoString(operation), borrow(arguments, length)))
}

//export libacsRuntimeFree
func libacsRuntimeFree(handle C.acs_runtime) {
	if runtime, found := runtimes.LoadAndDelete(handle); found {
		runtime.(*service.Runtime).Close()
	}
}

// give copies an answer into memory that acs_free releases.
func give(out *C.libacs_text, answer []byte) {
	C.libacs_give(out, (*C.char)(unsafe.Pointer(unsafe.SliceData(answer))), C.size_t(len(answer)))
}

// getenv reads the C environment, because Go's is a copy made at load.
func getenv(name string) string {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.GoString(C.getenv(cName))
}
