package main

// #include "bridge.h"
import "C"

import (
	"bytes"
	"errors"
	"sync"
	"unsafe"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/service"
)

// reply is what a running callback has answered so far.
type reply struct {
	given  bool
	output []byte
	err    error
}

// A reply finds its callback by number, so a late one touches no freed memory.
var calls = struct {
	sync.Mutex
	last    C.uint64_t
	running map[C.uint64_t]*reply
}{running: map[C.uint64_t]*reply{}}

// A longer reply is refused before it is copied.
const maxReplyBytes = 1 << 30

func hostCallback(callback C.acs_callback_fn, userData C.uintptr_t) service.Callback {
	if callback == nil {
		return nil
	}
	return func(step []byte) ([]byte, error) {
		answer := &reply{err: errors.New("the callback returned without a reply")}
		calls.Lock()
		calls.last++
		call := calls.last
		calls.running[call] = answer
		calls.Unlock()

		step = append(step, 0)
		C.libacs_invoke(callback, userData, (*C.char)(unsafe.Pointer(&step[0])), C.size_t(len(step)-1), call)

		calls.Lock()
		defer calls.Unlock()
		delete(calls.running, call)
		return answer.output, answer.err
	}
}

//export libacsReply
func libacsReply(call C.uint64_t, status C.int32_t, json *C.char, length C.size_t) {
	got := reply{given: true}
	switch {
	case status == C.ACS_REPLY_TIMED_OUT:
		got.err = eval.ErrTimedOut
	case status != C.ACS_REPLY_OK:
		got.err = errors.New("the callback reported a failure")
	case length > maxReplyBytes:
		got.err = errors.New("the callback's reply is over 1 GiB")
	default:
		got.output = bytes.Clone(borrow(json, length))
	}
	calls.Lock()
	defer calls.Unlock()
	switch answer := calls.running[call]; {
	case answer == nil:
	case answer.given:
		*answer = reply{given: true, err: errors.New("the callback replied twice")}
	default:
		*answer = got
	}
}
