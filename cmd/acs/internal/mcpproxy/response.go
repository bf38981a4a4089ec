package mcpproxy

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
)

// A response that is silent for this long becomes a stream, and gets a comment, so that nothing between gives it up.
const keepAlive = 15 * time.Second

// answer writes a stream's messages until its request has an answer, and reports whether that was a result.
func (l *listener) answer(w http.ResponseWriter, r *http.Request, c *conversation, s *stream) (succeeded bool) {
	out, isStream := l.server.Writer(w), false
	send := func(event []byte) bool {
		if !isStream {
			isStream = true
			out.Header().Set("Content-Type", "text/event-stream")
			out.Header().Set("Cache-Control", "no-store")
		}
		_, err := out.Write(event)
		return err == nil
	}
	if !s.id.IsValid() {
		send(nil)
	}
	var closing <-chan struct{}
	if s.isSubscription {
		closing = l.server.Closing().Done()
	}
	silence := time.NewTicker(keepAlive)
	defer silence.Stop()
	var response *jsonrpc.Response
	for isOpen := true; isOpen && response == nil; {
		select {
		case message := <-s.out:
			if response, _ = message.(*jsonrpc.Response); response == nil {
				isOpen = send(eventOf(message))
			}
		case <-silence.C:
			isOpen = send([]byte(":\n\n"))
		case <-c.closed:
			isOpen = len(s.out) > 0
		case <-s.cancelled:
			c.closeStream(s)
			send(nil)
			return false
		case <-closing:
			isOpen = false
		case <-r.Context().Done():
			isOpen = false
		}
	}
	c.closeStream(s)
	if !s.id.IsValid() {
		return false
	}
	if response == nil {
		// With sessions, only a notification cancels.
		if response = mcplink.Failed(s.clientID, "the connection ended before the call did"); c.isStateless() {
			c.take(cancellationOf(s.id), s.origin)
		}
	}
	if isStream {
		send(eventOf(response))
		return response.Error == nil
	}
	if response.Error != nil {
		out.Header().Del(mcplink.SessionHeader)
	}
	text, _ := jsonrpc.EncodeMessage(response) // Its members have been read as JSON.
	out.Header().Set("Content-Type", "application/json")
	out.Header().Set("Content-Length", fmt.Sprint(len(text)))
	out.WriteHeader(l.statusOf(out.Header(), r, response, c.isStateless()))
	_, _ = out.Write(text)
	return response.Error == nil
}

func eventOf(message jsonrpc.Message) []byte {
	text, _ := jsonrpc.EncodeMessage(message) // Its members have been read as JSON.
	return fmt.Appendf(nil, "event: message\ndata: %s\n\n", bytes.TrimSpace(text))
}

// statusOf also sets the headers that go with a server's own status.
func (l *listener) statusOf(header http.Header, r *http.Request, response *jsonrpc.Response, isStateless bool) int {
	if failed, _ := response.Extra.(*mcplink.Failure); failed != nil && failed.Status != 0 {
		header["Retry-After"] = failed.Header["Retry-After"]
		for _, challenge := range failed.Header.Values("WWW-Authenticate") {
			header.Add("WWW-Authenticate", l.withOwnMetadata(r, challenge))
		}
		return failed.Status
	}
	switch failure, isError := errors.AsType[*jsonrpc.Error](response.Error); {
	case !isError || !isStateless:
	case failure.Code == jsonrpc.CodeMethodNotFound:
		return http.StatusNotFound
	case failure.Code == jsonrpc.CodeInvalidParams, failure.Code == mcp.CodeUnsupportedProtocolVersion, failure.Code == mcp.CodeMissingRequiredClientCapabilities:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
