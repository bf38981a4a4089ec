package serve_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire/value"
)

const (
	hello    = `{"intervention_point": "input", "snapshot": {"input": "hello"}}`
	patience = 30 * time.Second
)

// versioned is a policy in two files, each of which puts its version in the verdict.
func versioned(t *testing.T, folder string, version int) string {
	testfile.Write(t, folder, "policy/p.rego", fmt.Sprintf(`package p
verdict := {"decision": "allow", "reason": "v%d", "message": input.policy_target.kind}`, version))
	return testfile.Write(t, folder, "manifest.yaml", fmt.Sprintf(`
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: rego, bundle: policy, query: data.p.verdict}}
intervention_points: {input: {policy: {id: p}, policy_target: $.input, policy_target_kind: v%d}}`, version))
}

// gated is a manifest whose annotator, at input, reports each call and answers once
// released. The point output has no annotator.
func gated(t *testing.T) (manifest string, arrived <-chan struct{}, release func()) {
	arrivals, gate := make(chan struct{}, 1024), make(chan struct{})
	annotator := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrivals <- struct{}{}
		<-gate
		fmt.Fprint(w, "{}")
	}))
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(annotator.Close)
	t.Cleanup(release)
	return testfile.Write(t, t.TempDir(), "manifest.yaml", `
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: test, verdict: {decision: allow}}}
annotators: {slow: {type: endpoint, url: "`+annotator.URL+`", timeout_ms: 120000}}
intervention_points:
  input: {policy: {id: p}, policy_target: $.input, annotations: {slow: {from: $.input}}}
  output: {policy: {id: p}, policy_target: $.input}`), arrivals, release
}

// server is acs serve, running in this process.
type server struct {
	url    string
	client *http.Client
	// wait returns the command's error once it has ended.
	wait func() error

	mu  sync.Mutex
	log strings.Builder
}

func (s *server) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(text)
}

func (s *server) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func launch(t *testing.T, args ...string) *server {
	s := &server{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: patience}}
	ctx, stop := context.WithCancel(t.Context())
	stdout, stdoutWriter := io.Pipe()
	cmd, ended := serve.Command(), make(chan error, 1)
	cmd.SetArgs(append([]string{"--listen=127.0.0.1:0"}, args...))
	cmd.SetOut(stdoutWriter)
	cmd.SetErr(s)
	cmd.SilenceUsage = true
	go func() {
		ended <- cmd.ExecuteContext(ctx)
		stdoutWriter.Close()
	}()
	s.wait = sync.OnceValue(func() error { return <-ended })
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		stop()
		_ = s.wait()
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	s.url = strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
	return s
}

func start(t *testing.T, args ...string) *server {
	s := launch(t, args...)
	require.NotEmpty(t, s.url, s.logged())
	return s
}

// startTLS gives the server a client that speaks HTTP/2.
func startTLS(t *testing.T, args ...string) *server {
	lender := httptest.NewTLSServer(http.NotFoundHandler())
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	folder := t.TempDir()
	save := func(kind string, der []byte) string {
		return testfile.Write(t, folder, kind, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	s := start(t, append(args, "--tls-cert", save("CERTIFICATE", lender.Certificate().Raw), "--tls-key", save("PRIVATE KEY", key))...)
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	s.client.Transport = transport
	return s
}

func signalSelf(t *testing.T, signal os.Signal) {
	self, err := os.FindProcess(os.Getpid())
	require.NoError(t, err)
	require.NoError(t, self.Signal(signal))
}

// reload returns once the server has logged one more reload, good or bad.
func (s *server) reload(t *testing.T) {
	reloads := func() int {
		return strings.Count(s.logged(), "msg=reloaded") + strings.Count(s.logged(), "reload failed")
	}
	before := reloads()
	signalSelf(t, syscall.SIGHUP)
	require.Eventually(t, func() bool { return reloads() > before }, patience, time.Millisecond)
}

// answer has the status 0, and the error as its text, if the request failed.
type answer struct {
	status int
	header http.Header
	text   string
}

func (a answer) verdict(member string) string {
	result, _ := value.Parse([]byte(a.text))
	return result.Get("verdict").Get(member).Str()
}

func (s *server) send(method, path string, body io.Reader, headers ...string) answer {
	request, _ := http.NewRequest(method, s.url+path, body)
	for _, header := range headers {
		name, text, _ := strings.Cut(header, ": ")
		request.Header.Set(name, text)
	}
	request.Host = request.Header.Get("Host")
	response, err := s.client.Do(request)
	if err != nil {
		return answer{text: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (s *server) get(path string, headers ...string) answer {
	return s.send(http.MethodGet, path, nil, headers...)
}

func (s *server) evaluate(request string, headers ...string) answer {
	return s.send(http.MethodPost, "/v1/evaluate", strings.NewReader(request), headers...)
}

func (s *server) operate(name, arguments string, headers ...string) answer {
	return s.send(http.MethodPost, "/v1/operations/"+name, strings.NewReader(arguments), headers...)
}
