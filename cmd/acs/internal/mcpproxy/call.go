package mcpproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// The types of a result, from protocol 2026-07-28.
const (
	complete      = "complete"
	inputRequired = "input_required"
)

// toolCall is one tools/call, from its judging to its answer. Reading a resource or
// getting a prompt is judged as a call of a tool that has the method's name.
type toolCall struct {
	*exchange
	runtime Runtime
	method  string
	// auditID ties its lines together, since a client's own ids repeat.
	auditID string
	// params are those of the client's latest try.
	params value.Value
	// asked and answered are the first try's params and the server's result, as they were spelt.
	asked, answered spelling
	// schema is the tool's input schema, if the proxy has had to learn it.
	schema value.Value
	// protocolError is set if the server answered with one, and then says how it came.
	protocolError *jsonrpc.Response
}

type spelling struct {
	text   []byte
	parsed value.Value
}

func (s spelling) of(now value.Value) json.RawMessage { return respell.Like(s.text, s.parsed, now) }

func (p *proxy) startCall(ctx context.Context, request *jsonrpc.Request) {
	params, err := value.Parse(request.Params)
	state := params.Get("requestState")
	if state.IsSet() && request.IsCall() && p.deliverRetry(state.Str(), retry{request.ID, params, mcplink.OriginOf(ctx)}) {
		return
	}
	p.start(ctx, request, func(ctx context.Context, x *exchange) {
		c := toolCall{exchange: x, runtime: p.Runtime(), method: request.Method, auditID: rand.Text(), params: params, asked: spelling{request.Params, params}}
		arguments, blocked := c.admit(ctx, err)
		if blocked == nil {
			blocked = c.run(ctx, arguments)
		} else if blocked.passOn == nil {
			c.audit(c.runtime, c.auditID, value.Object(object{"name": value.String(c.name()), "args": c.arguments()}), blocked)
		}
		if blocked != nil {
			c.stop(ctx, blocked)
		}
	})
}

func (c *toolCall) isTool() bool { return c.method == methodCallTool }

func (c *toolCall) name() string {
	if c.isTool() {
		return c.params.Get("name").Str()
	}
	return c.method
}

func (c *toolCall) arguments() value.Value {
	switch given := c.params.Get("arguments"); {
	case c.method == methodReadResource:
		return value.Object(object{"uri": c.params.Get("uri")})
	case c.method == methodGetPrompt:
		return value.Object(object{"name": c.params.Get("name"), "arguments": given})
	case given.IsSet():
		return given
	}
	return value.Object(nil)
}

func (c *toolCall) meta() value.Value {
	return without(c.params.Get("_meta"), mcp.MetaKeyClientCapabilities, "extensions", tasksExtension)
}

// admit returns the arguments to judge, or what blocks the call before that.
func (c *toolCall) admit(ctx context.Context, parseErr error) (arguments value.Value, blocked *block) {
	offered := catalogOf(c.runtime)
	switch arguments = c.arguments(); {
	case parseErr != nil:
		blocked = failure(wire.PreToolCall, wire.RequestInvalid, "the call's params: %v", parseErr)
	case c.isTool() && c.params.Get("name").Kind() != value.KindString || arguments.Kind() != value.KindObject:
		blocked = failure(wire.PreToolCall, wire.RequestInvalid, "a call needs a name, and an object as its arguments")
	case repeatsName(arguments):
		blocked = failure(wire.PreToolCall, wire.RequestInvalid, "two arguments have names that differ only in case")
	case c.params.Get("task").IsSet():
		blocked = failure(wire.PreToolCall, wire.AdapterUnsupported, noTasks)
	case c.params.Get("requestState").IsSet():
		blocked = failure(wire.PreToolCall, wire.ApprovalResolverFailed, "no call waits on the retry's requestState").
			noting("The request for input has expired, or was already answered. The tool may have run.")
	case !offered.lists(c.name()):
		blocked = failure(wire.PreToolCall, wire.ToolUnknown, "the tool is not in the manifest's catalog")
	case c.isTool():
		blocked = c.checkDefinition(ctx)
	}
	places, _ := offered.Manifest.Tools[c.name()].Get(pathsKey).AsStrings()
	if blocked != nil || c.IsRemote || len(places) == 0 {
		return arguments, blocked
	}
	resolved, err := withPathsResolved(arguments, places)
	if err != nil {
		return arguments, failure(wire.PreToolCall, wire.RequestInvalid, "%v", err)
	}
	return resolved, nil
}

// checkDefinition holds the call to the tool's pin, and its headers to its body.
func (c *toolCall) checkDefinition(ctx context.Context) *block {
	mirrored := cmp.Or(c.origin, &mcplink.Origin{}).Mirrored
	if c.Pins == nil && len(mirrored) == 0 && (!c.IsRemote || !c.retries()) {
		return nil
	}
	approves, err := c.readPins()
	if err != nil {
		return failure(wire.PreToolCall, wire.ManifestInvalid, "the pins cannot be read")
	}
	definitions, err := c.definitions(ctx)
	if refusal, isRefusal := errors.AsType[mcplink.AnswerError](err); isRefusal && isForClient(refusal.Response) {
		return unanswered(refusal.Response, nil)
	}
	switch isChanged := func(tool value.Value) bool { return !approves(tool) }; {
	case c.Pins != nil && err != nil:
		return failure(wire.PreToolCall, wire.ToolUnknown, "the MCP server did not list its tools, so the pin cannot be checked")
	case c.Pins != nil && definitions == nil:
		return failure(wire.PreToolCall, wire.ToolUnknown, "the MCP server does not list the tool")
	case slices.ContainsFunc(definitions, isChanged):
		return unpinned()
	case definitions != nil:
		c.schema = definitions[0].Get("inputSchema")
	}
	want := http.Header{}
	mcplink.MirrorArguments(want, c.schema, c.arguments())
	for name := range want {
		if !mcplink.Agrees(mirrored[name], want.Get(name)) {
			return failure(wire.PreToolCall, wire.RequestInvalid, "an Mcp-Param header is not the argument that it repeats")
		}
	}
	return nil
}

