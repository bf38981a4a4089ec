package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/gateway"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve/servetest"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire/value"
)

// api has a provider's bodies, each with one place for a word.
type api struct{ route, prompt, result, answer, call string }

var apis = []api{{
	"POST /v1/chat/completions",
	`{"messages":[{"role":"user","content":"%s"}]}`,
	`{"messages":[{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"%s"}]}`,
	`{"choices":[{"message":{"content":"%s"}}],"usage":{"total_tokens":1}}`,
	`{"choices":[{"message":{"tool_calls":[{"id":"c","function":{"name":"f","arguments":"{\"a\":\"%s\"}"}}]}}]}`,
}, {
	"POST /v1/responses",
	`{"input":"%s"}`,
	`{"input":[{"type":"function_call","call_id":"c","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"c","output":"%s"}]}`,
	`{"output":[{"type":"message","content":[{"type":"output_text","text":"%s"}]}]}`,
	`{"output":[{"type":"function_call","call_id":"c","name":"f","arguments":"{\"a\":\"%s\"}"}]}`,
}, {
	"POST /v1/messages",
	`{"messages":[{"role":"user","content":"%s"}]}`,
	`{"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"f","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"%s"}]}]}`,
	`{"content":[{"type":"text","text":"%s"}]}`,
	`{"content":[{"type":"tool_use","id":"c","name":"f","input":{"a":"%s"}}]}`,
}}

var (
	chat  = apis[0]
	hello = fmt.Sprintf(chat.prompt, "hello")
	// Each of these verbs of the test policy must stop what it is in.
	stopping = []string{"deny_", "ask_", "fail_"}
)

const streamed = `{"stream":true,"messages":[]}`

func chunks(deltas ...string) (text string) {
	for _, delta := range deltas {
		text += `data: {"choices":[{"index":0,"delta":` + delta + "}]}\n\n"
	}
	return text + "data: [DONE]\n\n"
}

// guarded is a gateway before a provider that gives one answer to everything.
type guarded struct {
	*servetest.Server
	answer atomic.Pointer[servetest.Reply]
	// received has each request that reached the provider, as its headers and then its body on a line.
	received servetest.Log
}

func start(t testing.TB, flags ...string) *guarded {
	g := &guarded{}
	g.answers("{}")
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&g.received, "%v\n%s", r.Header, body)
		answer := g.answer.Load()
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(answer.Status)
		_, _ = io.WriteString(w, answer.Body)
	}))
	t.Cleanup(provider.Close)
	g.Server = servetest.Start(t, gateway.Command(), append(flags, "testdata/manifest.yaml", "--upstream", provider.URL)...)
	return g
}

func (g *guarded) answers(body string) {
	g.answer.Store(&servetest.Reply{Status: http.StatusOK, Body: body})
}

func tokens(t *testing.T) string {
	return "--token-file=" + testfile.Write(t, t.TempDir(), "tokens", "kim: TOKEN-of-kim-0123456\nmallory: TOKEN-of-mallory-0123")
}

const asKim, asMallory = "Acs-Token: TOKEN-of-kim-0123456", "Acs-Token: TOKEN-of-mallory-0123"

func TestAProviderGetsOnlyAPermittedRequest(t *testing.T) {
	g := start(t)
	for _, a := range append(apis, api{route: "POST /v1/messages/count_tokens", prompt: chat.prompt}) {
		for _, point := range []string{"input", "pre_model_call"} {
			for _, verb := range stopping {
				assert.Contains(t, g.Send(t, a.route, fmt.Sprintf(a.prompt, verb+point)).Body, "blocked_by_policy")
				assert.Empty(t, g.received.Take())
			}
			g.Send(t, a.route, fmt.Sprintf(a.prompt, "hide_"+point))
			assert.Contains(t, g.received.Take(), fmt.Sprintf(a.prompt, "[hidden]"))
		}
	}
}

func TestAClientGetsOnlyAPermittedResponse(t *testing.T) {
	for _, release := range []string{"whole", "incremental"} {
		g := start(t, "--stream-release", release)
		check := func(route, request, answer string) {
			for _, point := range []string{"post_model_call", "output"} {
				for _, verb := range append(stopping, "quote_", "hide_") {
					g.answers(fmt.Sprintf(answer, verb+point))
					got := g.Send(t, route, request).Body
					assert.NotContains(t, got, verb+point)
					assert.Equal(t, verb == "hide_", strings.Contains(got, "[hidden]"), got)
				}
			}
		}
		for _, a := range apis {
			check(a.route, hello, a.answer)
		}
		check(chat.route, streamed, chunks(`{"content":"%s"}`))
	}
}

