package mcpproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/wire/value"
)

// peer is the client or the server, with the requests that it has yet to answer.
// An answer to anything else is dropped, so a server cannot answer a tool call
// behind the proxy's back.
type peer struct {
	mcp.Connection
	name string
	// patience, unless it is zero, is how long an answer may take after the peer was last heard.
	patience time.Duration
	heard    atomic.Pointer[time.Time]
	mu       sync.Mutex
	// owed is nil once the peer has gone.
	owed map[jsonrpc.ID]debt
}

type debt struct {
	// take runs before the peer's next message is read, so what it passes on stays in order.
	take func(*jsonrpc.Response)
	// isEndless is set for a subscription.
	isEndless bool
	overdue   *time.Timer
}

func newPeer(name string, connection mcp.Connection, patience time.Duration) *peer {
	return &peer{Connection: connection, name: name, patience: patience, owed: map[jsonrpc.ID]debt{}}
}

// ask sends a request or a notification. A request's answer, or an error in its place, goes to take.
func (p *peer) ask(ctx context.Context, request *jsonrpc.Request, take func(*jsonrpc.Response)) {
	p.mu.Lock()
	hasGone := p.owed == nil
	if request.IsCall() && !hasGone {
		owed, id := debt{take: take, isEndless: request.Method == methodSubscribe}, request.ID
		if p.patience > 0 && !owed.isEndless {
			owed.overdue = time.AfterFunc(p.patience, func() { p.chase(context.WithoutCancel(ctx), id) })
		}
		p.owed[id] = owed
	}
	p.mu.Unlock()
	switch {
	case hasGone && request.IsCall():
		take(mcplink.Failed(request.ID, p.name+" has ended"))
	case !hasGone && p.Write(ctx, request) != nil:
		p.deliver(mcplink.Failed(request.ID, p.name+" cannot be written to"))
	}
}

// chase gives up on an answer, unless the peer has shown of late that it is at work.
func (p *peer) chase(ctx context.Context, id jsonrpc.ID) {
	if heard := p.heard.Load(); heard == nil || time.Since(*heard) >= p.patience {
		p.deliver(mcplink.Failed(id, p.name+" was silent for longer than --upstream-timeout; the call may still run"))
		p.ask(ctx, cancellationOf(id), nil)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if overdue := p.owed[id].overdue; overdue != nil {
		overdue.Reset(p.patience - time.Since(*p.heard.Load()))
	}
}

// forget returns nil if the peer owes no such answer.
func (p *peer) forget(id jsonrpc.ID) func(*jsonrpc.Response) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.owed, id)
	if overdue := p.owed[id].overdue; overdue != nil {
		overdue.Stop()
	}
	return p.owed[id].take
}

func (p *peer) owes(id jsonrpc.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.owed[id].take != nil
}

func (p *peer) isBusy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, owed := range p.owed {
		if !owed.isEndless {
			return true
		}
	}
	return false
}

func (p *peer) deliver(response *jsonrpc.Response) {
	if take := p.forget(response.ID); take != nil {
		take(response)
	}
}

// giveUp fails each request that the peer owes, and any later one.
func (p *peer) giveUp() {
	p.mu.Lock()
	owed := p.owed
	p.owed = nil
	p.mu.Unlock()
	for id, each := range owed {
		each.take(mcplink.Failed(id, p.name+" has ended"))
	}
}

// tell writes an answer. A peer that has gone is noticed by its reader.
func (p *peer) tell(ctx context.Context, response *jsonrpc.Response) { _ = p.Write(ctx, response) }

// call sends a request of the proxy's own. Its id is random, so the other side
// can neither collide with it nor ask for an approval in its name.
func (p *peer) call(ctx context.Context, method string, params json.RawMessage) (*jsonrpc.Response, error) {
	id, answered := newID(), make(chan *jsonrpc.Response, 1)
	p.ask(ctx, &jsonrpc.Request{ID: id, Method: method, Params: params}, func(response *jsonrpc.Response) { answered <- response })
	select {
	case response := <-answered:
		return response, nil
	case <-ctx.Done():
		p.forget(id)
		p.ask(context.WithoutCancel(ctx), cancellationOf(id), nil)
		return nil, ctx.Err()
	}
}

func newID() jsonrpc.ID {
	id, _ := jsonrpc.MakeID("acs-" + rand.Text()) // Any string is an id.
	return id
}

func cancellationOf(id jsonrpc.ID) *jsonrpc.Request {
	return &jsonrpc.Request{Method: mcplink.MethodCancelled, Params: raw(object{"requestId": mcplink.ValueOf(id)})}
}

type object = map[string]value.Value

// raw encodes the members that exist.
func raw(members object) json.RawMessage { return json.RawMessage(value.Object(members).JSON()) }