// repeatsName finds a pair such as userId and userid. A policy would judge one, and
// a server that ignores case, as Go's JSON decoder does, could act on the other.
func repeatsName(arguments value.Value) bool {
	seen := map[string]bool{}
	for name := range arguments.Members() {
		folded := proxying.Folded(name)
		if seen[folded] {
			return true
		}
		seen[folded] = true
	}
	return false
}

// run answers the call, or returns what blocks it.
func (c *toolCall) run(ctx context.Context, arguments value.Value) *block {
	guard := c.Guard(c.runtime, c.Caller, c.SessionID, c.auditID)
	guard.MCP, guard.Resolver, guard.ApprovalTimeout, guard.Observe = c.isTool(), c.askUser, defaultPatience, c.logAnswer
	var result value.Value
	released, err := enforce.Tool(ctx, guard, c.name(), arguments, func(ctx context.Context, judged value.Value) (value.Value, error) {
		var blocked *block
		if result, blocked = c.execute(mcplink.WithSchema(ctx, c.schema), judged); blocked != nil {
			return result, blocked
		}
		return result, nil
	})
	switch {
	case err != nil:
		return c.blockFrom(err)
	case released == result && c.protocolError != nil:
		c.answer(ctx, c.protocolError)
	case !c.isTool() && c.protocolError != nil:
		c.answer(ctx, errorSaying(released))
	case released.Kind() != value.KindObject:
		return failure(wire.PostToolCall, wire.TransformInvalid, "a transformed result must stay an object")
	default:
		c.finish(ctx, without(released, "resultType"))
	}
	return nil
}

// execute calls the server with params built afresh, so that it reads nothing but
// what was judged: not a second "Name", say, which some JSON decoders would prefer.
// A protocol error can quote data too, so it is returned as a result to judge.
func (c *toolCall) execute(ctx context.Context, arguments value.Value) (result value.Value, blocked *block) {
	if arguments.Kind() != value.KindObject {
		return result, failure(wire.PreToolCall, wire.TransformInvalid, "the arguments of an MCP tool must stay an object")
	}
	params := arguments
	if c.isTool() {
		params = value.Object(object{"name": c.params.Get("name"), "arguments": arguments})
	}
	for {
		response, err := c.server.call(mcplink.WithOrigin(ctx, c.origin), c.method, c.asked.of(params.With("_meta", c.meta())))
		if blocked := unanswered(response, err); blocked != nil {
			return result, blocked
		}
		if protocolError, failed := errors.AsType[*jsonrpc.Error](response.Error); failed {
			c.protocolError = &jsonrpc.Response{Extra: response.Extra}
			result, c.protocolError.Error = readProtocolError(protocolError)
			return result, nil
		}
		c.answered.text, result, err = proxying.ParseMended(response.Result)
		switch kind := result.Get("resultType"); {
		case err != nil || result.Kind() != value.KindObject:
			return result, failure(wire.PostToolCall, wire.RequestInvalid, "the tool's result is not a well-formed JSON object")
		case !kind.IsSet() || kind.Str() == complete:
			c.answered.parsed = result
			return without(result, "resultType"), nil
		case kind.Str() != inputRequired || !c.retries():
			return result, failure(wire.PostToolCall, wire.AdapterUnsupported, "the tool's result has a resultType that cannot be judged")
		}
		waiting, cancel := context.WithTimeout(ctx, defaultPatience)
		responses, err := c.askAgain(waiting, result.Get("inputRequests"))
		cancel()
		if err != nil {
			return result, failure(wire.PreToolCall, wire.RequestInvalid, "the server's request for input: %v", err)
		}
		params = params.With("inputResponses", responses).With("requestState", result.Get("requestState"))
	}
}

// readProtocolError returns the error as a result, and with only what that result holds.
func readProtocolError(given *jsonrpc.Error) (value.Value, *jsonrpc.Error) {
	result := textResult(given.Message).With("isError", value.Bool(true))
	kept := &jsonrpc.Error{Code: given.Code, Message: given.Message}
	if data, err := value.Parse(given.Data); err == nil {
		result, kept.Data = result.With("structuredContent", data), given.Data
	}
	return result, kept
}

// retries reports whether the client speaks a protocol version in which it gives
// input by retrying the call.
func (c *toolCall) retries() bool { return mcplink.VersionOf(c.params) >= mcplink.StatelessVersion }

func (c *toolCall) finish(ctx context.Context, result value.Value) {
	if c.retries() {
		result = result.With("resultType", value.String(complete))
	}
	c.answer(ctx, &jsonrpc.Response{Result: c.answered.of(result)})
}
