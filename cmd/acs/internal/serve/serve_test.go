package serve_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
)

func TestMalformedRequestsAreDenied(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1))
	for request, reason := range map[string]string{
		hello:                        "v1",
		"":                           wire.RequestInvalid,
		hello + hello:                wire.RequestInvalid,
		strings.Repeat("[", 100_000): wire.ResourceLimitExceeded,
		`{"intervention_point": "output", "snapshot": {}}`: wire.PointUnknown,
	} {
		got := s.evaluate(request)
		assert.Equal(t, http.StatusOK, got.status)
		assert.Equal(t, reason, got.verdict("reason"))
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	folder := t.TempDir()
	manifest := versioned(t, folder, 1)
	for _, tc := range []struct{ flag, want string }{
		{"--listen=8181", "HOST:PORT"},
		{"--listen=:0", "give --token-file"},
		{"--token-file=", "empty"},
		{"--token-file=" + testfile.Write(t, folder, "blank", "\n"), "one word"},
		{"--token-file=" + testfile.Write(t, folder, "two", "a\nb\n"), "one word"},
		{"--token-file=missing", "--token-file"},
		{"--tls-key=key.pem", "go together"},
		{"--max-concurrent=0", "positive"},
		{"--timeout=0s", "positive"},
		{"--stall-timeout=0s", "positive"},
		{"--max-bytes-in-flight=-1", "negative"},
	} {
		s := launch(t, manifest, tc.flag)
		require.Empty(t, s.url, tc.flag)
		assert.ErrorContains(t, s.wait(), tc.want)
	}
	t.Setenv("ACS_SERVE_TOKEN", "")
	assert.ErrorContains(t, launch(t, manifest).wait(), "empty")
}

func TestToken(t *testing.T) {
	folder := t.TempDir()
	s := start(t, versioned(t, folder, 1), "--token-file", testfile.Write(t, folder, "token", "\ufeffsesame\r\n"))
	for header, status := range map[string]int{
		"Bearer sesame": 200, "bearer sesame": 200, "": 401, "Bearer": 401, "Bearer sesam": 401, "Basic sesame": 401, "sesame": 401,
	} {
		header = "Authorization: " + header
		assert.Equal(t, status, s.evaluate(hello, header).status, header)
		assert.Equal(t, status, s.operate("identity", "1", header).status, header)
		assert.Equal(t, status, s.get("/v1/describe", header).status, header)
		assert.Equal(t, status, s.get("/metrics", header).status, header)
	}
	assert.Equal(t, "deny", s.evaluate(hello).verdict("decision"))
	assert.Equal(t, 200, s.get("/healthz").status)
	assert.Equal(t, 200, s.get("/readyz").status)

	testfile.Write(t, folder, "token", "")
	s.reload(t)
	assert.Equal(t, 401, s.evaluate(hello).status, "an emptied file must not open the server")
	testfile.Write(t, folder, "token", "rotated")
	s.reload(t)
	assert.Equal(t, 401, s.evaluate(hello, "Authorization: Bearer sesame").status)
	assert.Equal(t, 200, s.evaluate(hello, "Authorization: Bearer rotated").status)
}

func TestTokenFromTheEnvironment(t *testing.T) {
	t.Setenv("ACS_SERVE_TOKEN", "sesame")
	s := start(t, versioned(t, t.TempDir(), 1))
	assert.Equal(t, 401, s.evaluate(hello).status)
	assert.Equal(t, 200, s.evaluate(hello, "Authorization: Bearer sesame").status)
}

func TestWebPagesAreRefused(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1))
	got := s.evaluate(hello, "Origin: https://example.com")
	assert.Equal(t, 403, got.status)
	assert.Equal(t, "deny", got.verdict("decision"))
	assert.Equal(t, 403, s.get("/v1/describe", "Host: rebound.example:8080").status)
	assert.Equal(t, 200, s.get("/v1/describe", "Host: localhost:8080").status)
}

func TestTLS(t *testing.T) {
	s := startTLS(t, versioned(t, t.TempDir(), 1))
	assert.True(t, strings.HasPrefix(s.url, "https://"))
	assert.Equal(t, "allow", s.evaluate(hello).verdict("decision"))
}

func TestBodyLimit(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1), "--max-body-bytes", fmt.Sprint(len(hello)))
	assert.Equal(t, "allow", s.evaluate(hello).verdict("decision"))
	for _, body := range []io.Reader{strings.NewReader(hello + " "), io.MultiReader(strings.NewReader(hello + " "))} {
		got := s.send(http.MethodPost, "/v1/evaluate", body)
		assert.Equal(t, 413, got.status)
		assert.Equal(t, wire.ResourceLimitExceeded, got.verdict("reason"))
	}
}

