package annotate_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const endpoint = `"type":"endpoint","url":"@/?key=s3cret","api_key_env":"TEST_KEY"`

func TestRetries(t *testing.T) {
	inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for _, tc := range []struct {
		name, header, wait         string
		status, failures, requests int
	}{
		{"429, then an answer", "Retry-After", "0", 429, 2, 3},
		{"503 without a hint", "Retry-After", "", 503, 1, 2},
		{"milliseconds", "Retry-After-Ms", "1", 529, 3, 4},
		{"attempts run out", "Retry-After", "0", 500, 9, 4},
		{"seconds past the deadline", "Retry-After", "3600", 429, 1, 1},
		{"date past the deadline", "Retry-After", inAnHour, 429, 1, 1},
		{"401 is final", "Retry-After", "0", 401, 1, 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := serve(t, func(w http.ResponseWriter, _ received, n int) {
				if n <= tc.failures {
					w.Header().Set(tc.header, tc.wait)
					w.WriteHeader(tc.status)
				}
				fmt.Fprint(w, `{"echo":"s3cret"}`)
			})
			_, err := s.annotate(t, endpoint, "hi")
			if tc.requests > tc.failures {
				require.NoError(t, err)
			} else {
				requireFailure(t, err, wire.AnnotationFailed, fmt.Sprint("HTTP ", tc.status))
			}
			require.Len(t, s.seen(), tc.requests)
			for _, r := range s.seen() {
				require.JSONEq(t, `{"input":"hi","fields":{}}`, r.body)
			}
		})
	}
}

func TestEveryTimeoutIsAnnotationTimeout(t *testing.T) {
	for _, afterHeaders := range []bool{false, true} {
		s := serve(t, func(w http.ResponseWriter, r received, _ int) {
			if afterHeaders {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		for _, config := range []string{endpoint, llm + `"model":"m","endpoint":"@"`, classifier + `"provider":"aacs","url":"@"`} {
			_, err := s.annotate(t, config+`,"timeout_ms":50`, "hi")
			requireFailure(t, err, wire.AnnotationTimeout, "timeout_ms is 50")
		}
	}
}

func TestCancellationEndsTheCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := serve(t, func(_ http.ResponseWriter, r received, _ int) {
		cancel()
		<-r.Context().Done()
	})
	annotator, err := annotate.New(s.declare(`"type":"endpoint","url":"@"`), wire.Input, "")
	require.NoError(t, err)
	_, err = annotator.Annotate(ctx, value.Null(), nil)
	requireFailure(t, err, wire.AnnotationFailed, "cancelled")
}

func TestRedirectIsNotFollowed(t *testing.T) {
	other := replying(t, `{}`)
	s := serve(t, func(w http.ResponseWriter, r received, _ int) {
		http.Redirect(w, r.Request, other.url, http.StatusTemporaryRedirect)
	})
	_, err := s.annotate(t, endpoint, "hi")
	requireFailure(t, err, wire.AnnotationFailed, "redirect")
	require.Empty(t, other.seen())
}

func TestNetworkErrorsQuoteNoSecret(t *testing.T) {
	garbled := serve(t, func(w http.ResponseWriter, _ received, _ int) {
		connection, _, _ := w.(http.Hijacker).Hijack()
		fmt.Fprint(connection, "s3cret\r\n\r\n")
		connection.Close()
	})
	_, err := garbled.annotate(t, endpoint, "hi")
	requireFailure(t, err, wire.AnnotationFailed, "protocol")

	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	_, err = (&server{url: untrusted.URL}).annotate(t, endpoint, "hi")
	requireFailure(t, err, wire.AnnotationFailed, "certificate")
}

func TestConnectionIsReusedAndReplacedWhenStale(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ received, n int) {
		if n == 3 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, `{}`)
	})
	for range 3 {
		_, err := s.annotate(t, endpoint, "hi")
		require.NoError(t, err)
	}
	require.Equal(t, s.seen()[0].RemoteAddr, s.seen()[1].RemoteAddr)
}

func TestOtherValuesAreSentAsCanonicalJSON(t *testing.T) {
	s := replying(t, `{}`)
	_, err := run(t, s.declare(endpoint), value.MustParse(`{"b": 1e2, "a": "é"}`))
	require.NoError(t, err)
	require.Equal(t, `{"a":"é","b":100.0}`, value.MustParse(s.seen()[0].body).Get("input").Str())
}
