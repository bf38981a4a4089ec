// Package mcpproxy stands between an MCP client and a server, and judges tool calls.
//
// It relays messages instead of being a server and a client itself, so the two
// sides agree on their own protocol version and keep the features it does not judge.
package mcpproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/pins"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
)

const (
	maxOpenRequests = 1024
	// When one side ends, answers that are nearly ready get this long to go out.
	drainTime = time.Second
)

// Config is what a proxy enforces.
type Config struct {
	proxying.Policy
	// Runtime returns the policy in use, which has passed Check.
	Runtime func() Runtime
	Log     *slog.Logger
	// Pins is nil if any definition of a tool will do.
	Pins               *pins.File
	Resources, Prompts Treatment
	// IsRemote is set for an HTTP server, whose files are not this machine's.
	IsRemote bool
	// Patience is how long the server may be silent on a request. Zero is for ever.
	Patience time.Duration
	// Caller may be empty.
	Caller, SessionID string
}

type proxy struct {
	Config
	client, server *peer
	listed         listing
	// clientElicits is what an initialize request said. Later protocol versions say it on each call.
	clientElicits atomic.Bool
	// handling counts the requests being handled, those that wait for a person included.
	handling atomic.Int64

	mu sync.Mutex
	// open has the client's requests that the proxy has yet to answer.
	open map[jsonrpc.ID]*exchange
	// parked has the tool calls that wait for the client to retry, by request state.
	parked map[string]*exchange
}

// Run connects to both sides and relays until one of them, or ctx, ends. Only a
// client that leaves, or ctx, ends it without an error.
func Run(ctx context.Context, config Config, clientSide, serverSide mcp.Transport) error {
	server, err := serverSide.Connect(ctx)
	if err != nil {
		return fmt.Errorf("cannot start the MCP server: %w", err)
	}
	client, err := clientSide.Connect(ctx)
	if err != nil {
		return errors.Join(err, server.Close())
	}
	p := &proxy{
		Config: config, client: newPeer("the MCP client", client, 0), server: newPeer("the MCP server", server, config.Patience),
		open: map[jsonrpc.ID]*exchange{}, parked: map[string]*exchange{},
	}

	relaying, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	clientEnded, serverEnded := make(chan error, 1), make(chan error, 1)
	go func() { clientEnded <- p.pump(relaying, p.client, p.fromClient) }()
	go func() { serverEnded <- p.pump(relaying, p.server, p.fromServer) }()
	var clientErr, serverErr error
	select {
	case clientErr = <-clientEnded:
	case serverErr = <-serverEnded:
	case <-ctx.Done():
	}
	// A client that reads nothing must not keep the proxy alive.
	defer time.AfterFunc(2*drainTime, stop).Stop()
	if ctx.Err() == nil {
		p.drain()
	}
	p.server.giveUp()
	p.abandonOpen(relaying)
	stop()
	// The audit must hear how each call ended.
	p.drain()
	_ = client.Close()
	exitErr := server.Close()
	switch {
	case ctx.Err() != nil, errors.Is(clientErr, io.EOF):
		return nil
	case clientErr != nil:
		return fmt.Errorf("cannot go on with the MCP client: %w", clientErr)
	case !errors.Is(serverErr, io.EOF):
		return fmt.Errorf("cannot go on with the MCP server: %w", serverErr)
	case exitErr != nil:
		return fmt.Errorf("the MCP server ended: %w", exitErr)
	}
	return errors.New("the MCP server ended")
}

func (p *proxy) pump(ctx context.Context, from *peer, handle func(context.Context, *jsonrpc.Request)) error {
	for {
		message, err := from.Read(ctx)
		if garbled, isGarbled := errors.AsType[*mcplink.GarbledError](err); isGarbled {
			p.Log.Warn("dropped a line that is not an MCP message", "from", from.name, "bytes", garbled.Bytes)
			if garbled.Asks.IsValid() {
				from.tell(ctx, &jsonrpc.Response{ID: garbled.Asks, Error: &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "acs mcp-proxy: the request is not JSON"}})
			}
			for _, id := range garbled.IDs {
				from.deliver(mcplink.Failed(id, from.name+"'s answer is not JSON, or shares its line with something else"))
			}
		} else if err != nil {
			go from.giveUp()
			return err
		}
		switch message := message.(type) {
		case *jsonrpc.Request:
			handle(mcplink.WithOrigin(ctx, message.Extra), message)
		case *jsonrpc.Response:
			from.deliver(message)
		}
	}
}

func (p *proxy) drain() {
	for deadline := time.Now().Add(drainTime); (p.handling.Load() > 0 || p.server.isBusy()) && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}

// abandonOpen answers the calls that still wait, as for a person.
func (p *proxy) abandonOpen(ctx context.Context) {
	p.mu.Lock()
	open := p.open
	p.open = map[jsonrpc.ID]*exchange{}
	p.mu.Unlock()
	for id, x := range open {
		x.cancel()
		p.client.tell(ctx, mcplink.Failed(id, "the connection ended before the call did"))
	}
}
