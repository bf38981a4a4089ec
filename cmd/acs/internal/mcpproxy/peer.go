package mcpproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/wire/value"
)

// peer is the client or the server, with the requests that it has yet to answer.
// An answer to anything else is dropped, so a server cannot answer a tool call
// behind the proxy's back.
type peer struct {
	mcp.Connection
	mu sync.Mutex
	// owed holds a channel for the proxy's own requests, and nil for relayed ones.
	owed map[jsonrpc.ID]chan *jsonrpc.Response
}

func newPeer(connection mcp.Connection) *peer {
	return &peer{Connection: connection, owed: map[jsonrpc.ID]chan *jsonrpc.Response{}}
}

func (p *peer) expect(id jsonrpc.ID, answered chan *jsonrpc.Response) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owed[id] = answered
}

func (p *peer) forget(id jsonrpc.ID) (answered chan *jsonrpc.Response, wasOwed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answered, wasOwed = p.owed[id]
	delete(p.owed, id)
	return answered, wasOwed
}

func (p *peer) owes(id jsonrpc.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, owed := p.owed[id]
	return owed
}

// relay passes on the other side's request or notification as it is.
func (p *peer) relay(ctx context.Context, request *jsonrpc.Request) error {
	if request.IsCall() {
		p.expect(request.ID, nil)
	}
	return p.Write(ctx, request)
}

// deliver takes this peer's response to whoever asked.
func (p *peer) deliver(ctx context.Context, response *jsonrpc.Response, other *peer) error {
	switch answered, owed := p.forget(response.ID); {
	case answered != nil:
		answered <- response
	case owed:
		return other.Write(ctx, response)
	}
	return nil
}

// call sends a request of the proxy's own. Its id is random, so the other side
// can neither collide with it nor ask for an approval in its name.
func (p *peer) call(ctx context.Context, method string, params json.RawMessage) (*jsonrpc.Response, error) {
	name := "acs-" + rand.Text()
	id, _ := jsonrpc.MakeID(name) // Any string is an id.
	answered := make(chan *jsonrpc.Response, 1)
	p.expect(id, answered)
	defer p.forget(id)
	if err := p.Write(ctx, &jsonrpc.Request{ID: id, Method: method, Params: params}); err != nil {
		return nil, err
	}
	select {
	case response := <-answered:
		return response, nil
	case <-ctx.Done():
		// Best effort: the peer may be why the context ended.
		_ = p.Write(context.WithoutCancel(ctx), &jsonrpc.Request{Method: methodCancelled, Params: raw(object{"requestId": value.String(name)})})
		return nil, ctx.Err()
	}
}

type object = map[string]value.Value

// raw encodes the members that exist.
func raw(members object) json.RawMessage { return json.RawMessage(value.Object(members).JSON()) }
