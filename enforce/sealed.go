package enforce

import (
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// ReadFlow is for the C ABI and acs serve. Other modules cannot call it.
func ReadFlow(_ sealed.Key, given value.Value) (Flow, error) { return readFlow(given) }

// InSession is for the C ABI and acs serve. Other modules cannot call it.
func (s State) InSession(sealed.Key) bool { return s.inSession() }

// Waits is for the C ABI. Other modules cannot call it.
func (s *Sessions) Waits(sealed.Key) bool { return s.waits() }

// WorkBefore is for the SDKs' generated constants. Other modules cannot call it.
func (k Kind) WorkBefore(_ sealed.Key, point wire.Point) Work { return k.workBefore(point) }
