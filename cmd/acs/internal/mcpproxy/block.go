package mcpproxy

import (
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// block is why a tool call stops.
type block struct {
	point  wire.Point
	result wire.Result
	// note tells the model what became of an approval, or of the server.
	note string
	// passOn, if it is set, is an answer for the client in place of all that.
	passOn *jsonrpc.Response
}

func blockOf(point wire.Point, result *wire.Result) *block {
	return &block{point: point, result: *result}
}

func failure(point wire.Point, reason, format string, args ...any) *block {
	return blockOf(point, new(fault.Denial(fault.New(reason, format, args...))))
}

// isForClient reports whether an HTTP server asked for what only the client can give: credentials, or a new session.
func isForClient(response *jsonrpc.Response) bool {
	failed, _ := response.Extra.(*mcplink.Failure)
	return failed != nil && failed.Status != 0 && (!failed.IsServers || failed.Status == http.StatusUnauthorized || failed.Status == http.StatusForbidden)
}

// unanswered returns nil if the server gave a result or an error of the tool's.
func unanswered(response *jsonrpc.Response, err error) *block {
	if err != nil {
		return failure(wire.PreToolCall, wire.RequestInvalid, "the call was cancelled")
	}
	failed, _ := response.Extra.(*mcplink.Failure)
	switch {
	case failed == nil || failed.IsServers && !isForClient(response):
		return nil
	case failed.IsServers:
		// No policy has seen its words.
		response = mcplink.Failed(response.ID, mcplink.Refused(failed.Status))
		response.Extra = failed
	}
	return &block{passOn: response}
}

// Error lets a block come back through the flow as the action's own error.
func (b *block) Error() string { return "blocked at " + string(b.point) }

// blockFrom reads the error of a flow. Nobody could resume a suspended call, so it blocks.
func (c *toolCall) blockFrom(err error) *block {
	if own, isOwn := errors.AsType[*block](err); isOwn {
		return own
	}
	if suspended, isSuspended := errors.AsType[*enforce.SuspendedError](err); isSuspended {
		return blockOf(suspended.Point, &suspended.Result).noting(notApproved)
	}
	blocked, isBlocked := errors.AsType[*enforce.BlockedError](err)
	if !isBlocked {
		return failure(wire.PreToolCall, wire.RequestInvalid, "the call was cancelled")
	}
	b := blockOf(blocked.Point, &blocked.Result)
	switch {
	case blocked.Result.Verdict.Decision != wire.Escalate:
		return b
	case !c.canAsk():
		return b.noting("It needs approval, and this MCP client cannot ask for one (elicitation).")
	}
	return b.noting(notApproved)
}

const notApproved = "It needs approval, which was not given."

func (b *block) noting(note string) *block {
	b.note = note
	return b
}

func (b *block) toolError() value.Value {
	text := proxying.BlockText(b.point, b.result.Verdict)
	if b.note != "" {
		text += "\n" + b.note
	}
	if b.point == wire.PostToolCall {
		// Else a model tries again, and repeats the side effect.
		text += "\nThe tool has run; only its result is withheld."
	}
	return textResult(text).With("isError", value.Bool(true))
}

// errorSaying is for a method whose result has no way to say that it failed.
func errorSaying(result value.Value) *jsonrpc.Response {
	return &jsonrpc.Response{Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: result.Get("content").Index(0).Get("text").Str()}}
}

func textResult(text string) value.Value {
	return value.Object(object{"content": value.Array(value.Object(object{"type": value.String("text"), "text": value.String(text)}))})
}
