package serve

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

// TokenHeader carries a proxy's own token where Authorization is for what lies behind it.
const TokenHeader = "Acs-Token"

// Visit is a request that was let in, with the one generation that it sees.
type Visit struct {
	// Caller is the name of the token, if it has one.
	Caller string
	// HasToken is set if the request showed one of the server's tokens.
	HasToken bool
	token    string
	server   *Server
	*generation
}

// Refusal is why a request gets no verdict. Its message quotes nothing of the request.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Bearer returns the token of an Authorization header.
func Bearer(header http.Header) string {
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Admit checks a request's caller, who showed the given token.
func (s *Server) Admit(w http.ResponseWriter, r *http.Request, token string) (*Visit, *Refusal) {
	g := s.current.Load()
	caller, isKnown := g.callers[hash(token)]
	switch {
	case g.callers != nil && !isKnown:
		w.Header().Set("WWW-Authenticate", "Bearer")
		return nil, &Refusal{http.StatusUnauthorized, "the bearer token is missing or wrong"}
	case g.callers == nil && s.isFromWebPage(r):
		// Else any page open on this machine could probe the policy and spend on its annotators.
		return nil, &Refusal{http.StatusForbidden, "a server without a token does not answer web pages"}
	}
	w.Header().Set(digestHeader, g.digest)
	return &Visit{caller, isKnown, token, s, g}, nil
}

// NameCaller goes only by a credential that somebody checks: the token, or a key that passes on to the upstream.
func (v *Visit) NameCaller(key string, keyPassesOn bool) string {
	switch {
	case v.Caller != "":
		return v.Caller
	case keyPassesOn:
		return NameOfKey(key)
	case v.HasToken:
		return NameOfKey(v.token)
	}
	return ""
}

// NameOfKey names the holder of a credential, and does not give that away. It is empty if there is none.
func NameOfKey(credential string) string {
	if credential == "" {
		return ""
	}
	sum := hash(credential)
	return "key-" + hex.EncodeToString(sum[:12])
}

// ReadBody reads a body within the server's limits. It counts against them until release is called.
func (v *Visit) ReadBody(w http.ResponseWriter, r *http.Request) (body []byte, release func(), _ *Refusal) {
	s, started := v.server, time.Now()
	if encoding := r.Header.Values("Content-Encoding"); len(encoding) > 0 && !strings.EqualFold(strings.Join(encoding, ","), "identity") {
		return nil, nil, &Refusal{http.StatusUnsupportedMediaType, "a compressed body cannot be judged; turn the client's request compression off"}
	}
	ctx, cancel := context.WithDeadline(r.Context(), started.Add(s.config.Timeout))
	defer cancel()
	ctx, t := s.gate.admit(ctx)
	pieces, err := readBody(ctx, w, r, t, v.maxBodyBytes)
	if err != nil {
		t.close()
		status, failure := s.explain(err, t, started)
		return nil, nil, &Refusal{status, failure.Diagnostics[0].Message}
	}
	if len(pieces) == 1 {
		return pieces[0], t.close, nil
	}
	return bytes.Join(pieces, nil), t.close, nil
}

// MaxBodyBytes bounds a request, and a proxy bounds an answer by it too.
func (v *Visit) MaxBodyBytes() int64 { return v.maxBodyBytes }

// Runtime is a policy whose evaluations keep to a server's limits, and are in its metrics.
type Runtime struct {
	*core.Runtime
	server *Server
}

// Runtime returns the policy that the request sees.
func (v *Visit) Runtime() Runtime { return Runtime{v.loaded, v.server} }

// Runtime returns the policy in use.
func (s *Server) Runtime() Runtime { return Runtime{s.current.Load().loaded, s} }

// Evaluate denies if the server has no room in time.
func (r Runtime) Evaluate(ctx context.Context, request wire.Request) (result wire.Result) {
	s, started, size := r.server, time.Now(), int64(request.Snapshot.Size())
	ctx, cancel := context.WithDeadline(ctx, started.Add(s.config.Timeout))
	defer cancel()
	ctx, t := s.gate.admit(ctx)
	defer t.close()
	if cmp.Or(t.receive(ctx, size, size), t.run(ctx)) == nil {
		result = r.Runtime.Evaluate(ctx, request)
	}
	if t.refusal != nil {
		_, failure := s.overloaded(t.refusal.Error())
		result = fault.Denial(failure)
	}
	s.metrics.countDecision(&result, time.Since(started))
	return result
}

// Closing ends when the server takes no more requests. A stream that only waits should end then.
func (s *Server) Closing() context.Context { return s.closing }

// Refuse answers with a JSON body, also while the request's own is still on its way.
func (s *Server) Refuse(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	s.metrics.refusals.WithLabelValues(strconv.Itoa(status)).Inc()
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	writeRefusal(w, r, status, body)
}

// Writer is a response that may take any time, as long as its client keeps reading.
type Writer struct {
	http.ResponseWriter
	stall time.Duration
}

// Writer lifts the limit on a response's whole time.
func (s *Server) Writer(w http.ResponseWriter) Writer {
	// Setting a deadline fails only on a closed connection, where writing fails too.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	return Writer{w, s.config.StallTimeout}
}

// Write sends the bytes at once.
func (w Writer) Write(text []byte) (written int, err error) {
	control := http.NewResponseController(w.ResponseWriter)
	for more := true; more && err == nil; more = written < len(text) {
		_ = control.SetWriteDeadline(time.Now().Add(w.stall))
		var size int
		size, err = w.ResponseWriter.Write(text[written:min(written+strideBytes, len(text))])
		written += size
	}
	err = cmp.Or(err, control.Flush())
	_ = control.SetWriteDeadline(time.Time{})
	return written, err
}

// Unwrap is for http.ResponseController.
func (w Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
