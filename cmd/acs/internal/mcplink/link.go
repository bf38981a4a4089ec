// Package mcplink carries MCP messages to a server or a client, and outlives one that misbehaves.
//
// The SDK's own transports end at the first bad line, and need a session that reads every message.
package mcplink

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/wire/value"
)

// The methods and headers that a transport must know.
const (
	MethodInitialize  = "initialize"
	MethodInitialized = "notifications/initialized"
	MethodCancelled   = "notifications/cancelled"

	SessionHeader = "Mcp-Session-Id"
	VersionHeader = "Mcp-Protocol-Version"
)

// StatelessVersion is the first in which each request stands alone, and input is given by a retry.
const StatelessVersion = "2026-07-28"

// VersionOf returns the protocol version in a request's params, which only stateless ones have.
func VersionOf(params value.Value) string {
	return params.Get("_meta").Get(mcp.MetaKeyProtocolVersion).Str()
}

// Failure is the Extra of an error that a transport made in place of an answer, or that came with an HTTP status.
type Failure struct {
	// Status and Header are zero unless an HTTP server gave them.
	Status int
	Header http.Header
	// IsServers is set if the error's text is the server's own.
	IsServers bool
}

// Failed returns an answer for a request that will get none.
func Failed(id jsonrpc.ID, cause string) *jsonrpc.Response {
	return &jsonrpc.Response{ID: id, Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "acs mcp-proxy: " + cause}, Extra: &Failure{}}
}

// Origin is the HTTP request of a client's that a message belongs to. It travels as a message's Extra, and in a context.
type Origin struct {
	// Header has what an HTTP server gets of that request, and Mirrored its Mcp-Param headers.
	Header, Mirrored http.Header
}

type originKey struct{}

// WithOrigin takes a message's Extra.
func WithOrigin(ctx context.Context, extra any) context.Context {
	if origin, _ := extra.(*Origin); origin != nil {
		return context.WithValue(ctx, originKey{}, origin)
	}
	return ctx
}

// OriginOf returns nil if the client does not speak HTTP.
func OriginOf(ctx context.Context) *Origin {
	origin, _ := ctx.Value(originKey{}).(*Origin)
	return origin
}

// IDOf gives the invalid id, which names no request, for a value that is none.
func IDOf(given value.Value) jsonrpc.ID {
	response, _ := jsonrpc.DecodeMessage([]byte(`{"jsonrpc":"2.0","id":` + given.JSON() + `}`))
	if response, isResponse := response.(*jsonrpc.Response); isResponse {
		return response.ID
	}
	return jsonrpc.ID{}
}

// ValueOf returns an id as JSON.
func ValueOf(id jsonrpc.ID) value.Value {
	spelt, _ := value.From(id.Raw()) // It is a string or a number.
	return spelt
}

// Inbox is the reading half of a connection.
type Inbox struct {
	arrivals chan arrival
	ended    chan struct{}
	end      sync.Once
	cause    error
}

type arrival struct {
	message jsonrpc.Message
	err     error
}

// NewInbox returns an open one.
func NewInbox() *Inbox { return &Inbox{arrivals: make(chan arrival), ended: make(chan struct{})} }

// Put waits for the reader, and reports false if the connection ends first.
func (i *Inbox) Put(message jsonrpc.Message) bool { return i.put(arrival{message: message}) }

func (i *Inbox) put(a arrival) bool {
	select {
	case i.arrivals <- a:
		return true
	case <-i.ended:
		return false
	}
}

// End makes Read fail. The first cause stays, and nil stands for io.EOF.
func (i *Inbox) End(cause error) {
	i.end.Do(func() {
		if i.cause = cause; cause == nil {
			i.cause = io.EOF
		}
		close(i.ended)
	})
}

// Ended is closed by End.
func (i *Inbox) Ended() <-chan struct{} { return i.ended }

// Read returns the next message. The connection goes on after a *GarbledError.
func (i *Inbox) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case a := <-i.arrivals:
		return a.message, a.err
	case <-i.ended:
		return nil, i.cause
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// SessionID completes mcp.Connection.
func (*Inbox) SessionID() string { return "" }
