// Package serve is the listener of acs serve and of the proxies, and the routes of the first.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
)

// Config says what to serve and how. Its errors name the flags of acs serve.
type Config struct {
	// Load reads the manifest, at the start and on each reload.
	Load func(context.Context) (*core.Runtime, error)
	// Check, if it is set, can refuse what was loaded.
	Check  func(*core.Runtime) error
	Listen string
	// TokenFile wins over Token. NoAuth permits serving beyond loopback with neither.
	Token, TokenFile string
	NoAuth           bool
	CertFile         string
	KeyFile          string
	// MaxBodyBytes of zero follows the runtime's snapshot limit.
	MaxBodyBytes int64
	// MaxBytesInFlight of zero follows GOMEMLIMIT.
	MaxBytesInFlight int64
	MaxConcurrent    int
	// Timeout covers waiting for a turn, reading the body and evaluating.
	Timeout time.Duration
	// StallTimeout is how long a client or an annotator may hold up other requests.
	StallTimeout time.Duration
	// DrainDelay is how long a stopping server still answers while it reports unready.
	DrainDelay time.Duration
	Log        *slog.Logger
	// Sessions and Audit may be nil. A reload keeps them.
	Sessions *enforce.Sessions
	Audit    *enforce.Audit
	// Routes answers all but the probes and the metrics.
	Routes func(*Server) http.Handler
}

// Server is a bound socket and the policy that answers on it.
type Server struct {
	config   Config
	listener net.Listener
	metrics  *metrics
	gate     *gate
	stopping atomic.Bool
	// closing ends when the port closes.
	closing      context.Context
	beginClosing context.CancelFunc

	reloading sync.Mutex
	current   atomic.Pointer[generation]
}

const (
	headerTimeout  = 10 * time.Second
	writeGrace     = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10

	defaultBytesInFlight = 512 << 20
	// memoryPerByteInFlight is what the costliest bodies take, with room for garbage.
	memoryPerByteInFlight = 16
)

// Listen loads the policy and binds the socket. Call Serve next.
func Listen(ctx context.Context, config Config) (*Server, error) {
	address, err := config.check()
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, gate: newGate(config.bytesInFlight(), config.MaxConcurrent, config.StallTimeout)}
	s.closing, s.beginClosing = context.WithCancel(context.Background())
	first, err := config.loadGeneration(ctx, s.gate)
	if err != nil {
		return nil, err
	}
	s.current.Store(first)
	s.metrics = newMetrics(s)
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, err
	}
	return s, nil
}

func (c Config) check() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	hasToken := c.Token != "" || c.TokenFile != ""
	switch {
	case err != nil:
		return nil, fmt.Errorf("--listen takes HOST:PORT: %w", err)
	case hasToken && c.NoAuth:
		return nil, errors.New("--no-auth contradicts the token that was given")
	case !hasToken && !c.NoAuth && !address.IP.IsLoopback():
		return nil, fmt.Errorf("other machines can reach %s: give --token-file, or --no-auth if something else checks callers", c.Listen)
	case (c.CertFile == "") != (c.KeyFile == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	case c.MaxConcurrent <= 0 || c.Timeout <= 0 || c.StallTimeout <= 0:
		return nil, errors.New("--max-concurrent, --timeout and --stall-timeout must be positive")
	case c.MaxBodyBytes < 0 || c.MaxBytesInFlight < 0 || c.DrainDelay < 0:
		return nil, errors.New("--max-body-bytes, --max-bytes-in-flight and --drain-delay must not be negative")
	}
	return address, nil
}

func (c Config) bytesInFlight() int64 {
	// A negative argument only reads the limit.
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return cmp.Or(c.MaxBytesInFlight, limit/memoryPerByteInFlight)
	}
	return cmp.Or(c.MaxBytesInFlight, defaultBytesInFlight)
}

// URL returns the address that was bound, with its scheme.
func (s *Server) URL() string {
	if s.config.CertFile != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Reload swaps in the policy, token and certificate now on disk. If any of them
// is bad, it changes nothing. Requests under way finish with what they began with.
func (s *Server) Reload(ctx context.Context) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next, err := s.config.loadGeneration(ctx, s.gate)
	if err != nil {
		s.metrics.countReload(false)
		s.config.Log.Error("reload failed; the old policy stays", "policy_digest", s.current.Load().digest, "error", err)
		return err
	}
	s.current.Store(next)
	s.metrics.countReload(true)
	s.config.Log.Info("reloaded", "policy_digest", next.digest)
	return nil
}

// Serve answers until ctx ends, then finishes the requests under way.
func (s *Server) Serve(ctx context.Context) error {
	answering, cutShort := context.WithCancel(context.WithoutCancel(ctx))
	defer cutShort()
	server := &http.Server{
		BaseContext:       func(net.Listener) context.Context { return answering },
		Handler:           s.routes(),
		ReadHeaderTimeout: min(headerTimeout, s.config.Timeout),
		ReadTimeout:       s.config.Timeout,
		WriteTimeout:      s.config.Timeout + writeGrace,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             http2Config(s.config.StallTimeout),
		ErrorLog:          slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &s.current.Load().certificate, nil
		}},
	}
	failed := make(chan error, 1)
	go func() {
		if s.config.CertFile != "" {
			failed <- server.ServeTLS(s.listener, "", "")
		} else {
			failed <- server.Serve(s.listener)
		}
	}()
	s.config.Log.Info("serving", "policy_digest", s.current.Load().digest, "max_bytes_in_flight", s.gate.bytes)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	s.stopping.Store(true)
	s.config.Log.Info("stopping")
	time.Sleep(s.config.DrainDelay)
	s.beginClosing()
	// A proxy's call can outlast any wait. Once it is cut short, it still has time to say so.
	defer time.AfterFunc(s.config.Timeout+writeGrace/2, cutShort).Stop()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.WriteTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
