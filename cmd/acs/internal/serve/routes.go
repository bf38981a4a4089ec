package serve

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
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

func (s *Server) evaluationRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/evaluate", s.guarded(s.evaluate))
	mux.Handle("POST "+operationsPath+"{name}", s.guarded(s.operate))
	mux.Handle("GET /v1/describe", s.guarded(func(w http.ResponseWriter, r *http.Request, g *generation) {
		writeJSON(w, http.StatusOK, g.runtime.Call(r.Context(), nil, "describe", []byte("{}")))
	}))
	return mux
}

func (s *Server) routes() http.Handler {
	mux, others := http.NewServeMux(), s.config.Routes(s)
	mux.Handle("GET /metrics", s.guarded(func(w http.ResponseWriter, r *http.Request, _ *generation) {
		s.metrics.handler.ServeHTTP(w, r)
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
	})
	// Load does not make a server unready, or a burst would take every replica out of service.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.stopping.Load() {
			writeJSON(w, http.StatusServiceUnavailable, []byte(`{"status":"stopping"}`))
			return
		}
		writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
	})
	// A ServeMux would redirect an unclean path, which a proxy must refuse.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; path == "/metrics" || path == "/healthz" || path == "/readyz" {
			mux.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
}

// guarded checks the caller, and picks the one generation that the request sees.
func (s *Server) guarded(handle func(http.ResponseWriter, *http.Request, *generation)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if visit, refusal := s.Admit(w, r, Bearer(r.Header)); refusal != nil {
			s.refuse(w, r, refusal.Status, fault.New(wire.RequestInvalid, "%s", refusal.Message))
		} else {
			handle(w, r, visit.generation)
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
	s.answerWithinLimits(w, r, g, func(ctx context.Context, body []byte) ([]byte, *wire.Result) {
		return g.runtime.Evaluate(ctx, make([]byte, 0, 1024), body)
	})
}

func (s *Server) operate(w http.ResponseWriter, r *http.Request, g *generation) {
	name := r.PathValue("name")
	if !service.IsServed(name) {
		s.refuse(w, r, http.StatusNotFound, fault.New(wire.RequestInvalid, "this server has no operation %.64q", name))
		return
	}
	s.answerWithinLimits(w, r, g, func(ctx context.Context, body []byte) ([]byte, *wire.Result) {
		if name == service.FlowOperation {
			return g.runtime.Flow(ctx, make([]byte, 0, 1024), body)
		}
		return g.runtime.Call(ctx, nil, name, body), nil
	})
}

// work answers a body. It has a result if it made an evaluation.
type work func(ctx context.Context, body []byte) ([]byte, *wire.Result)

func (s *Server) answerWithinLimits(w http.ResponseWriter, r *http.Request, g *generation, do work) {
	started := time.Now()
	ctx, cancel := context.WithDeadline(r.Context(), started.Add(s.config.Timeout))
	defer cancel()
	ctx, t := s.gate.admit(ctx)
	defer t.close()

	answer, err := s.answer(ctx, w, r, g, do, started)
	if err != nil {
		t.close()
		status, failure := s.explain(err, t, started)
		s.refuse(w, r, status, failure)
		return
	}
	t.hold(int64(cap(answer)))
	writeAnswer(w, answer, s.config.StallTimeout, started.Add(s.config.Timeout+writeGrace))
}

func (s *Server) answer(ctx context.Context, w http.ResponseWriter, r *http.Request, g *generation, do work, started time.Time) ([]byte, error) {
	t := ticketOf(ctx)
	pieces, err := readBody(ctx, w, r, t, g.maxBodyBytes)
	if err != nil {
		return nil, err
	}
	reading := time.Since(started) - t.waited
	if err := t.run(ctx); err != nil {
		return nil, err
	}
	answer, result := do(ctx, bytes.Join(pieces, nil))
	switch {
	case t.refusal != nil:
		return nil, t.refusal
	case result == nil:
		return answer, nil
	case strings.HasPrefix(result.Verdict.ReasonText(), wire.ReservedPrefix) && s.lostItsTime(started, max(t.waited, reading)):
		// The result would blame whichever step was under way when the time ran out.
		return nil, os.ErrDeadlineExceeded
	}
	s.metrics.countDecision(result, time.Since(started))
	return answer, nil
}

// lostItsTime reports whether a request is past its timeout, and a delay took enough
// of it to be the cause. A brief delay must not hide an annotator that hangs.
func (s *Server) lostItsTime(started time.Time, delay time.Duration) bool {
	return delay > s.config.Timeout/10 && time.Since(started) >= s.config.Timeout
}

func (s *Server) explain(err error, t *ticket, started time.Time) (status int, failure *wire.Error) {
	tooLarge, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		return http.StatusRequestEntityTooLarge, fault.New(wire.ResourceLimitExceeded, "the body is over --max-body-bytes (%d)", tooLarge.Limit)
	case t.refusal != nil:
		return s.overloaded(t.refusal.Error())
	case s.lostItsTime(started, t.waited):
		return s.overloaded("the request waited for " + t.waited.Round(time.Millisecond).String() + ", and then its time ran out")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return http.StatusRequestTimeout, fault.New(wire.ResourceLimitExceeded,
			"the body arrived too slowly for --stall-timeout (%s) or --timeout (%s)", s.config.StallTimeout, s.config.Timeout)
	}
	return http.StatusBadRequest, fault.New(wire.RequestInvalid, "the body was cut short")
}

func (s *Server) overloaded(cause string) (status int, failure *wire.Error) {
	return http.StatusServiceUnavailable, fault.New(wire.ResourceLimitExceeded,
		"the server is overloaded: %s (--max-bytes-in-flight is %d, --max-concurrent %d and --timeout %s)",
		cause, s.gate.bytes, s.config.MaxConcurrent, s.config.Timeout)
}

// refuse answers with a result that denies, or for an operation with an error, so a
// client that ignores the status is still safe.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, status int, failure *wire.Error) {
	if strings.HasPrefix(r.URL.Path, operationsPath) {
		s.Refuse(w, r, status, service.AppendError(nil, failure))
		return
	}
	result := fault.Denial(failure)
	s.Refuse(w, r, status, append(result.AppendMembers([]byte{'{'}), '}'))
}
