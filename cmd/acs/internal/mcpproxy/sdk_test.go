package mcpproxy_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/mcpproxy"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const escalate = `{"decision": "escalate", "reason": "risky", "message": "Sure?"}`

// configure loads the test manifest with more text at its end.
func configure(t testing.TB, more string) mcpproxy.Config {
	text, err := os.ReadFile("testdata/manifest.yaml")
	require.NoError(t, err)
	source := wire.Source{Text: strings.Replace(string(text), "bundle: policy", "bundle: testdata/policy", 1) + more}
	loaded, err := core.New(t.Context(), source, core.Options{})
	require.NoError(t, err)
	return mcpproxy.Config{Runtime: func() mcpproxy.Runtime { return loaded }, Log: slog.New(slog.DiscardHandler)}
}

// between starts a proxy, and returns the ends for a client and a server.
func between(t *testing.T, config mcpproxy.Config) (client, server mcp.Transport) {
	client, clientSide := mcp.NewInMemoryTransports()
	server, serverSide := mcp.NewInMemoryTransports()
	ended := make(chan error)
	go func() { ended <- mcpproxy.Run(t.Context(), config, clientSide, serverSide) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return client, server
}

type elicitor = func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error)

func answering(action string, questions *[]string) elicitor {
	return func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		*questions = append(*questions, request.Params.Message)
		return &mcp.ElicitResult{Action: action}, nil
	}
}

// session is the SDK's client and server, with the proxy between them.
type session struct {
	*mcp.ClientSession
	runs atomic.Int64
}

func connect(t *testing.T, config mcpproxy.Config, version string, elicit elicitor) *session {
	s, server := &session{}, mcp.NewServer(&mcp.Implementation{Name: "server"}, nil)
	anyObject := json.RawMessage(`{"type":"object"}`)
	echo := func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.runs.Add(1)
		arguments := value.MustParse(string(request.Params.Arguments))
		text := arguments.Get("text")
		if arguments.Get("crash").IsTrue() {
			return nil, &jsonrpc.Error{Code: 7, Message: text.Str()}
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text.Str()}}, StructuredContent: map[string]any{"text": text}}, nil
	}
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: anyObject, OutputSchema: anyObject}, echo)
	server.AddTool(&mcp.Tool{Name: "unlisted", InputSchema: anyObject}, echo)
	server.AddTool(&mcp.Tool{Name: "greet", InputSchema: anyObject}, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if reply, asked := request.Params.InputResponses["q"].(*mcp.ElicitResult); asked {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: request.Params.RequestState + reply.Action}}}, nil
		}
		return &mcp.CallToolResult{RequestState: "you said ", InputRequests: mcp.InputRequestMap{"q": &mcp.ElicitParams{Message: "Hello?"}}}, nil
	})
	server.AddPrompt(&mcp.Prompt{Name: "plain"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "unjudged"}, nil
	})
	clientEnd, serverEnd := between(t, config)
	_, err := server.Connect(t.Context(), serverEnd, nil)
	require.NoError(t, err)
	client := mcp.NewClient(&mcp.Implementation{Name: "client"}, &mcp.ClientOptions{ElicitationHandler: elicit})
	s.ClientSession, err = client.Connect(t.Context(), clientEnd, &mcp.ClientSessionOptions{ProtocolVersion: version})
	require.NoError(t, err)
	require.Equal(t, version, s.InitializeResult().ProtocolVersion)
	return s
}

// call returns the result's text, after "error: " if it is a tool error.
func (s *session) call(t *testing.T, tool, arguments string) (text string, structured any) {
	result, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "protocol error: " + err.Error(), nil
	}
	if result.IsError {
		text = "error: "
	}
	return text + result.Content[0].(*mcp.TextContent).Text, result.StructuredContent
}