func TestSlowEvaluationIsDenied(t *testing.T) {
	manifest, _, _ := gated(t)
	got := start(t, manifest, "--timeout=500ms").evaluate(hello)
	assert.Equal(t, 200, got.status)
	assert.Equal(t, wire.AnnotationTimeout, got.verdict("reason"))
}

func TestRequestsPastTheConcurrencyLimitWait(t *testing.T) {
	manifest, arrived, release := gated(t)
	s, answers := start(t, manifest, "--max-concurrent=2"), make(chan answer, 6)
	for range cap(answers) {
		go func() { answers <- s.evaluate(hello) }()
	}
	<-arrived
	<-arrived
	assert.Never(t, func() bool { return len(arrived) > 0 }, 200*time.Millisecond, 10*time.Millisecond)
	assert.Contains(t, s.get("/metrics").text, "acs_evaluations_in_flight 2\n")
	release()
	for range cap(answers) {
		assert.Equal(t, "allow", (<-answers).verdict("decision"))
	}
}

func TestStoppingFinishesRequests(t *testing.T) {
	manifest, arrived, release := gated(t)
	s, answered := start(t, manifest, "--drain-delay=2s"), make(chan answer)
	go func() { answered <- s.evaluate(hello) }()
	<-arrived
	signalSelf(t, syscall.SIGTERM)
	require.Eventually(t, func() bool { return s.get("/readyz").status == 503 }, patience, time.Millisecond)
	require.Eventually(t, func() bool { return s.get("/healthz").status == 0 }, patience, 20*time.Millisecond)
	release()
	assert.Equal(t, "allow", (<-answered).verdict("decision"))
	assert.NoError(t, s.wait())
}

func TestMetricsAndLogHoldNoContent(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1))
	digest := s.evaluate(strings.ReplaceAll(hello, "hello", "SECRET")).header.Get("Acs-Policy-Digest")
	s.evaluate(`{"intervention_point": "SECRET", "snapshot": {}}`)
	s.get("/SECRET")
	metrics := s.get("/metrics").text
	assert.Contains(t, metrics, `acs_decisions_total{decision="allow",intervention_point="input",runtime_error=""} 1`)
	assert.Contains(t, metrics, `acs_decisions_total{decision="deny",intervention_point="none",runtime_error=`)
	assert.Contains(t, metrics, `acs_policy_info{policy_digest="`+digest+`"} 1`)
	assert.NotContains(t, metrics+s.logged(), "SECRET")
}

func TestBadReloadKeepsTheOldPolicy(t *testing.T) {
	folder := t.TempDir()
	s := start(t, versioned(t, folder, 1))
	versioned(t, folder, 2)
	testfile.Write(t, folder, "policy/p.rego", "package p\nverdict := {")
	s.reload(t)
	assert.Equal(t, "v1", s.evaluate(hello).verdict("message"))
	assert.Contains(t, s.logged(), "p.rego:2")
	assert.Contains(t, s.get("/metrics").text, "acs_last_reload_successful 0\n")
}

func TestReloadUnderLoad(t *testing.T) {
	const clients, versions, answersEach = 8, 25, 40
	folder := t.TempDir()
	s := start(t, versioned(t, folder, 0))
	var (
		load             sync.WaitGroup
		done             atomic.Bool
		answered         atomic.Int64
		versionsByDigest sync.Map
	)
	defer load.Wait()
	defer done.Store(true)
	for range clients {
		load.Go(func() {
			for ok := true; ok && !done.Load(); answered.Add(1) {
				got := s.evaluate(hello)
				version := got.verdict("reason")
				first, _ := versionsByDigest.LoadOrStore(got.header.Get("Acs-Policy-Digest"), version)
				ok = assert.Equal(t, "allow", got.verdict("decision"), got.text) &&
					assert.Equal(t, version, got.verdict("message"), "the manifest and the policy differ in version") &&
					assert.Equal(t, first, version, "the digest is that of another version")
			}
		})
	}
	for version := 1; version <= versions; version++ {
		testfile.Write(t, folder, "policy/p.rego", "broken")
		s.reload(t)
		versioned(t, folder, version)
		s.reload(t)
		require.Equal(t, fmt.Sprintf("v%d", version), s.evaluate(hello).verdict("reason"))
		enough := answered.Load() + answersEach
		require.Eventually(t, func() bool { return answered.Load() >= enough }, patience, time.Millisecond)
	}
}

func TestLoadWarningsAreLogged(t *testing.T) {
	folder := t.TempDir()
	testfile.Write(t, folder, "policy/.signatures.json", "{}")
	require.Contains(t, launch(t, versioned(t, folder, 1)).logged(), "code=signature_unverified")
}
