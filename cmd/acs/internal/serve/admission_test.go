package serve_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
)

const (
	mib = 1 << 20
	// With this, each large lane but that of running holds 3 MiB.
	eightMiB = "--max-bytes-in-flight=8388608"
	// With this, no test passes only because a stalled client was dropped.
	noStallTimeout = "--stall-timeout=1h"
)

// sized returns a request of exactly that many bytes.
func sized(point string, size int) string {
	opening := `{"intervention_point": "` + point + `", "snapshot": {"input": "`
	return opening + strings.Repeat("x", size-len(opening)-3) + `"}}`
}

// chunked sends a request without a Content-Length.
func (s *server) chunked(request string, headers ...string) answer {
	return s.send(http.MethodPost, "/v1/evaluate", io.MultiReader(strings.NewReader(request)), headers...)
}

func together(count int, send func() answer) <-chan answer {
	answers := make(chan answer, count)
	for range count {
		go func() { answers <- send() }()
	}
	return answers
}

func requireAllowed(t *testing.T, answers <-chan answer) {
	t.Helper()
	for range cap(answers) {
		got := <-answers
		require.Equal(t, "allow", got.verdict("decision"), got.text)
	}
}

func assertOverloaded(t *testing.T, got answer, cause string) {
	t.Helper()
	assert.Equal(t, 503, got.status)
	assert.Equal(t, "1", got.header.Get("Retry-After"))
	assert.Contains(t, got.text, wire.ResourceLimitExceeded)
	assert.Contains(t, got.text, "the server is overloaded")
	assert.Contains(t, got.text, cause)
}

// awaitGauge returns once the sum of the series that start with name is from low to high.
func (s *server) awaitGauge(t *testing.T, name string, low, high float64) {
	t.Helper()
	series := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + `\S* (\S+)$`)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		found, sum := series.FindAllStringSubmatch(s.get("/metrics").text, -1), 0.0
		require.NotEmpty(t, found)
		for _, match := range found {
			number, err := strconv.ParseFloat(match[1], 64)
			require.NoError(t, err)
			sum += number
		}
		assert.True(t, low <= sum && sum <= high, "%s is %v", name, sum)
	}, patience, 10*time.Millisecond)
}

func (s *server) awaitIdle(t *testing.T) {
	t.Helper()
	for _, name := range []string{"acs_bytes_in_flight", "acs_requests_waiting", "acs_evaluations_in_flight"} {
		s.awaitGauge(t, name, 0, 0)
	}
}

// upload sends a header and the start of a body, without reading anything.
func (s *server) upload(t *testing.T, header, body string) net.Conn {
	connection, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { connection.Close() })
	require.NoError(t, connection.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintf(connection, "POST /v1/evaluate HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", header, body)
	require.NoError(t, err)
	return connection
}

func length(size int) string { return fmt.Sprint("Content-Length: ", size) }

func answerOn(t *testing.T, connection net.Conn) answer {
	defer connection.Close()
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

// unreadAnswer holds more of the large lane than eightMiB has, until it is closed.
func (s *server) unreadAnswer(t *testing.T) io.Closer {
	request := `{"include_policy_input": true, ` + sized("output", 8*mib)[1:]
	response, err := s.client.Post(s.url+"/v1/evaluate", "application/json", strings.NewReader(request))
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response.Body
}

type starter = func(*testing.T, ...string) *server

func eachProtocol(t *testing.T, test func(*testing.T, starter)) {
	t.Run("HTTP/1", func(t *testing.T) { test(t, start) })
	t.Run("HTTP/2", func(t *testing.T) { test(t, startTLS) })
}

func TestABurstPastTheBudgetIsServed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start starter) {
		manifest, _, release := gated(t)
		release()
		s := start(t, manifest, eightMiB, noStallTimeout, "--max-concurrent=2")
		// The others then share this connection, if it is HTTP/2.
		require.Equal(t, 200, s.get("/healthz").status)
		large, overBudget := sized("input", mib), sized("input", 9*mib)
		operations := together(4, func() answer { return s.operate("identity", large) })
		for _, answers := range []<-chan answer{
			together(20, func() answer { return s.evaluate(large) }),
			together(4, func() answer { return s.chunked(large) }),
			together(1, func() answer { return s.evaluate(overBudget) }),
			together(100, func() answer { return s.evaluate(hello) }),
		} {
			requireAllowed(t, answers)
		}
		for range cap(operations) {
			assert.Contains(t, (<-operations).text, `"identity"`)
		}
		s.awaitIdle(t)
	})
}