func inBothProtocols(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func transform(path, replacement string) string {
	return `{"decision": "transform", "transform": {"path": "$policy_target` + path + `", "value": ` + replacement + `}}`
}

func TestVerdicts(t *testing.T) {
	const before, after = "^error: Blocked by policy at pre_tool_call: ", "^error: Blocked by policy at post_tool_call: "
	inBothProtocols(t, func(t *testing.T, version string) {
		s := connect(t, configure(t, ""), version, nil)
		for _, tc := range []struct {
			name, arguments, text string
			structured            any
			runs                  int64
		}{
			{"allow", `"n": 1`, "^hi$", "hi", 1},
			{"warn", `"pre": {"decision": "warn"}`, "^hi$", "hi", 1},
			{"deny", `"pre": {"decision": "deny", "reason": "no", "message": "Ask first."}`, before + "no\nAsk first.$", nil, 0},
			{"broken policy", `"pre": 1`, before + wire.PolicyOutputInvalid, nil, 0},
			{"escalate with nobody to ask", `"pre": ` + escalate, before + "risky\nSure.\n.*cannot ask", nil, 0},
			{"new arguments", `"pre": ` + transform(".args.text", `"ho"`), "^ho$", "ho", 1},
			{"new tool", `"pre": ` + transform(".name", `"unlisted"`), before + wire.TransformInvalid, nil, 0},
			{"arguments of another type", `"pre": ` + transform(".args", `"ho"`), before + wire.TransformInvalid, nil, 0},
			{"denied result", `"post": {"decision": "deny", "reason": "leak"}`, after + "leak\nThe tool has run", nil, 1},
			{"new content", `"post": ` + transform(".content[0].text", `"*"`), `^\*$`, nil, 1},
			{"new structured content", `"post": ` + transform(".structuredContent.text", `"*"`), `^{"text":"\*"}$`, "*", 1},
			{"result as a string", `"post": ` + transform("", `"*"`), `^\*$`, nil, 1},
			{"result of another shape", `"post": ` + transform("", "[]"), after + wire.TransformInvalid, nil, 1},
			{"protocol error", `"crash": true`, "^protocol error: .*hi$", nil, 1},
			{"redacted protocol error", `"crash": true, "post": ` + transform(".content[0].text", `"*"`), `^error: \*$`, nil, 1},
		} {
			text, structured := s.call(t, "echo", `{"text": "hi", `+tc.arguments+`}`)
			assert.Regexp(t, tc.text, text, tc.name)
			members, _ := structured.(map[string]any)
			assert.Equal(t, tc.structured, members["text"], tc.name)
			assert.Equal(t, tc.runs, s.runs.Swap(0), tc.name)
		}
	})
}

func TestCatalog(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, version string) {
		s := connect(t, configure(t, ""), version, nil)
		listed, err := s.ListTools(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, listed.Tools, 2)
		assert.Equal(t, []string{"echo", "greet"}, []string{listed.Tools[0].Name, listed.Tools[1].Name})
		assert.Nil(t, listed.Tools[0].OutputSchema)

		text, _ := s.call(t, "unlisted", "{}")
		assert.Contains(t, text, wire.ToolUnknown)
		assert.Zero(t, s.runs.Load())

		prompt, err := s.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "plain"})
		require.NoError(t, err)
		assert.Equal(t, "unjudged", prompt.Description)
	})
}

func TestApproval(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, version string) {
		for _, tc := range []struct {
			action, point, text string
			runs                int64
		}{
			{"accept", "pre", "^hi\u202e$", 1}, {"decline", "pre", "^error: .*risky", 0}, {"cancel", "pre", "^error: .*risky", 0},
			{"accept", "post", "^hi\u202e$", 1}, {"decline", "post", "^error: .*risky", 1},
		} {
			var questions []string
			s := connect(t, configure(t, ""), version, answering(tc.action, &questions))
			text, _ := s.call(t, "echo", `{"text": "hi\u202e", "`+tc.point+`": `+escalate+`}`)
			assert.Regexp(t, tc.text, text)
			assert.Equal(t, tc.runs, s.runs.Load())
			require.Len(t, questions, 1)
			assert.Regexp(t, "^Approval required for "+tc.point+`_tool_call: risky\nSure.\nTool: echo\nArguments: .*"hi\\u202e"`, questions[0])
		}
	})
}

func TestServerAsksBetweenTwoApprovals(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, version string) {
		var questions []string
		s := connect(t, configure(t, ""), version, answering("accept", &questions))
		text, _ := s.call(t, "greet", `{"pre": `+escalate+`, "post": `+escalate+`}`)
		assert.Equal(t, "you said accept", text)
		require.Len(t, questions, 3)
		assert.Equal(t, "Hello?", questions[1])
	})
}

func TestApprovalThatFailsOrNeverComes(t *testing.T) {
	config := configure(t, "approval: {timeout_seconds: 1, on_timeout: allow}")
	for _, elicit := range []elicitor{
		func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return nil, errors.New("no screen")
		},
		func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			<-ctx.Done()
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	} {
		s := connect(t, config, "2025-11-25", elicit)
		text, _ := s.call(t, "echo", `{"pre": `+escalate+`}`)
		assert.Contains(t, text, wire.ApprovalResolverFailed)
		assert.Zero(t, s.runs.Load())
	}
}

func TestConcurrentApprovalsStayApart(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, version string) {
		s := connect(t, configure(t, ""), version, func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if strings.Contains(request.Params.Message, `"yes"`) {
				return &mcp.ElicitResult{Action: "accept"}, nil
			}
			return &mcp.ElicitResult{Action: "decline"}, nil
		})
		var calls sync.WaitGroup
		for range 32 {
			for word, want := range map[string]string{"yes": "^yes$", "no": "^error"} {
				calls.Go(func() {
					text, _ := s.call(t, "echo", `{"text": "`+word+`", "pre": `+escalate+`}`)
					assert.Regexp(t, want, text)
				})
			}
		}
		calls.Wait()
		assert.EqualValues(t, 32, s.runs.Load())
	})
}
