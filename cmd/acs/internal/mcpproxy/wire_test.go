package mcpproxy_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/mcpproxy"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// end is a client or a server that sends what no SDK would.
type end struct {
	t *testing.T
	mcp.Connection
}

func ends(t *testing.T, config mcpproxy.Config) (client, server end) {
	open := func(transport mcp.Transport) end {
		connection, err := transport.Connect(t.Context())
		require.NoError(t, err)
		return end{t, connection}
	}
	clientEnd, serverEnd := between(t, config)
	return open(clientEnd), open(serverEnd)
}

func (e end) send(format string, args ...any) {
	message, err := jsonrpc.DecodeMessage(fmt.Appendf(nil, `{"jsonrpc": "2.0", `+format+`}`, args...))
	require.NoError(e.t, err)
	require.NoError(e.t, e.Write(e.t.Context(), message))
}

func (e end) receive() value.Value {
	ctx, cancel := context.WithTimeout(e.t.Context(), 30*time.Second)
	defer cancel()
	message, err := e.Read(ctx)
	require.NoError(e.t, err)
	text, err := jsonrpc.EncodeMessage(message)
	require.NoError(e.t, err)
	return value.MustParse(string(text))
}

func (e end) answer(request value.Value, result string) {
	e.send(`"id": %s, "result": %s`, request.Get("id").JSON(), result)
}

// expectNothingElse shows that a marker sent now is the next thing to reach the other end.
func (e end) expectNothingElse(other end) {
	e.send(`"method": "notifications/marker"`)
	assert.Equal(e.t, "notifications/marker", other.receive().Get("method").Str())
}

const callEcho = `"id": 1, "method": "tools/call", "params": {"name": "echo"}`

func TestServerGetsOnlyWhatWasJudged(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	client.send(`"id": 1, "method": "tools/call", "params": {"name": "echo", "Name": "unlisted", "ARGUMENTS": {"a": 1},
		"arguments": {"n": 123456789012345678901234567890}, "_meta": {"progressToken": 4}}`)
	assert.Equal(t, `{"_meta":{"progressToken":4},"arguments":{"n":123456789012345678901234567890},"name":"echo"}`, server.receive().Get("params").JSON())
}

func TestMalformedCallsNeverReachTheServer(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	for params, reason := range map[string]string{
		`{"name": "unlisted", "name": "echo"}`:                          wire.RequestInvalid,
		`{"name": "echo", "arguments": {"a": 1, "a": 2}}`:               wire.RequestInvalid,
		`{"name": "echo", "arguments": "{}"}`:                           wire.RequestInvalid,
		`{"name": "echo", "arguments": {"userId": 1, "userid": 2}}`:     wire.RequestInvalid,
		`{"name": "echo", "arguments": {"ask": 1, "a\u017f\u212a": 2}}`: wire.RequestInvalid,
		`["echo"]`:                                  wire.RequestInvalid,
		`{"name": "echo", "task": {}}`:              wire.AdapterUnsupported,
		`{"name": "echo", "requestState": "acs-X"}`: wire.ApprovalResolverFailed,
	} {
		client.send(`"id": 1, "method": "tools/call", "params": %s`, params)
		assert.Contains(t, client.receive().Get("result").JSON(), reason, params)
	}
	client.send(`"method": "tools/call", "params": {"name": "echo"}`)
	client.send(`"id": 2, "method": "tasks/result", "params": {}`)
	assert.Contains(t, client.receive().Get("error").JSON(), "tasks")
	for _, method := range []string{"Tools/Call", " tools/call", "tools/call\\u0000"} {
		client.send(`"id": 3, "method": "%s", "params": {"name": "unlisted"}`, method)
		assert.Contains(t, client.receive().Get("error").JSON(), "cannot judge", method)
	}
	client.expectNothingElse(server)
}

func TestResultsThatCannotBeJudgedAreWithheld(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	for _, result := range []string{
		`"SECRET"`, `{"content": [], "content": ["SECRET"]}`,
		`{"resultType": "task", "taskId": "SECRET"}`, `{"resultType": "input_required", "content": ["SECRET"]}`,
	} {
		client.send(callEcho)
		server.answer(server.receive(), result)
		got := client.receive().Get("result")
		assert.True(t, got.Get("isError").IsTrue(), result)
		assert.NotContains(t, got.JSON(), "SECRET")
	}
}

func TestOnlyTheProxyAnswersAToolCall(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	client.send(callEcho)
	call := server.receive()
	client.send(`"id": 1, "method": "ping"`)
	assert.Contains(t, client.receive().Get("error").JSON(), "still open")
	server.send(`"id": 1, "result": {"content": ["unjudged"]}`)
	server.expectNothingElse(client)

	client.send(`"method": "notifications/cancelled", "params": {"requestId": 1}`)
	assert.Equal(t, call.Get("id"), server.receive().Get("params").Get("requestId"))
	server.answer(call, `{"content": ["late"]}`)
	server.expectNothingElse(client)
}

