// Package servetest runs a command that listens, for the tests of the proxies.
package servetest

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Log is a text that goroutines may share.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(text)
}

// Take returns what was written since the last call.
func (l *Log) Take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.text.Reset()
	return l.text.String()
}

// Server is a command that listens until its test ends.
type Server struct {
	URL       string
	Stderr    Log
	transport http.Transport
}

// Start returns once the command listens on a free port of loopback.
func Start(t testing.TB, cmd *cobra.Command, args ...string) *Server {
	s, ended := &Server{}, make(chan error, 1)
	said, stdout := io.Pipe()
	ctx, stop := context.WithCancel(context.Background())
	cmd.SetArgs(append([]string{"--listen", "127.0.0.1:0"}, args...))
	cmd.SetOut(stdout)
	cmd.SetErr(&s.Stderr)
	cmd.SilenceUsage = true
	go func() {
		ended <- cmd.ExecuteContext(ctx)
		_ = stdout.Close()
	}()
	t.Cleanup(func() {
		s.transport.CloseIdleConnections()
		stop()
		assert.NoError(t, <-ended)
	})
	line, err := bufio.NewReader(said).ReadString('\n')
	require.NoError(t, err)
	s.URL = strings.TrimSpace(strings.TrimPrefix(line, "listening on"))
	return s
}

// Reply is a response that has been read to its end.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Send takes a route such as "POST /mcp", and headers such as "Acs-Token: a". It follows no redirect.
func (s *Server) Send(t testing.TB, route, body string, headers ...string) Reply {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	for _, header := range headers {
		name, text, _ := strings.Cut(header, ": ")
		request.Header.Add(name, text)
	}
	response, err := s.transport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return Reply{response.StatusCode, response.Header, string(text)}
}
