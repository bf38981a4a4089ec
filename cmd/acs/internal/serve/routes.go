package serve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/libacs/libacs/wire"
)

const digestHeader = "Acs-Policy-Digest"

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/evaluate", s.guarded(s.evaluate))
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
			s.refuse(w, http.StatusUnauthorized, wire.Errorf(wire.RequestInvalid, "the bearer token is missing or wrong"))
		case g.tokenHash == nil && r.Header.Get("Origin") != "":
			// Else any page open on this machine could probe the policy and spend on its annotators.
			s.refuse(w, http.StatusForbidden, wire.Errorf(wire.RequestInvalid, "a server without a token does not answer web pages"))
		default:
			w.Header().Set(digestHeader, g.digest)
			handle(w, r, g)
		}
	}
}

func (s *Server) evaluate(w http.ResponseWriter, r *http.Request, g *generation) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(r.Context(), s.config.Timeout)
	defer cancel()
	if r.ContentLength > g.maxBodyBytes {
		s.refuseUnread(w, g, &http.MaxBytesError{})
		return
	}
	// The turn comes before the body, so that it bounds memory too.
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		w.Header().Set("Retry-After", "1")
		s.refuse(w, http.StatusServiceUnavailable, wire.Errorf(wire.ResourceLimitExceeded,
			"the server stayed at --max-concurrent (%d) until --timeout (%s)", s.config.MaxConcurrent, s.config.Timeout))
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, g.maxBodyBytes))
	if err != nil {
		s.refuseUnread(w, g, err)
		return
	}
	answer, result := g.runtime.Evaluate(ctx, make([]byte, 0, 1024), body)
	s.metrics.countDecision(result, time.Since(started))
	writeJSON(w, http.StatusOK, answer)
}

func (s *Server) refuseUnread(w http.ResponseWriter, g *generation, err error) {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		s.refuse(w, http.StatusRequestEntityTooLarge, wire.Errorf(wire.ResourceLimitExceeded, "the body is over --max-body-bytes (%d)", g.maxBodyBytes))
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.refuse(w, http.StatusRequestTimeout, wire.Errorf(wire.ResourceLimitExceeded, "the body did not arrive within --timeout (%s)", s.config.Timeout))
	default:
		s.refuse(w, http.StatusBadRequest, wire.Errorf(wire.RequestInvalid, "the body was cut short"))
	}
}

// refuse answers with a result that denies, so a client that ignores the status is still safe.
func (s *Server) refuse(w http.ResponseWriter, status int, failure *wire.Error) {
	s.metrics.refusals.WithLabelValues(strconv.Itoa(status)).Inc()
	result := wire.Denied(failure)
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