func TestApprovalServesOneCall(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	try := func(amount int, state value.Value) {
		client.send(`"id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {"amount": %d, "pre": %s},
			"requestState": %s, "inputResponses": {"acs_approval": {"action": "accept"}},
			"_meta": {%q: "2026-07-28", %q: {"elicitation": {}}}}`,
			amount, escalate, state.JSON(), mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities)
	}
	ask := func() value.Value {
		try(1, value.Null())
		result := client.receive().Get("result")
		require.Equal(t, "input_required", result.Get("resultType").Str(), "an answer given before the question counted")
		return result.Get("requestState")
	}

	try(1000, ask())
	assert.Contains(t, client.receive().JSON(), wire.ApprovalActionMismatch)

	state := ask()
	try(1, state)
	call := server.receive()
	assert.NotContains(t, call.JSON(), "acs_approval")
	server.answer(call, `{"content": []}`)
	assert.Equal(t, `{"content":[],"resultType":"complete"}`, client.receive().Get("result").JSON())

	try(1, state)
	assert.Contains(t, client.receive().JSON(), wire.ApprovalResolverFailed)
	client.expectNothingElse(server)
}

func TestTasksAreNotAdvertised(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	client.send(`"id": "a", "method": "initialize", "params": {}`)
	server.answer(server.receive(), `{"capabilities": {"tasks": {}, "tools": {}}}`)
	assert.JSONEq(t, `{"jsonrpc": "2.0", "id": "a", "result": {"capabilities": {"tools": {}}}}`, client.receive().JSON())
}

func TestListKeepsPagesAndTheOrderOfProperties(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	client.send(`"id": 1, "method": "tools/list"`)
	server.answer(server.receive(), `{"nextCursor": "2", "tools": [null, {"name": "other"}, {"name": "echo", "inputSchema": {"z": 1, "a": 2}}]}`)
	message, err := client.Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, `{"nextCursor":"2","tools":[{"inputSchema":{"z":1,"a":2},"name":"echo"}]}`, string(message.(*jsonrpc.Response).Result))
}

func TestKeyOrderAndDigitsOutlastATransform(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	const kept = `"sort":{"score":-1,"name":1.0},"ratio":0.10000000000000000000010`
	for _, verdict := range []string{`{"decision":"allow"}`, strings.ReplaceAll(transform(".args.text", `"ho"`), " ", "")} {
		client.send(`"id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {%s,"text":"hi","pre":%s}}`, kept, verdict)
		call, err := server.Read(t.Context())
		require.NoError(t, err)
		assert.Contains(t, string(call.(*jsonrpc.Request).Params), kept)
		server.send(`"id": %q, "result": {"structuredContent":{%s},"content":[]}`, call.(*jsonrpc.Request).ID.Raw(), kept)
		answer, err := client.Read(t.Context())
		require.NoError(t, err)
		assert.Contains(t, string(answer.(*jsonrpc.Response).Result), kept)
	}
}

func TestTheApprovalFormNeedsATrue(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	client.send(`"id": "a", "method": "initialize", "params": {"capabilities": {"elicitation": {}}}`)
	server.answer(server.receive(), `{}`)
	client.receive()
	for _, content := range []string{`{"approve": false}`, `{"approve": "true"}`, `{"other": true}`} {
		client.send(`"id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {"pre": %s}}`, escalate)
		form := client.receive()
		assert.Equal(t, `["approve"]`, form.Get("params").Get("requestedSchema").Get("required").JSON())
		client.answer(form, `{"action": "accept", "content": `+content+`}`)
		assert.True(t, client.receive().Get("result").Get("isError").IsTrue(), content)
	}
	client.expectNothingElse(server)
}

func TestHalfAnEmojiIsReplaced(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	client.send(callEcho)
	server.answer(server.receive(), `{"content": [{"type": "text", "text": "cut \ud83d"}]}`)
	assert.Equal(t, "cut \ufffd", client.receive().Get("result").Get("content").Index(0).Get("text").Str())
}

func TestANotificationNeverOvertakesAList(t *testing.T) {
	client, server := ends(t, configure(t, ""))
	for range 200 {
		client.send(`"id": 1, "method": "tools/list"`)
		server.answer(server.receive(), `{"tools": [{"name": "echo"}]}`)
		server.send(`"method": "notifications/tools/list_changed"`)
		require.True(t, client.receive().Get("result").Exists())
		client.receive()
	}
}

func TestResourcesAreJudgedAsATool(t *testing.T) {
	const read = `"id": 1, "method": "resources/read", "params": {"uri": "file:///a", "URI": "file:///b"}`
	config := configure(t, "")
	config.Resources = mcpproxy.Judge
	client, server := ends(t, config)
	client.send(read)
	assert.Contains(t, client.receive().Get("error").JSON(), wire.ToolUnknown)
	client.expectNothingElse(server)

	loaded, err := core.New(t.Context(), wire.Source{Text: `{agent_control_specification_version: 0.3.1-beta,
policies: {a: {type: test, verdict: {decision: allow}}, b: {type: test, verdict: ` + transform(".contents[0].text", `"*"`) + `}},
intervention_points: {pre_tool_call: {policy: {id: a}, policy_target: $.tool_call}, post_tool_call: {policy: {id: b}, policy_target: $.tool_result}}}`}, core.Options{})
	require.NoError(t, err)
	config.Runtime = func() mcpproxy.Runtime { return loaded }
	client, server = ends(t, config)
	client.send(read)
	request := server.receive()
	assert.Equal(t, `{"uri":"file:///a"}`, request.Get("params").JSON())
	server.answer(request, `{"contents": [{"text": "SECRET"}]}`)
	assert.Equal(t, `{"contents":[{"text":"*"}]}`, client.receive().Get("result").JSON())
}
