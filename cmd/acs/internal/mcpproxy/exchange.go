package mcpproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/libacs/libacs/wire/value"
)

// A person gets this long to answer, unless the manifest's approval section says otherwise.
const defaultPatience = 10 * time.Minute

// exchange is the handling of one client request. From protocol 2026-07-28, a tool
// call that needs input is answered with a question and then retried; one exchange
// spans those retries, so an approval is used once and no tool runs twice.
type exchange struct {
	*proxy
	cancel context.CancelFunc
	// id is the request to answer. It is invalid while the exchange is parked.
	id      jsonrpc.ID
	retried chan retry
}

type retry struct {
	id     jsonrpc.ID
	params value.Value
}

// start handles a request beside the relay. One without an id is dropped, since a
// lenient server might act on it.
func (p *proxy) start(ctx context.Context, request *jsonrpc.Request, handle func(context.Context, *exchange)) error {
	if !request.IsCall() {
		return nil
	}
	select {
	case p.slots <- struct{}{}:
	default:
		return refuse(ctx, p.client, request, jsonrpc.CodeInternalError, "acs mcp-proxy has too many open requests")
	}
	x := &exchange{proxy: p, id: request.ID, retried: make(chan retry, 1)}
	ctx, x.cancel = context.WithCancel(ctx)
	p.mu.Lock()
	p.open[x.id] = x
	p.mu.Unlock()
	go func() {
		defer func() { <-p.slots }()
		defer x.cancel()
		defer x.release()
		handle(ctx, x)
	}()
	return nil
}

func (p *proxy) lookup(id jsonrpc.ID) *exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open[id]
}

// release frees the request's id for the client to use again, and returns it.
func (x *exchange) release() (id jsonrpc.ID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	id, x.id = x.id, jsonrpc.ID{}
	delete(x.open, id)
	return id
}

// answer sends a result or a failure, unless the request was cancelled or none is open.
func (x *exchange) answer(ctx context.Context, result json.RawMessage, failure error) {
	if id := x.release(); id.IsValid() && ctx.Err() == nil {
		// A client that has gone is noticed by its reader.
		_ = x.client.Write(ctx, &jsonrpc.Response{ID: id, Result: result, Error: failure})
	}
}

// forward has the server answer a request, and edits its result.
func (x *exchange) forward(ctx context.Context, request *jsonrpc.Request, edit func(json.RawMessage) (json.RawMessage, error)) {
	response, err := x.server.call(ctx, request.Method, request.Params)
	if err == nil && response.Error != nil {
		x.answer(ctx, nil, response.Error)
		return
	}
	var result json.RawMessage
	if err == nil {
		result, err = edit(response.Result)
	}
	if err != nil {
		x.answer(ctx, nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the MCP server gave no readable answer to " + request.Method})
		return
	}
	x.answer(ctx, result, nil)
}

var errNoAnswer = errors.New("no answer in time")

// askByRetry answers the open request with input requests, and returns the params
// of the client's retry, which becomes the open request. It waits until ctx ends.
func (x *exchange) askByRetry(ctx context.Context, inputRequests value.Value) (value.Value, error) {
	state := "acs-" + rand.Text()
	x.mu.Lock()
	x.parked[state] = x
	x.mu.Unlock()
	x.answer(ctx, raw(object{"resultType": value.String(inputRequired), "inputRequests": inputRequests, "requestState": value.String(state)}), nil)

	var again retry
	select {
	case again = <-x.retried:
	case <-ctx.Done():
		if x.unpark(state) != nil {
			return value.Value{}, errNoAnswer
		}
		// The retry came at the last moment, and is on its way.
		again = <-x.retried
	}
	x.id = again.id
	return again.params, nil
}

// unpark gives a parked exchange to the first caller only.
func (p *proxy) unpark(state string) *exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	x := p.parked[state]
	delete(p.parked, state)
	return x
}

// deliverRetry hands a retry to the exchange that waits for it, if there is one.
func (p *proxy) deliverRetry(state string, again retry) bool {
	x := p.unpark(state)
	if x == nil {
		return false
	}
	p.mu.Lock()
	p.open[again.id] = x
	p.mu.Unlock()
	x.retried <- again
	return true
}
