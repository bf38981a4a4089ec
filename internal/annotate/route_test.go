package annotate_test

import (
	"cmp"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/annotate"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// anyReply is a harmless answer in the shape of every provider at once.
const anyReply = `{"choices":[{"message":{"content":` + answer + `}}],"content":[{"text":` + answer + `}],
	"candidates":[{"content":{"parts":[{"text":` + answer + `}]}}],"message":{"content":` + answer + `},
	"output":{"message":{"content":[{"text":` + answer + `}]}},"results":[{"flagged":false,"category_scores":{"hate":0}}],
	"flagged":false,"categoriesAnalysis":[{"category":"Hate","severity":0},{"category":"SelfHarm","severity":0},
	{"category":"Sexual","severity":0},{"category":"Violence","severity":0}]}`

func (s *server) load(t *testing.T, config string) func() error {
	annotator, err := annotate.New(s.declare(config), wire.Input, "")
	require.NoError(t, err)
	return func() error {
		_, err := annotator.Annotate(t.Context(), value.String("hi"), func(name string) string { return variables[name] })
		return err
	}
}

func (s *server) uris() (uris []string) {
	for _, request := range s.seen() {
		uris = append(uris, request.RequestURI)
	}
	return uris
}

func TestRouteIsFoundAndRemembered(t *testing.T) {
	const (
		chat       = llm + `"provider":"openai_compatible","model":"m",`
		azure      = llm + `"provider":"azure_openai","deployment":"d",`
		dated      = azure + `"api_version":"V",`
		anthropic  = llm + `"provider":"anthropic","model":"m",`
		gemini     = llm + `"provider":"gemini","model":"m",`
		ollama     = llm + `"provider":"ollama",`
		bedrock    = llm + `"provider":"bedrock","model":"m",`
		moderation = classifier + `"provider":"openai_moderation",`
		lakera     = classifier + `"provider":"lakera_guard",`
		guard      = classifier + `"provider":"llama_guard",`
		safety     = classifier + `"provider":"aacs",`
	)
	// Only the last of each list exists on the server.
	for config, tried := range map[string][]string{
		chat + `"base_url":"@"`:                      {"/chat/completions"},
		chat + `"base_url":"@/"`:                     {"/chat/completions", "/v1/chat/completions"},
		chat + `"base_url":"@/v1beta/openai/"`:       {"/v1beta/openai/chat/completions"},
		chat + `"base_url":"@/api/paas/v4?a=b%26c"`:  {"/api/paas/v4/chat/completions?a=b%26c"},
		chat + `"base_url":"@/a%2Fb"`:                {"/a%2Fb", "/a%2Fb/chat/completions"},
		chat + `"base_url":"@/v1/chat/completions/"`: {"/v1/chat/completions/"},
		chat + `"base_url":"@/judge/invocations"`:    {"/judge/invocations"},
		chat + `"base_url":"@/judge/"`:               {"/judge/chat/completions", "/judge/"},
		chat + `"base_url":"@?root"`:                 {"/chat/completions?root", "/v1/chat/completions?root", "/?root"},
		chat + `"endpoint":"@/v1"`:                   {"/v1/chat/completions"},
		chat + `"endpoint":"@/openai"`:               {"/openai"},

		azure + `"base_url":"@"`:                      {"/openai/v1/chat/completions"},
		azure + `"base_url":"@/openai"`:               {"/openai/v1/chat/completions"},
		azure + `"endpoint":"@/openai/"`:              {"/openai/v1/chat/completions"},
		dated + `"base_url":"@/openai/v1/"`:           {"/openai/v1/chat/completions"},
		dated + `"base_url":"@/openai"`:               {"/openai/deployments/d/chat/completions?api-version=V"},
		dated + `"base_url":"@/openai/deployments/d"`: {"/openai/deployments/d/chat/completions?api-version=V"},
		dated + `"endpoint":"@/gateway"`:              {"/gateway/openai/deployments/d/chat/completions?api-version=V"},
		dated + `"base_url":"@/gateway"`:              {"/gateway?api-version=V", "/gateway/deployments/d/chat/completions?api-version=V"},

		anthropic + `"base_url":"@/anthropic"`:                {"/anthropic/v1/messages"},
		anthropic + `"base_url":"@/v1/"`:                      {"/v1/messages"},
		anthropic + `"base_url":"@/gateway/v1"`:               {"/gateway/v1/messages", "/gateway/v1/v1/messages"},
		anthropic + `"base_url":"@/v1/messages"`:              {"/v1/messages"},
		gemini + `"base_url":"@/v1"`:                          {"/v1/models/m:generateContent"},
		gemini + `"base_url":"@/v1/models/m:generateContent"`: {"/v1/models/m:generateContent"},
		ollama + `"base_url":"@/api"`:                         {"/api/chat"},
		ollama + `"base_url":"@/api/chat"`:                    {"/api/chat"},
		bedrock + `"base_url":"@/model/m/converse"`:           {"/model/m/converse"},

		moderation + `"base_url":"@/v1"`:             {"/v1/moderations"},
		moderation + `"base_url":"@/v1/moderations"`: {"/v1/moderations"},
		lakera + `"base_url":"@"`:                    {"/v2/guard"},
		lakera + `"base_url":"@/v2"`:                 {"/v2/guard"},
		lakera + `"base_url":"@/screen"`:             {"/screen"},
		guard + `"base_url":"@/openai"`:              {"/openai/chat/completions"},
		safety + `"base_url":"@/contentsafety/"`:     {"/contentsafety/text:analyze?api-version=2024-09-01"},
	} {
		t.Run(config, func(t *testing.T) {
			route := tried[len(tried)-1]
			s := serve(t, func(w http.ResponseWriter, r received, _ int) {
				switch {
				case r.RequestURI != route:
					http.NotFound(w, r.Request)
				case value.MustParse(r.body).Get("model").Str() == "meta-llama/Llama-Guard-3-8B":
					_, _ = io.WriteString(w, chatReply("safe"))
				default:
					_, _ = io.WriteString(w, anyReply)
				}
			})
			call := s.load(t, config)
			require.NoError(t, call())
			require.NoError(t, call())
			require.Equal(t, append(tried, route), s.uris())
		})
	}
}

func TestOnlyAMissingRouteLeadsToAnother(t *testing.T) {
	for status, requests := range map[int]int{301: 2, 404: 2, 405: 2, 400: 1, 401: 1, 403: 1} {
		s := serve(t, func(w http.ResponseWriter, _ received, _ int) { w.WriteHeader(status) })
		requireFailure(t, s.load(t, llm+`"model":"m","base_url":"@/gateway"`)(), wire.AnnotationFailed, "HTTP")
		require.Len(t, s.seen(), requests, status)
	}
}

func TestAnUnusableReplyIsNoRoute(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r received, n int) {
		if n == 1 {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, cmp.Or(map[string]string{"/v1/chat/completions": anyReply}[r.URL.Path], `{"error":"unknown route"}`))
	})
	call := s.load(t, llm+`"model":"m","base_url":"@/v1"`)
	require.Error(t, call())
	require.NoError(t, call())
}

func TestAzureGetsItsDeploymentInThePathOrTheBody(t *testing.T) {
	for config, want := range map[string]string{
		`"model":"d","endpoint":"@","api_version":"V"`:            "/openai/deployments/d/chat/completions?api-version=V ",
		`"deployment":"d","model":"m","base_url":"@/openai"`:      "/openai/v1/chat/completions d",
		`"deployment":"d","endpoint":"@/models/chat/completions"`: "/models/chat/completions d",
		`"base_url":"@/gateway"`:                                  "/gateway ",
	} {
		s := replying(t, anyReply)
		require.NoError(t, s.load(t, llm+`"provider":"azure_openai",`+config)())
		require.Equal(t, want, s.uris()[0]+" "+value.MustParse(s.seen()[0].body).Get("model").Str())
	}
}