func TestAClientGetsOnlyPermittedCalls(t *testing.T) {
	for _, release := range []string{"whole", "incremental"} {
		g := start(t, "--stream-release", release)
		check := func(route, request, answer string) {
			for _, verb := range stopping {
				g.answers(fmt.Sprintf(answer, verb+"pre_tool_call"))
				got := g.Send(t, route, request).Body
				assert.Contains(t, got, "The call of f was not made")
				assert.NotContains(t, got, verb+"pre_tool_call")
			}
			g.answers(fmt.Sprintf(answer, "hide_pre_tool_call"))
			assert.Contains(t, g.Send(t, route, request).Body, "[hidden]")
		}
		for _, a := range apis {
			check(a.route, hello, a.call)
		}
		check(chat.route, hello, `{"choices":[{"message":{"function_call":{"name":"f","arguments":"{\"a\":\"%s\"}"}}}]}`)
		check(chat.route, streamed, chunks(`{"content":"a"}`, `{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{\"a\":\"%s\"}"}}]}`))
	}
}

// A client could repair or convert them after the verdict.
func TestACallWithArgumentsOfTheWrongFormIsTakenOut(t *testing.T) {
	g := start(t)
	for request, word := range map[string]string{
		hello: `1\",\"a\":\"2`,
		`{"tools":[{"function":{"name":"f","parameters":{"type":"object","properties":{"a":{"type":"integer"}}}}}]}`: "many",
	} {
		g.answers(fmt.Sprintf(chat.call, word))
		assert.Contains(t, g.Send(t, chat.route, request).Body, "The call of f was not made")
	}
}

func TestAProviderGetsOnlyPermittedResults(t *testing.T) {
	g := start(t)
	for _, a := range append(apis, api{route: chat.route, result: strings.Replace(chat.result, `"tool"`, `"ipython"`, 1)}) {
		g.Send(t, a.route, fmt.Sprintf(a.result, "harmless"))
		assert.Contains(t, g.received.Take(), "harmless")
		// The second time, the outcome comes from memory.
		for range 2 {
			for _, verb := range append(stopping, "hide_") {
				g.Send(t, a.route, fmt.Sprintf(a.result, verb+"post_tool_call"))
				got := g.received.Take()
				assert.Regexp(t, `Blocked by policy|\[hidden]`, got)
				assert.NotContains(t, got, verb+"post_tool_call")
			}
		}
	}
}

func TestOneCallersOutcomeIsNotRememberedForAnother(t *testing.T) {
	g := start(t, tokens(t))
	for _, caller := range []string{asKim, asMallory} {
		g.Send(t, chat.route, fmt.Sprintf(chat.result, "PRIVATE"), caller)
		assert.Equal(t, caller == asKim, strings.Contains(g.received.Take(), "PRIVATE"))
	}
}

func TestARouteThatNoPolicySeesIsRefused(t *testing.T) {
	g := start(t, "--allow-route", "POST /v1/files/*")
	for _, route := range []string{
		"POST /v1/completions", "PUT /v1/chat/completions", "GET /v1/responses/a", "POST /v1/models", "POST /v1/Chat/Completions",
		"GET /v1/models/../responses/a", "GET /v1/models/%2e%2e/responses/a", "GET /v1/models/..;/responses/a", "POST /v1/files/a/Chat/Completions",
	} {
		assert.Equal(t, http.StatusNotFound, g.Send(t, route, hello).Status, route)
	}
	assert.Equal(t, http.StatusUpgradeRequired, g.Send(t, "GET /v1/models", "", "Upgrade: WebSocket").Status)
	assert.Empty(t, g.received.Take())
	assert.Equal(t, http.StatusOK, g.Send(t, "POST /v1/files/a", "").Status)
}

func TestARequestThatAProviderCouldReadInAnotherWayIsRefused(t *testing.T) {
	g := start(t)
	for _, body := range []string{
		`{"messages":["deny_input"],"messages":[]}`, `{"a":1,"A":2}`, `{"Messages":[]}`, `{"messages":[{"Role":"tool"}]}`, `{"stream":"true"}`, `[]`, hello + hello,
	} {
		assert.Contains(t, g.Send(t, chat.route, body).Body, "refused_by_gateway", body)
	}
	assert.Equal(t, http.StatusUnsupportedMediaType, g.Send(t, chat.route, hello, "Content-Encoding: br").Status)
	assert.Empty(t, g.received.Take())

	g.Send(t, chat.route, hello, "Content-Type: multipart/form-data; boundary=OTHER", "X-Original-Url: /OTHER", "X_http_method_override: OTHER")
	got := g.received.Take()
	assert.Contains(t, got, hello)
	assert.NotContains(t, got, "OTHER")
}

