package mcplink

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire/value"
)

// Remote is the transport to a Streamable HTTP server, with sessions or without.
type Remote struct {
	URL       *url.URL
	Transport http.RoundTripper
	// Key, if it is set, is the bearer token of every request.
	Key        string
	MaxMessage int
	// Stall is how long the server may take to accept a message that has no answer.
	Stall time.Duration
}

// Refused words the HTTP error that a server answered with.
func Refused(status int) string {
	advice := "if it has restarted, connect again"
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		advice = "sign in, or put a bearer token in " + proxying.KeyVariable
	}
	return fmt.Sprintf("the MCP server answered with HTTP %d; %s", status, advice)
}

type remote struct {
	Remote
	*Inbox
	ctx       context.Context
	stop      context.CancelFunc
	listening sync.Once

	mu               sync.Mutex
	session, version string
	// latest has the credentials for what belongs to no request.
	latest *Origin
	open   map[jsonrpc.ID]context.CancelFunc
}

// Connect makes no request yet.
func (r Remote) Connect(ctx context.Context) (mcp.Connection, error) {
	c := &remote{Remote: r, Inbox: NewInbox(), open: map[jsonrpc.ID]context.CancelFunc{}}
	c.ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	return c, nil
}

// newRequest takes the protocol's headers from the connection, and never from a client.
func (c *remote) newRequest(ctx context.Context, method string, body []byte, origin *Origin) *http.Request {
	// The URL has been parsed before.
	request, _ := http.NewRequestWithContext(ctx, method, c.URL.String(), bytes.NewReader(body))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest = cmp.Or(origin, c.latest); c.latest != nil {
		request.Header = c.latest.Header.Clone()
	}
	for name, text := range map[string]string{SessionHeader: c.session, VersionHeader: c.version} {
		if text != "" {
			request.Header.Set(name, text)
		}
	}
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	return request
}

// Write does not wait for an answer. It waits for any other message to be taken, so that those stay in order.
func (c *remote) Write(ctx context.Context, message jsonrpc.Message) error {
	body, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	sending, cancel := context.WithCancel(c.ctx)
	origin := OriginOf(ctx)
	post := c.newRequest(sending, http.MethodPost, body, origin)
	request, _ := message.(*jsonrpc.Request)
	request = cmp.Or(request, &jsonrpc.Request{})
	params, _ := value.Parse(request.Params)
	if VersionOf(params) != "" {
		schema, _ := ctx.Value(schemaKey{}).(value.Value)
		maps.Copy(post.Header, Mirror(request.Method, params))
		MirrorArguments(post.Header, schema, params.Get("arguments"))
	}
	if request.IsCall() {
		id := request.ID
		c.track(id, cancel)
		go func() {
			defer cancel()
			c.ask(post, request, origin)
			c.track(id, nil)
		}()
		return nil
	}
	defer cancel()
	defer time.AfterFunc(c.Stall, cancel).Stop()
	if request.Method == MethodCancelled {
		if abort := c.track(IDOf(params.Get("requestId")), nil); abort != nil {
			defer abort()
		}
		// Closing its stream is what cancels a stateless request.
		if post.Header.Get(VersionHeader) == "" {
			return nil
		}
	}
	if response, err := c.Transport.RoundTrip(post); err == nil {
		_ = response.Body.Close()
	}
	if request.Method == MethodInitialized {
		c.listening.Do(func() { go c.listen() })
	}
	return nil
}

// track notes how to cancel a request, or with nil forgets that and returns it.
func (c *remote) track(id jsonrpc.ID, cancel context.CancelFunc) context.CancelFunc {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier := c.open[id]
	if delete(c.open, id); cancel != nil {
		c.open[id] = cancel
	}
	return earlier
}

