package annotate_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var variables = map[string]string{
	"TEST_KEY": "s3cret\n", "OPENAI_API_KEY": "s3cret-openai", "AZURE_OPENAI_API_KEY": "s3cret-azure",
	"GEMINI_API_KEY": "s3cret-gemini", "ANTHROPIC_API_KEY": "s3cret-anthropic", "AWS_DEFAULT_REGION": "eu-west-1",
	"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "s3cret-aws", "AWS_SESSION_TOKEN": "s3cret-token",
}

type received struct {
	*http.Request
	body string
}

// server records each request, and lets answer reply to the nth.
type server struct {
	url      string
	mutex    sync.Mutex
	requests []received
}

func serve(t *testing.T, answer func(w http.ResponseWriter, r received, n int)) *server {
	s := &server{}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mutex.Lock()
		s.requests = append(s.requests, received{r, string(body)})
		n := len(s.requests)
		s.mutex.Unlock()
		answer(w, received{r, string(body)}, n)
	}))
	t.Cleanup(listener.Close)
	s.url = listener.URL
	return s
}

func replying(t *testing.T, reply string) *server {
	return serve(t, func(w http.ResponseWriter, _ received, _ int) { _, _ = io.WriteString(w, reply) })
}

func (s *server) seen() []received {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.requests)
}

// declare takes the members of a declaration, in which @ is the server's URL.
func (s *server) declare(config string) manifest.Annotation {
	return manifest.Annotation{Name: "judge", MayReadEnv: true, Config: value.MustParse("{" + strings.ReplaceAll(config, "@", s.url) + "}")}
}

func (s *server) annotate(t *testing.T, config, text string) (value.Value, error) {
	return run(t, s.declare(config), value.String(text))
}

// run offers only the variables that EnvNames lists, as an SDK does.
func run(t *testing.T, annotation manifest.Annotation, from value.Value) (value.Value, error) {
	annotator, err := annotate.New(annotation, wire.Input, "")
	require.NoError(t, err)
	return annotator.Annotate(t.Context(), from, func(name string) string {
		require.Contains(t, annotator.EnvNames(), name)
		return variables[name]
	})
}

func requireFailure(t *testing.T, err error, reason, mention string) {
	t.Helper()
	require.ErrorContains(t, err, mention)
	require.Equal(t, reason, fault.From(err, "").Reason)
	require.NotContains(t, err.Error(), "s3cret")
}

func chatReply(content string) string {
	return `{"choices":[{"finish_reason":"stop","message":{"role":"assistant","content":` + value.String(content).JSON() + `}}]}`
}
