package mcpproxy

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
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
	// origin is that of the latest try, or nil.
	origin *mcplink.Origin
}

type retry struct {
	id     jsonrpc.ID
	params value.Value
	origin *mcplink.Origin
}

// start handles a request beside the relay. One without an id is dropped, since a
// lenient server might act on it.
func (p *proxy) start(ctx context.Context, request *jsonrpc.Request, handle func(context.Context, *exchange)) {
	if !request.IsCall() || p.handling.Load() >= maxOpenRequests {
		refuse(ctx, p.client, request, jsonrpc.CodeInternalError, "acs mcp-proxy has too many open requests")
		return
	}
	p.handling.Add(1)
	x := &exchange{proxy: p, id: request.ID, retried: make(chan retry, 1), origin: mcplink.OriginOf(ctx)}
	ctx, x.cancel = context.WithCancel(ctx)
	p.mu.Lock()
	p.open[x.id] = x
	p.mu.Unlock()
	go func() {
		defer p.handling.Add(-1)
		defer x.cancel()
		defer x.release()
		handle(ctx, x)
	}()
}

func (p *proxy) lookup(id jsonrpc.ID) *exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open[id]
}

// release frees the request's id for the client to use again. It returns the invalid id if that has been answered.
func (x *exchange) release() (id jsonrpc.ID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.open[x.id] == x {
		id = x.id
		delete(x.open, id)
	}
	x.id = jsonrpc.ID{}
	return id
}

// answer gives a response the request's id and sends it, unless the request was cancelled or none is open.
func (x *exchange) answer(ctx context.Context, response *jsonrpc.Response) {
	if response.ID = x.release(); response.ID.IsValid() && ctx.Err() == nil {
		x.client.tell(ctx, response)
	}
}

var errNoAnswer = errors.New("no answer in time")

// askByRetry answers the open request with input requests, and returns the params
// of the client's retry, which becomes the open request. It waits until ctx ends.
func (x *exchange) askByRetry(ctx context.Context, inputRequests value.Value) (value.Value, error) {
	state := "acs-" + rand.Text()
	x.mu.Lock()
	x.parked[state] = x
	x.mu.Unlock()
	x.answer(ctx, &jsonrpc.Response{Result: raw(object{"resultType": value.String(inputRequired), "inputRequests": inputRequests, "requestState": value.String(state)})})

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
	x.id, x.origin = again.id, again.origin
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