// ask puts exactly one answer into the inbox.
func (c *remote) ask(post *http.Request, request *jsonrpc.Request, origin *Origin) {
	response, err := c.Transport.RoundTrip(post)
	if err != nil {
		c.Put(Failed(request.ID, "the MCP server did not answer: "+proxying.Cause(err)))
		return
	}
	defer response.Body.Close()
	answer, isOK := (*jsonrpc.Response)(nil), response.StatusCode/100 == 2
	err = c.readBody(response, func(message jsonrpc.Message) bool {
		if told, isRequest := message.(*jsonrpc.Request); isRequest && isOK {
			told.Extra = origin
			c.Put(told)
		} else if told, isAnswer := message.(*jsonrpc.Response); isAnswer && (told.ID == request.ID && isOK || told.Error != nil) {
			answer, told.ID = told, request.ID
		}
		return answer == nil
	})
	switch {
	case !isOK && response.StatusCode >= http.StatusBadRequest:
		failure := &Failure{response.StatusCode, response.Header, answer != nil}
		answer = cmp.Or(answer, Failed(request.ID, Refused(response.StatusCode)))
		answer.Extra = failure
	case !isOK:
		answer = Failed(request.ID, "the MCP server sent a redirect, which is not followed; check --upstream")
	case answer == nil:
		answer = Failed(request.ID, "the MCP server's response ended without a readable answer"+tooLong(err))
	case request.Method == MethodInitialize:
		result, _ := value.Parse(answer.Result)
		c.mu.Lock()
		c.session, c.version = response.Header.Get(SessionHeader), result.Get("protocolVersion").Str()
		c.mu.Unlock()
	}
	c.Put(answer)
	if response.StatusCode == http.StatusNotFound && post.Header.Get(SessionHeader) != "" {
		c.End(errors.New("it has ended the session"))
	}
}

func tooLong(err error) string {
	if errors.Is(err, bufio.ErrTooLong) {
		return "; a message is too long, so raise max_snapshot_bytes"
	}
	return ""
}

// readBody reads one message, or a stream of events for as long as take wants more.
func (c *remote) readBody(response *http.Response, take func(jsonrpc.Message) (wantsMore bool)) error {
	wantsMore := true
	deliver := func(text []byte) {
		if text = bytes.TrimSpace(text); len(text) == 0 {
			return
		}
		if garbled := decode(text, func(message jsonrpc.Message) { wantsMore = wantsMore && take(message) }); garbled != nil && garbled.IDs != nil {
			wantsMore = false
		}
	}
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind != "text/event-stream" {
		text, err := io.ReadAll(io.LimitReader(response.Body, int64(c.MaxMessage)+1))
		if len(text) > c.MaxMessage {
			return bufio.ErrTooLong
		}
		deliver(text)
		return err
	}
	var data []byte
	scanner := bufio.NewScanner(response.Body)
	scanner.Buffer(nil, c.MaxMessage)
	for wantsMore && scanner.Scan() {
		if content, isData := bytes.CutPrefix(scanner.Bytes(), []byte("data:")); isData {
			data = append(append(data, content...), '\n')
		} else if len(content) == 0 {
			deliver(data)
			data = nil
		}
		if len(data) > c.MaxMessage {
			return bufio.ErrTooLong
		}
	}
	return scanner.Err()
}

// listen reads what a server with sessions sends of its own accord, for as long as it offers that.
func (c *remote) listen() {
	for isOffered := true; isOffered; {
		response, err := c.Transport.RoundTrip(c.newRequest(c.ctx, http.MethodGet, nil, nil))
		if err == nil {
			if isOffered = response.StatusCode == http.StatusOK; isOffered {
				_ = c.readBody(response, func(message jsonrpc.Message) bool { return c.Put(message) })
			}
			_ = response.Body.Close()
		}
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

// Close ends the server's session, if there is one.
func (c *remote) Close() error {
	c.stop()
	c.End(nil)
	ending, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), flushTime)
	defer cancel()
	if request := c.newRequest(ending, http.MethodDelete, nil, nil); request.Header.Get(SessionHeader) != "" {
		if response, err := c.Transport.RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
	}
	return nil
}