func TestBodiesThatEndAtTheEdgeOfAPiece(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1), "--max-body-bytes=524288")
	for _, size := range []int{32<<10 - 1, 32 << 10, 32<<10 + 1, 256 << 10, 256<<10 + 1, 512 << 10} {
		assert.Equal(t, "allow", s.evaluate(sized("input", size)).verdict("decision"), size)
		assert.Equal(t, "allow", s.chunked(sized("input", size)).verdict("decision"), size)
	}
	assert.Equal(t, 413, s.chunked(sized("input", 512<<10)+" ").status)
	s.awaitIdle(t)
}

func TestStalledUploadsHoldOnlyWhatTheySent(t *testing.T) {
	s := start(t, versioned(t, t.TempDir(), 1), eightMiB, noStallTimeout, "--max-concurrent=1", "--max-body-bytes=2097152")
	for range 10 {
		s.upload(t, length(99), "{")
		s.upload(t, length(2*mib), "{")
		s.upload(t, length(2*mib), strings.Repeat(" ", 32<<10))
		s.upload(t, "Transfer-Encoding: chunked", "100000\r\n"+strings.Repeat(" ", 32<<10))
	}
	s.awaitGauge(t, "acs_bytes_in_flight", 10*32<<10, 20*32<<10)
	assert.Equal(t, "allow", s.evaluate(hello).verdict("decision"))
	assert.Equal(t, "allow", s.evaluate(sized("input", 2*mib)).verdict("decision"))
	assert.Equal(t, 200, s.operate("identity", "1").status)
}

func TestSlowBodiesAreRefused(t *testing.T) {
	for _, flag := range []string{"--stall-timeout=300ms", "--timeout=300ms"} {
		eachProtocol(t, func(t *testing.T, start starter) {
			s := start(t, versioned(t, t.TempDir(), 1), noStallTimeout, flag)
			for _, trickle := range []string{"", " "} {
				body, sender := io.Pipe()
				go func() {
					for _, err := sender.Write(make([]byte, 100<<10)); err == nil; time.Sleep(10 * time.Millisecond) {
						_, err = io.WriteString(sender, trickle)
					}
				}()
				got := s.send(http.MethodPost, "/v1/evaluate", body)
				body.Close()
				assert.Equal(t, 408, got.status, got.text)
				assert.Equal(t, wire.ResourceLimitExceeded, got.verdict("reason"))
			}
			s.awaitIdle(t)
		})
	}
}

func TestNeitherASteadyUploadNorWaitingForItIsAStall(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start starter) {
		s := start(t, versioned(t, t.TempDir(), 1), eightMiB, "--stall-timeout=2s")
		body, sender := io.Pipe()
		go func() {
			defer sender.Close()
			for stride := range slices.Chunk([]byte(sized("input", 4*mib)), 256<<10) {
				_, _ = sender.Write(stride)
				time.Sleep(200 * time.Millisecond)
			}
		}()
		steady := together(1, func() answer { return s.send(http.MethodPost, "/v1/evaluate", body) })
		s.awaitGauge(t, "acs_bytes_in_flight", 1, 4*mib)
		// This one is over the budget, so it waits for all of the other.
		assert.Equal(t, "allow", s.evaluate(sized("input", 4*mib)).verdict("decision"))
		requireAllowed(t, steady)
	})
}

