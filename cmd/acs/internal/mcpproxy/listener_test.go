package mcpproxy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/mcpproxy"
	"github.com/libacs/libacs/cmd/acs/internal/serve/servetest"
	"github.com/libacs/libacs/internal/testfile"
)

// listening is a proxy that speaks HTTP to its clients, and to a server that gives one answer to every call.
type listening struct {
	*servetest.Server
	// answer has ID in place of the call's id.
	answer atomic.Pointer[servetest.Reply]
	// calls has the headers and the body of each tool call that reached the server.
	calls servetest.Log
}

func listen(t testing.TB, flags ...string) *listening {
	l := &listening{}
	l.answers(http.StatusOK, `{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(body, &request) != nil || request.ID == nil {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		answer := &servetest.Reply{Status: http.StatusOK, Body: `{"jsonrpc":"2.0","id":ID,"result":{"tools":[
			{"name":"echo","inputSchema":{"properties":{"to":{"x-mcp-header":"To"}}}}]}}`}
		if strings.EqualFold(request.Method, "tools/call") {
			fmt.Fprintf(&l.calls, "%v\n%s", r.Header, body)
			answer = l.answer.Load()
		}
		if strings.HasPrefix(answer.Body, "data:") {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(answer.Status)
		_, _ = io.WriteString(w, strings.ReplaceAll(answer.Body, "ID", string(request.ID)))
	}))
	t.Cleanup(server.Close)
	l.Server = servetest.Start(t, mcpproxy.Command(), append(flags, "testdata/manifest.yaml", "--upstream", server.URL)...)
	return l
}

func (l *listening) answers(status int, body string) {
	l.answer.Store(&servetest.Reply{Status: status, Body: body})
}

// initialize returns the header of a new session.
func (l *listening) initialize(t testing.TB, headers ...string) string {
	id := l.Send(t, post, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}`, headers...).Header.Get("Mcp-Session-Id")
	require.NotEmpty(t, id)
	return "Mcp-Session-Id: " + id
}

const (
	post, echo       = "POST /mcp", `{"jsonrpc":"2.0",` + callEcho + `}`
	asKim, asMallory = "Authorization: Bearer TOKEN-of-kim-0123456", "Authorization: Bearer TOKEN-of-mallory-0123"
)

func tokens(t *testing.T) string {
	return "--token-file=" + testfile.Write(t, t.TempDir(), "tokens", "kim: TOKEN-of-kim-0123456\nmallory: TOKEN-of-mallory-0123")
}

func TestTheProxysTokenIsCheckedAndKeptFromTheServer(t *testing.T) {
	l := listen(t, tokens(t))
	session := l.initialize(t, asKim)
	assert.Equal(t, http.StatusUnauthorized, l.Send(t, post, echo, session).Status)
	assert.Empty(t, l.calls.Take())

	l.Send(t, post, echo, session, asKim)
	l.Send(t, post, echo, session, "Acs-Token: TOKEN-of-kim-0123456", "Authorization: Bearer the-servers")
	got := l.calls.Take()
	assert.Regexp(t, "(?s)tools/call.*Bearer the-servers", got)
	assert.NotContains(t, got, "TOKEN")
}

func TestNoCallerCanUseOrEndAnothersSession(t *testing.T) {
	l := listen(t, tokens(t), "--session-store", "memory", "--max-connections", "1")
	session := l.initialize(t, asKim)
	for _, route := range []string{post, "DELETE /mcp"} {
		assert.Equal(t, http.StatusNotFound, l.Send(t, route, echo, session, asMallory).Status)
	}
	crowding := l.Send(t, post, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}`, asMallory)
	assert.Equal(t, http.StatusServiceUnavailable, crowding.Status)
	assert.Empty(t, l.calls.Take())
	assert.Equal(t, http.StatusOK, l.Send(t, post, echo, session, asKim).Status)
}

// A router behind the proxy may go by the headers alone.
func TestHeadersSayOnlyWhatWasJudged(t *testing.T) {
	l := listen(t)
	send := func(verdict string, headers ...string) string {
		l.Send(t, post, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"to":"kim","pre":`+verdict+`},
			"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`, append(headers, "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call")...)
		return l.calls.Take()
	}
	assert.Empty(t, send(`{"decision":"allow"}`, "Mcp-Name: other"))
	assert.Empty(t, send(`{"decision":"allow"}`, "Mcp-Name: echo", "Mcp-Param-To: other"))
	got := send(transform(".args.to", `"sam"`), "Mcp-Name: echo", "Mcp-Param-To: kim", "Mcp-Param-More: other", "Mcp_name: other")
	assert.Contains(t, got, "Mcp-Param-To:[sam]")
	assert.NotContains(t, got, "other")
}

func TestAServersHTTPErrorCarriesNothingUnjudged(t *testing.T) {
	l := listen(t)
	session := l.initialize(t)
	for _, status := range []int{http.StatusTemporaryRedirect, http.StatusUnauthorized, http.StatusInternalServerError} {
		for _, answer := range []string{"PRIVATE", `{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":"PRIVATE"}}`} {
			l.answers(status, answer)
			got := l.Send(t, post, withholding, session)
			assert.NotContains(t, got.Body, "PRIVATE", status)
			assert.Empty(t, got.Header.Get("Location"))
			assert.Equal(t, 1, strings.Count(l.calls.Take(), "tools/call"))
		}
	}
}

const withholding = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"post":{"decision":"deny"}}}}`

// No message makes the proxy panic. A server that ignores case gets no call that is denied, and a client no such result.
func FuzzMCPMessages(f *testing.F) {
	for _, answer := range []string{
		`{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"§"}],"structuredContent":{"b":1.0,"a":"\ud83d"}}}`,
		`[{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":"§","data":[1]}}]`,
		"data: junk\n\ndata: {\"jsonrpc\":\"2.0\",\ndata: \"id\":ID,\"result\":{\"resultType\":\"task\"}}\n\n",
	} {
		f.Add(withholding, answer)
		f.Add(strings.Replace(withholding, `{"decision":"deny"}`, transform(".content[0].text", `"*"`), 1), answer)
		f.Add(strings.Replace(withholding, "post", "pre", 1), answer)
	}
	l := listen(f, "--upstream-timeout", "5s")
	f.Fuzz(func(t *testing.T, request, answer string) {
		session := l.initialize(t)
		defer l.Send(t, "DELETE /mcp", "", session)
		l.answers(http.StatusOK, answer)
		got := l.Send(t, post, request, session).Body
		var call struct {
			Params struct {
				Name      string
				Arguments map[string]any
			}
		}
		if _, sent, wasCalled := strings.Cut(l.calls.Take(), "\n"); wasCalled && json.Unmarshal([]byte(sent), &call) == nil {
			const deny = "map[decision:deny]"
			require.Contains(t, []string{"echo", "greet"}, call.Params.Name)
			require.NotEqual(t, deny, fmt.Sprint(call.Params.Arguments["pre"]))
			// A server's own requests and notifications pass unjudged.
			if fmt.Sprint(call.Params.Arguments["post"]) == deny && !strings.Contains(got, `"method"`) && !strings.Contains(request, "§") {
				require.NotContains(t, got, "§")
			}
		}
		require.NotContains(t, l.Stderr.Take(), "panic")
	})
}
