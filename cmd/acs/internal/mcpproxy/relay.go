package mcpproxy

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire/value"
)

const (
	methodDiscover     = "server/discover"
	methodListTools    = "tools/list"
	methodCallTool     = "tools/call"
	methodToolsChanged = "notifications/tools/list_changed"
	methodReadResource = "resources/read"
	methodGetPrompt    = "prompts/get"
	methodSubscribe    = "subscriptions/listen"
	methodElicit       = "elicitation/create"
)

// Treatment is what becomes of a server's resources, or of its prompts.
type Treatment string

// The zero Treatment is Pass.
const (
	Pass  Treatment = "pass"
	Judge Treatment = "judge"
	Off   Treatment = "off"
)

// relay passes on one side's request or notification as it is, and the answer after any edit of its result.
func relay(ctx context.Context, from, to *peer, request *jsonrpc.Request, edit func(json.RawMessage) (json.RawMessage, error)) {
	to.ask(ctx, request, func(response *jsonrpc.Response) {
		if edit != nil && response.Error == nil {
			var err error
			if response.Result, err = edit(response.Result); err != nil {
				response = mcplink.Failed(request.ID, err.Error())
			}
		}
		from.tell(mcplink.WithOrigin(ctx, response.Extra), response)
	})
}

func (p *proxy) fromServer(ctx context.Context, request *jsonrpc.Request) {
	p.server.heard.Store(new(time.Now()))
	switch {
	case isTask(request.Method):
		refuse(ctx, p.server, request, jsonrpc.CodeMethodNotFound, noTasks)
		return
	case request.Method == mcplink.MethodCancelled:
		p.client.forget(cancelledID(request.Params))
	case request.Method == methodToolsChanged:
		p.listed.forget()
	}
	relay(ctx, p.server, p.client, request, nil)
}

func (p *proxy) fromClient(ctx context.Context, request *jsonrpc.Request) {
	// A lenient server could take "Tools/Call" for a call.
	method := request.Method
	feature, _, _ := strings.Cut(proxying.Folded(strings.TrimSpace(method)), "/")
	treatment := map[string]Treatment{"tools": Judge, "resources": p.Resources, "prompts": p.Prompts}[feature]
	switch {
	case request.IsCall() && (p.server.owes(request.ID) || p.lookup(request.ID) != nil):
		refuse(ctx, p.client, request, jsonrpc.CodeInvalidRequest, "this id belongs to a request that is still open")
	case isTask(method):
		refuse(ctx, p.client, request, jsonrpc.CodeMethodNotFound, noTasks)
	case treatment == Off || feature == "completion" && !p.completes():
		refuse(ctx, p.client, request, jsonrpc.CodeMethodNotFound, "acs mcp-proxy has this turned off")
	case treatment == Judge && (method == methodCallTool || method == methodReadResource || method == methodGetPrompt):
		p.startCall(ctx, request)
	case method == methodListTools:
		relay(ctx, p.client, p.server, request, p.visibleTools)
	case treatment == Judge && !namesOnly[method]:
		refuse(ctx, p.client, request, jsonrpc.CodeMethodNotFound, "acs mcp-proxy cannot judge this method")
	case method == mcplink.MethodInitialize || method == methodDiscover:
		if params, err := value.Parse(request.Params); err == nil && method == mcplink.MethodInitialize {
			p.clientElicits.Store(elicitsForms(params.Get("capabilities")))
		}
		relay(ctx, p.client, p.server, request, p.withoutRefused)
	case method == mcplink.MethodCancelled:
		id := cancelledID(request.Params)
		if x := p.lookup(id); x != nil {
			x.cancel()
			return
		}
		p.server.forget(id)
		fallthrough
	default:
		relay(ctx, p.client, p.server, request, nil)
	}
}

// namesOnly are the methods of resources and prompts that bring none of their content.
var namesOnly = map[string]bool{
	"resources/list": true, "resources/templates/list": true, "resources/subscribe": true, "resources/unsubscribe": true, "prompts/list": true,
}

// completes is false unless both pass, since a completion is a server's data about one of them.
func (p *proxy) completes() bool {
	return p.Resources != Off && p.Resources != Judge && p.Prompts != Off && p.Prompts != Judge
}

func refuse(ctx context.Context, asker *peer, request *jsonrpc.Request, code int64, message string) {
	if request.IsCall() {
		asker.tell(ctx, &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: code, Message: message}})
	}
}

func cancelledID(params json.RawMessage) jsonrpc.ID {
	parsed, _ := value.Parse(params)
	return mcplink.IDOf(parsed.Get("requestId"))
}

// A task delivers a tool's result by other messages, which would go unjudged.
const (
	noTasks        = "acs mcp-proxy does not support tasks"
	tasksExtension = "io.modelcontextprotocol/tasks"
)

func isTask(method string) bool {
	return strings.HasPrefix(strings.TrimPrefix(proxying.Folded(strings.TrimSpace(method)), "notifications/"), "tasks")
}

// withoutRefused takes out of a server's capabilities those that the proxy refuses.
func (p *proxy) withoutRefused(result json.RawMessage) (json.RawMessage, error) {
	_, parsed, err := proxying.ParseMended(result)
	if err != nil {
		return nil, errUnreadable
	}
	for name, isRefused := range map[string]bool{"tasks": true, "resources": p.Resources == Off, "prompts": p.Prompts == Off, "completions": !p.completes()} {
		if isRefused {
			parsed = without(parsed, "capabilities", name)
		}
	}
	return json.RawMessage(without(parsed, "capabilities", "extensions", tasksExtension).JSON()), nil
}

// without removes the member at a path, if it is there.
func without(from value.Value, path ...string) value.Value {
	member := from.Get(path[0])
	switch {
	case !member.Exists():
		return from
	case len(path) == 1:
		return from.With(path[0], value.Value{})
	}
	return from.With(path[0], without(member, path[1:]...))
}