func TestARequestKeepsWaitingForASlowAnnotatorIfNoOtherNeedsItsRoom(t *testing.T) {
	manifest, _, release := gated(t)
	s := start(t, manifest, eightMiB, "--stall-timeout=1s")
	request := sized("input", 2*mib)
	first := together(1, func() answer { return s.evaluate(request) })
	s.awaitGauge(t, `acs_bytes_in_flight{stage="annotating"}`, 2*mib, 2*mib)
	second := together(1, func() answer { return s.evaluate(request) })
	s.awaitGauge(t, `acs_requests_waiting{stage="annotating"}`, 1, 1)
	assert.Never(t, func() bool { return len(second) > 0 }, 1500*time.Millisecond, 10*time.Millisecond)
	release()
	requireAllowed(t, first)
	requireAllowed(t, second)
}

func TestAnUnreadAnswerIsDropped(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start starter) {
		manifest, _, _ := gated(t)
		s := start(t, manifest, eightMiB, "--stall-timeout=1s")
		s.unreadAnswer(t)
		assert.Equal(t, "allow", s.evaluate(sized("output", mib)).verdict("decision"))
		s.awaitIdle(t)
	})
}

func TestSmallRequestsPassLargeOnesThatWait(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start starter) {
		manifest, _, _ := gated(t)
		s := start(t, manifest, eightMiB, noStallTimeout, "--max-concurrent=1")
		unread := s.unreadAnswer(t)
		large := together(4, func() answer { return s.evaluate(sized("output", mib)) })
		s.awaitGauge(t, `acs_requests_waiting{stage="transfer"}`, 4, 4)
		assert.Equal(t, "allow", s.evaluate(sized("output", 256<<10)).verdict("decision"))
		assert.Equal(t, "allow", s.chunked(sized("output", 1000)).verdict("decision"))
		assert.Equal(t, 200, s.get("/readyz").status)
		unread.Close()
		requireAllowed(t, large)
	})
}

func TestARequestThatWaitsUntilTheTimeoutIsRefused(t *testing.T) {
	manifest, _, _ := gated(t)
	s := start(t, manifest, eightMiB, noStallTimeout, "--timeout=4s")
	s.unreadAnswer(t)
	large := sized("output", 12*mib)
	operated := together(1, func() answer { return s.operate("identity", large) })
	// This client reads nothing until it has sent more than the socket's buffers hold.
	got := answerOn(t, s.upload(t, length(len(large)), large))
	assertOverloaded(t, got, "waiting to be read")
	assert.Equal(t, "deny", got.verdict("decision"))
	got = <-operated
	assertOverloaded(t, got, "waiting to be read")
	assert.True(t, strings.HasPrefix(got.text, `{"error":`), got.text)
}

func TestARefusalReachesAClientThatIsStillSending(t *testing.T) {
	t.Setenv("ACS_SERVE_TOKEN", "sesame")
	s := start(t, versioned(t, t.TempDir(), 1), "--max-body-bytes=100000")
	const token = "Authorization: Bearer sesame\r\n"
	body := sized("input", 16*mib)
	assert.Equal(t, 401, answerOn(t, s.upload(t, length(len(body)), body)).status)
	assert.Equal(t, 413, answerOn(t, s.upload(t, token+length(len(body)), body)).status)
	assert.Equal(t, 413, answerOn(t, s.upload(t, token+"Transfer-Encoding: chunked", "1000000\r\n"+body+"\r\n0\r\n\r\n")).status)
	assert.Equal(t, 413, answerOn(t, s.upload(t, token+"Expect: 100-continue\r\n"+length(len(body)), "")).status)
}

