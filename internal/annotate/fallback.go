package annotate

import (
	"errors"
	"sync/atomic"
)

// statusError is a reply with a status other than 2xx.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// fallback finds which form of a request a service takes, and remembers it.
type fallback struct {
	// rejects reports whether a status may mean that the form was wrong.
	rejects func(status int) bool
	first   atomic.Int64
}

// firstAccepted tries forms in order. Only a usable answer is remembered, so a
// server that says 200 to anything cannot capture later calls.
func firstAccepted[Form, Answer any](f *fallback, forms []Form, attempt func(Form) (Answer, error)) (Answer, error) {
	for i := int(f.first.Load()); ; i++ {
		answer, err := attempt(forms[i])
		if err == nil {
			f.first.Store(int64(i))
		}
		if refusal, ok := errors.AsType[statusError](err); !ok || !f.rejects(refusal.status) || i == len(forms)-1 {
			return answer, err
		}
	}
}