func TestAResponseThatCannotBeJudgedIsWithheld(t *testing.T) {
	g := start(t, "--max-body-bytes", "200")
	for answer, request := range map[string]string{
		`"PRIVATE"`: hello, `{"a":"PRIVATE","a":1}`: hello, chunks(`{"content":"PRIVATE"}`): hello,
		`{"a":"PRIVATE"}` + strings.Repeat(" ", 200):                            hello,
		fmt.Sprintf(chat.answer, "PRIVATE"):                                     streamed,
		strings.TrimSuffix(chunks(`{"content":"PRIVATE"}`), "data: [DONE]\n\n"): streamed,
	} {
		g.answers(answer)
		got := g.Send(t, chat.route, request)
		assert.GreaterOrEqual(t, got.Status, http.StatusBadRequest, answer)
		assert.NotContains(t, got.Body, "PRIVATE")
	}
}

func TestNothingLeadsAroundTheUpstream(t *testing.T) {
	g := start(t)
	assert.Empty(t, g.Send(t, chat.route, hello).Header.Get("Location"))
	g.answer.Store(&servetest.Reply{Status: http.StatusTemporaryRedirect})
	assert.Equal(t, http.StatusBadGateway, g.Send(t, chat.route, hello).Status)
	assert.Equal(t, 2, strings.Count(g.received.Take(), hello))
	// Go never sends a request for loopback through a proxy, so no request here could show this.
	assert.Nil(t, proxying.NewTransport().Proxy)
}

func TestTheGatewaysTokenIsCheckedAndKeptFromTheProvider(t *testing.T) {
	asKey := strings.Replace(asKim, "Acs-Token:", "Authorization: Bearer", 1)
	g := start(t, tokens(t))
	for _, route := range []string{chat.route, "GET /v1/models", liteLLM} {
		assert.Equal(t, http.StatusUnauthorized, g.Send(t, route, hello, "Authorization: Bearer other").Status)
	}
	assert.Equal(t, http.StatusForbidden, start(t).Send(t, chat.route, hello, "Origin: null").Status)
	assert.Empty(t, g.received.Take())

	g.Send(t, chat.route, hello, asKim, "Authorization: Bearer own-key")
	g.Send(t, chat.route, hello, asKey)
	t.Setenv(proxying.KeyVariable, "held-key")
	holding := start(t, tokens(t))
	holding.Send(t, chat.route, hello, asKey, "Api-Key: TOKEN")
	got := g.received.Take() + holding.received.Take()
	assert.Regexp(t, "(?s)Bearer own-key.*Bearer held-key", got)
	assert.Equal(t, 3, strings.Count(got, hello))
	assert.NotContains(t, got, "TOKEN")
}

func TestAGatewaysSessionBelongsToItsCaller(t *testing.T) {
	passes := func(g *guarded, headers ...string) bool {
		return g.Send(t, chat.route, fmt.Sprintf(chat.prompt, "once_pre_model_call"), headers...).Status == http.StatusOK
	}
	const first, second = "Acs-Session: 1", "Acs-Session: 2"
	g := start(t, "--session-store", "memory")
	assert.True(t, passes(g, first, "Api-Key: a"))
	assert.False(t, passes(g, first, "Api-Key: a"))
	assert.True(t, passes(g, first, "Api-Key: b"), "one caller spent another's budget")
	assert.False(t, passes(g, "Api-Key: a"), "leaving out the session escaped it")
	assert.False(t, passes(g, second, first, "Api-Key: a"))
	assert.False(t, passes(g, first, "Api-Key: a", "Authorization: Bearer c"), "a key that the provider may ignore made a new caller")

	g = start(t, "--session-store", "memory", "--session-id", "fixed", tokens(t))
	assert.True(t, passes(g, asKim, first, "Api-Key: a"))
	assert.False(t, passes(g, asKim, second, "Api-Key: b"))

	t.Setenv(proxying.KeyVariable, "held-key")
	g = start(t, "--session-store", "memory")
	assert.True(t, passes(g, first, "Api-Key: a"))
	assert.False(t, passes(g, first, "Api-Key: b"), "a key that nobody checks made a new caller")
}