func TestOtherPointsGoOnWhileAnAnnotatorHangs(t *testing.T) {
	manifest, arrived, release := gated(t)
	s := start(t, manifest, noStallTimeout, "--max-concurrent=2")
	hung := together(50, func() answer { return s.evaluate(hello) })
	s.awaitGauge(t, `acs_requests_waiting{stage="annotating"}`, 48, 48)
	s.reload(t)
	reloaded := together(1, func() answer { return s.evaluate(hello) })
	s.awaitGauge(t, `acs_requests_waiting{stage="annotating"}`, 49, 49)

	assert.Equal(t, "allow", s.evaluate(sized("output", 100)).verdict("decision"))
	assert.Equal(t, "allow", s.evaluate(sized("output", mib)).verdict("decision"))
	assert.Equal(t, 200, s.operate("identity", "1").status)
	assert.LessOrEqual(t, len(arrived), 2)
	release()
	requireAllowed(t, hung)
	requireAllowed(t, reloaded)
	s.awaitIdle(t)
}

func TestRequestsForAHungAnnotatorGiveUpRoomThatOthersNeed(t *testing.T) {
	manifest, _, release := gated(t)
	s := start(t, manifest, eightMiB, "--stall-timeout=2s")
	hung := together(12, func() answer { return s.evaluate(sized("input", mib)) })
	s.awaitGauge(t, `acs_bytes_in_flight{stage="annotating"}`, 3*mib, 3*mib)
	assertOverloaded(t, <-hung, "the annotators of input")
	assert.Equal(t, "allow", s.evaluate(sized("output", 2*mib)).verdict("decision"))
	release()
	s.awaitIdle(t)
	assert.NotContains(t, s.get("/metrics").text, `decision="deny"`)
}

func TestOtherPointsGoOnWhileAPolicyWaitsOnTheNetwork(t *testing.T) {
	gate := make(chan struct{})
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-gate }))
	defer remote.Close()
	folder := t.TempDir()
	testfile.Write(t, folder, "policy/p.rego", `package p
verdict := {"decision": "allow"} if http.send({"method": "get", "url": "`+remote.URL+`", "timeout": "1m"})`)
	s := start(t, "--max-concurrent=1", "--allow-builtin=http.send", "--limit=policy_timeout_ms=60000", testfile.Write(t, folder, "manifest.yaml", `
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: rego, bundle: policy, query: data.p.verdict}, q: {type: test, verdict: {decision: allow}}}
intervention_points: {input: {policy: {id: p}, policy_target: $.input}, output: {policy: {id: q}, policy_target: $.input}}`))
	hung := together(3, func() answer { return s.evaluate(hello) })
	s.awaitGauge(t, `acs_requests_waiting{stage="annotating"}`, 2, 2)
	assert.Equal(t, "allow", s.evaluate(sized("output", 100)).verdict("decision"))
	close(gate)
	requireAllowed(t, hung)
}

func TestTimeLostBeforeAnAnnotatorIsNotBlamedOnIt(t *testing.T) {
	manifest, arrived, _ := gated(t)
	s := start(t, manifest, "--max-concurrent=1", "--timeout=3s")
	first := together(1, func() answer { return s.evaluate(hello) })
	<-arrived
	// The second then has part of its time left when the first runs out.
	time.Sleep(time.Second)
	assertOverloaded(t, s.evaluate(hello), "its time ran out")
	assert.Equal(t, wire.AnnotationTimeout, (<-first).verdict("reason"))

	slow := s.upload(t, length(len(hello)), "")
	time.Sleep(time.Second)
	fmt.Fprint(slow, hello)
	assert.Equal(t, 408, answerOn(t, slow).status)
	assert.Contains(t, s.get("/metrics").text, `runtime_error="annotation_timeout"} 1`)
}

func TestTheBudgetFollowsTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(16 << 30))
	for want, flags := range map[string][]string{"1073741824": nil, "8388608": {eightMiB}} {
		s := start(t, append(flags, versioned(t, t.TempDir(), 1))...)
		require.Equal(t, 200, s.get("/healthz").status)
		require.Eventually(t, func() bool { return strings.Contains(s.logged(), "max_bytes_in_flight="+want+"\n") }, patience, time.Millisecond)
	}
}
