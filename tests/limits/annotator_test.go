//go:build unix && !race

package limits_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func annotated(declaration string) string {
	return strings.Replace(manifest, "$.input,", "$.input, annotations: {scan: {from: $.input}},", 1) + "annotators: {scan: " + declaration + "}"
}

// drip sends the start of an answer, and then a piece after each pause for as
// long as the client listens.
func drip(piece string, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, err := io.WriteString(w, `{"label":"`); err == nil; _, err = io.WriteString(w, piece) {
			w.(http.Flusher).Flush()
			time.Sleep(pause)
		}
	}
}

func TestAnAnnotatorCannotHoldUpTheVerdict(t *testing.T) {
	for _, tc := range []struct {
		name                string
		server              http.HandlerFunc
		timeoutMS           int
		reason, explanation string
	}{
		{"never answers", func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, 200, wire.AnnotationTimeout, "timeout_ms"},
		{"trickles", drip("a", 10*time.Millisecond), 200, wire.AnnotationTimeout, "timeout_ms"},
		{"floods", drip(repeat("a", 1<<16), 0), 30_000, wire.AnnotationFailed, "over"},
	} {
		underCap(t, tc.name, func(t *testing.T) {
			server := httptest.NewServer(tc.server)
			defer server.Close()
			declaration := fmt.Sprintf("{type: endpoint, url: %q, timeout_ms: %d}", server.URL, tc.timeoutMS)
			runtime := load(t, object{"manifest": annotated(declaration), "modules": module(allowAfter("true"))})
			requireRefusal(t, runtime, inputRequest(`"hi"`), tc.reason, tc.explanation)
		})
	}
	underCap(t, "host code that ignores its deadline", func(t *testing.T) {
		runtime, err := core.New(t.Context(), wire.Source{Text: annotated("{type: endpoint}")}, core.Options{
			Options:   wire.Options{Limits: wire.Limits{AnnotatorTimeoutMS: 50}, Modules: module(allowAfter("true"))},
			Annotator: func(context.Context, string, value.Value, wire.PolicyInput) ([]byte, error) { select {} },
		})
		require.NoError(t, err)
		snapshot := value.MustParse(`{"input": 1, "output": 1}`)
		require.Equal(t, wire.AnnotationTimeout, runtime.Evaluate(t.Context(), wire.Request{Point: wire.Input, Snapshot: snapshot}).Verdict.ReasonText())
		require.Equal(t, wire.Allow, runtime.Evaluate(t.Context(), wire.Request{Point: wire.Output, Snapshot: snapshot}).Verdict.Decision)
	})
}