func TestTheGatewayLogsNoContentAndNoKey(t *testing.T) {
	log := testfile.Write(t, t.TempDir(), "audit.jsonl", "")
	g := start(t, "--audit-log", log)
	send := func(request, answer string) {
		g.answers(answer)
		g.Send(t, chat.route+"?key=PRIVATE", request, "Authorization: Bearer PRIVATE")
	}
	for _, verb := range []string{"PRIVATE fail_", "PRIVATE quote_"} {
		send(fmt.Sprintf(chat.prompt, verb+"input"), "{}")
		send(fmt.Sprintf(chat.result, verb+"post_tool_call"), fmt.Sprintf(chat.answer, verb+"output"))
		send(hello, fmt.Sprintf(chat.call, verb+"pre_tool_call"))
	}
	send(`{"tools":[{"function":{"name":"f","parameters":{"type":"object","properties":{"a":{"type":"integer"}}}}}]}`, fmt.Sprintf(chat.call, "PRIVATE"))
	send(hello, `{"PRIVATE":1,"PRIVATE":2}`)
	send(streamed, chunks(`{"PRIVATE":1,"PRIVATE":2}`))
	send(streamed, chunks(`{"PRIVATE":"a"}`, `{"PRIVATE":[1]}`))
	lines, err := os.ReadFile(log)
	require.NoError(t, err)
	for _, text := range []string{string(lines), g.Stderr.Take()} {
		assert.Contains(t, text, "post_tool_call")
		assert.NotContains(t, text, "PRIVATE")
	}
}

const liteLLM = "POST /beta/litellm_basic_guardrail_api"

// LiteLLM can be set to take an HTTP error for an allow.
func TestLiteLLMIsToldToBlockWhatFailsOrCannotBeApplied(t *testing.T) {
	g := start(t)
	const calling = `{"input_type":"response","texts":[],"tool_calls":[{"function":{"name":"f","arguments":"{\"a\":\"%s_pre_tool_call\"}"}}]}`
	for body, action := range map[string]string{
		`{"input_type":"request","texts":["hello"]}`:                          "NONE",
		`{"input_type":"request","texts":["hide_input"]}`:                     "GUARDRAIL_INTERVENED",
		`{"input_type":"request","texts":["deny_input"]}`:                     "BLOCKED",
		`{"input_type":"request","texts":["fail_input"]}`:                     "BLOCKED",
		`{"input_type":"request","texts":[],"tools":[{"name":"hide_input"}]}`: "BLOCKED",
		`{"input_type":"response","texts":["hide_output"]}`:                   "BLOCKED",
		`{"input_type":"other"}`:                                              "BLOCKED",
		`{`:                                                                   "BLOCKED",
		fmt.Sprintf(calling, "deny"):                                          "BLOCKED",
		fmt.Sprintf(calling, "hide"):                                          "BLOCKED",
	} {
		got := g.Send(t, liteLLM, body)
		assert.Equal(t, http.StatusOK, got.Status)
		assert.Equal(t, action, value.MustParse(got.Body).Get("action").Str(), body)
	}
}

// No request or response makes the gateway panic, and a lenient reader finds no denied word in what passes.
func FuzzGateway(f *testing.F) {
	routes := []string{liteLLM}
	for i, a := range apis {
		routes = append(routes, a.route)
		f.Add(uint8(i+1), fmt.Sprintf(a.prompt, `deny\u005finput`), "{}")
		f.Add(uint8(i+1), fmt.Sprintf(a.prompt, "hide_input"), fmt.Sprintf(a.answer, "deny_output"))
		f.Add(uint8(i+1), fmt.Sprintf(a.result, "hide_post_tool_call"), fmt.Sprintf(a.call, "hide_pre_tool_call"))
		f.Add(uint8(i+1), fmt.Sprintf(a.result, "deny_post_tool_call"), fmt.Sprintf(a.call, "deny_pre_tool_call"))
	}
	f.Add(uint8(1), streamed, chunks(`{"content":"hide_output"}`, `{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{}"}}]}`))
	f.Add(uint8(0), `{"input_type":"request","texts":["hide_input"],"structured_messages":[{"role":"tool","content":"hide_input"}]}`, "")
	g := start(f)
	leniently := func(text string) string {
		var read any
		_ = json.Unmarshal([]byte(text), &read)
		return fmt.Sprint(read)
	}
	f.Fuzz(func(t *testing.T, route uint8, request, answer string) {
		g.answers(answer)
		got := g.Send(t, routes[int(route)%len(routes)], request)
		_, sent, _ := strings.Cut(g.received.Take(), "\n")
		require.NotContains(t, leniently(sent), "deny_input")
		if sent != "" && got.Status == http.StatusOK {
			require.NotContains(t, leniently(got.Body), "deny_output")
		}
		require.NotContains(t, g.Stderr.Take(), "panic")
	})
}
