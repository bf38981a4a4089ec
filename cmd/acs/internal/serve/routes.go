package serve

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
)

const (
	digestHeader   = "Acs-Policy-Digest"
	operationsPath = "/v1/operations/"
)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/evaluate", s.guarded(s.evaluate))
	mux.Handle("POST "+operationsPath+"{name}", s.guarded(s.operate))
	mux.Handle("GET /v1/describe", s.guarded(func(w http.ResponseWriter, r *http.Request, g *generation) {
		writeJSON(w, http.StatusOK, g.runtime.Call(r.Context(), nil, "describe", []byte("{}")))
	}))
	mux.Handle("GET /metrics", s.guarded(func(w http.ResponseWriter, r *http.Request, _ *generation) {
		s.metrics.handler.ServeHTTP(w, r)
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.stopping.Load() {
			writeJSON(w, http.StatusServiceUnavailable, []byte(`{"status":"stopping"}`))
			return
		}
		writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
	})
	return mux
}

// guarded checks the caller, and picks the one generation that the request sees.
func (s *Server) guarded(handle func(http.ResponseWriter, *http.Request, *generation)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g := s.current.Load()
		switch {
		case !g.admits(r.Header.Get("Authorization")):
			w.Header().Set("WWW-Authenticate", "Bearer")
			s.refuse(w, r, http.StatusUnauthorized, fault.New(wire.RequestInvalid, "the bearer token is missing or wrong"))
		case g.tokenHash == nil && s.isFromWebPage(r):
			// Else any page open on this machine could probe the policy and spend on its annotators.
			s.refuse(w, r, http.StatusForbidden, fault.New(wire.RequestInvalid, "a server without a token does not answer web pages"))
		default:
			w.Header().Set(digestHeader, g.digest)
			handle(w, r, g)
		}
	}
}

// isFromWebPage also finds a page that has pointed its own name at loopback, and
// so sends no Origin. Behind a proxy, as --no-auth expects, any name may be right.
func (s *Server) isFromWebPage(r *http.Request) bool {
	name := (&url.URL{Host: r.Host}).Hostname()
	isOurName := name == "localhost" || net.ParseIP(name) != nil || strings.HasPrefix(s.config.Listen, name+":")
	return r.Header.Get("Origin") != "" || !isOurName && !s.config.NoAuth
}

func (s *Server) evaluate(w http.ResponseWriter, r *http.Request, g *generation) {
	started := time.Now()
	s.answerWithinLimits(w, r, g, func(ctx context.Context, body []byte) []byte {
		answer, result := g.runtime.Evaluate(ctx, make([]byte, 0, 1024), body)
		s.metrics.countDecision(result, time.Since(started))
		return answer
	})
}

func (s *Server) operate(w http.ResponseWriter, r *http.Request, g *generation) {
	name := r.PathValue("name")
	if !service.IsHostOperation(name) {
		s.refuse(w, r, http.StatusNotFound, fault.New(wire.RequestInvalid, "this server has no operation %.64q", name))
		return
	}
	s.answerWithinLimits(w, r, g, func(ctx context.Context, body []byte) []byte {
		return g.runtime.Call(ctx, nil, name, body)
	})
}

func (s *Server) answerWithinLimits(w http.ResponseWriter, r *http.Request, g *generation, answer func(ctx context.Context, body []byte) []byte) {
	ctx, cancel := context.WithTimeout(r.Context(), s.config.Timeout)
	defer cancel()
	if r.ContentLength > g.maxBodyBytes {
		s.refuseUnread(w, r, g, &http.MaxBytesError{})
		return
	}
	// The turn comes before the body, so that it bounds memory too.
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		w.Header().Set("Retry-After", "1")
		s.refuse(w, r, http.StatusServiceUnavailable, fault.New(wire.ResourceLimitExceeded,
			"the server stayed at --max-concurrent (%d) until --timeout (%s)", s.config.MaxConcurrent, s.config.Timeout))
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, g.maxBodyBytes))
	if err != nil {
		s.refuseUnread(w, r, g, err)
		return
	}
	writeJSON(w, http.StatusOK, answer(ctx, body))
}

func (s *Server) refuseUnread(w http.ResponseWriter, r *http.Request, g *generation, err error) {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		s.refuse(w, r, http.StatusRequestEntityTooLarge, fault.New(wire.ResourceLimitExceeded, "the body is over --max-body-bytes (%d)", g.maxBodyBytes))
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.refuse(w, r, http.StatusRequestTimeout, fault.New(wire.ResourceLimitExceeded, "the body did not arrive within --timeout (%s)", s.config.Timeout))
	default:
		s.refuse(w, r, http.StatusBadRequest, fault.New(wire.RequestInvalid, "the body was cut short"))
	}
}

// refuse answers with a result that denies, or for an operation with an error, so a
// client that ignores the status is still safe.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, status int, failure *wire.Error) {
	s.metrics.refusals.WithLabelValues(strconv.Itoa(status)).Inc()
	if strings.HasPrefix(r.URL.Path, operationsPath) {
		writeJSON(w, status, service.AppendError(nil, failure))
		return
	}
	result := fault.Denial(failure)
	writeJSON(w, status, append(result.AppendMembers([]byte{'{'}), '}'))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	body = append(body, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	// A client that has gone has nothing to act on.
	_, _ = w.Write(body)
}
