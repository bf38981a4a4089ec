package mcpproxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/wire/value"
)

// conversation makes one connection out of a client's HTTP requests.
type conversation struct {
	*mcplink.Inbox
	key    conversationKey
	caller string
	// closed is closed once the proxy will write no more.
	closed chan struct{}
	close  sync.Once

	// These three are under the listener's lock.
	users  int
	leftAt time.Time
	idle   *time.Timer

	mu sync.Mutex
	// streams has each open response by the id that the proxy knows. A session's own stream has the invalid id.
	streams map[jsonrpc.ID]*stream
}

// stream is the response to one HTTP request.
type stream struct {
	id     jsonrpc.ID
	origin *mcplink.Origin
	// clientID and clientToken are what the client calls the request and its progress, and token what the server does.
	clientID           jsonrpc.ID
	clientToken, token value.Value
	isSubscription     bool

	out       chan jsonrpc.Message
	gone      chan struct{}
	cancelled chan struct{}
}

func newConversation(key conversationKey, caller string) *conversation {
	return &conversation{Inbox: mcplink.NewInbox(), key: key, caller: caller, closed: make(chan struct{}), streams: map[jsonrpc.ID]*stream{}}
}

func (c *conversation) isStateless() bool { return c.key.session == "" }

func (c *conversation) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *conversation) Close() error {
	c.End(nil)
	c.close.Do(func() { close(c.closed) })
	return nil
}

func (c *conversation) take(message jsonrpc.Message, origin *mcplink.Origin) {
	switch message := message.(type) {
	case *jsonrpc.Request:
		message.Extra = origin
	case *jsonrpc.Response:
		message.Extra = origin
	}
	c.Put(message)
}

// openStream returns nil if the request's id is in use. Without a request, it is the session's own.
//
// A caller's stateless requests can come from many clients, so each gets an id and a progress token of its own.
func (c *conversation) openStream(request *jsonrpc.Request, origin *mcplink.Origin) *stream {
	s := &stream{origin: origin, isSubscription: request == nil, out: make(chan jsonrpc.Message, 16), gone: make(chan struct{}), cancelled: make(chan struct{})}
	if request != nil {
		params, _ := value.Parse(request.Params)
		meta := params.Get("_meta")
		s.clientID, s.clientToken, s.token = request.ID, meta.Get("progressToken"), meta.Get("progressToken")
		if c.isStateless() {
			request.ID = newID()
		}
		if c.isStateless() && s.token.IsSet() {
			s.token = mcplink.ValueOf(request.ID)
			request.Params = spelling{request.Params, params}.of(params.With("_meta", meta.With("progressToken", s.token)))
		}
		s.id, s.isSubscription = request.ID, request.Method == methodSubscribe
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if request != nil && c.streams[s.id] != nil {
		return nil
	}
	c.streams[s.id] = s
	return s
}

func (c *conversation) closeStream(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams[s.id] == s {
		delete(c.streams, s.id)
	}
	close(s.gone)
}

// cancelStream ends the response to a request that will get no answer.
func (c *conversation) cancelStream(id jsonrpc.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.streams[id]; s != nil && id.IsValid() {
		delete(c.streams, id)
		close(s.cancelled)
	}
}

var errNoStream = errors.New("the client has no stream open")

// Write puts a message on the response that it belongs to.
func (c *conversation) Write(ctx context.Context, message jsonrpc.Message) error {
	s := c.streamFor(mcplink.OriginOf(ctx), message)
	if s == nil {
		return errNoStream
	}
	select {
	case s.out <- s.renamed(message):
		return nil
	case <-s.gone:
		return errNoStream
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conversation) streamFor(origin *mcplink.Origin, message jsonrpc.Message) *stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	request, isRequest := message.(*jsonrpc.Request)
	if !isRequest {
		return c.streams[message.(*jsonrpc.Response).ID]
	}
	// A stateless client is asked in a result.
	if c.isStateless() && request.IsCall() {
		return nil
	}
	params, _ := value.Parse(request.Params)
	subscription, token := mcplink.IDOf(params.Get("_meta").Get(mcp.MetaKeySubscriptionID)), params.Get("progressToken")
	var other *stream
	for _, s := range c.streams {
		if s.origin == origin || token.IsSet() && s.token == token || subscription.IsValid() && s.id == subscription {
			return s
		}
		// A client is sure to read the stream of a request, and may have no other.
		if other == nil || s.isSubscription != request.IsCall() {
			other = s
		}
	}
	if c.isStateless() {
		return nil
	}
	return other
}

// renamed gives a message the client's own names for its request.
func (s *stream) renamed(message jsonrpc.Message) jsonrpc.Message {
	if s.id == s.clientID {
		return message
	}
	rename := func(text []byte) []byte {
		was, err := value.Parse(text)
		now, meta := was, was.Get("_meta")
		if s.token.IsSet() && was.Get("progressToken") == s.token {
			now = now.With("progressToken", s.clientToken)
		}
		if meta.Get(mcp.MetaKeySubscriptionID).Exists() {
			now = now.With("_meta", meta.With(mcp.MetaKeySubscriptionID, mcplink.ValueOf(s.clientID)))
		}
		if err != nil {
			return text
		}
		return spelling{text, was}.of(now)
	}
	if response, isResponse := message.(*jsonrpc.Response); isResponse {
		if response.ID = s.clientID; s.isSubscription {
			response.Result = rename(response.Result)
		}
	} else if request, isRequest := message.(*jsonrpc.Request); isRequest {
		request.Params = rename(request.Params)
	}
	return message
}
