package mcpproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/wire/value"
)

// A connection that no request has used for this long is closed, with its server.
const idleLife = 30 * time.Minute

// listener serves Streamable HTTP. Each session of the older protocol, and each caller of
// the stateless one, gets a proxy and a connection to the server of its own.
type listener struct {
	config Config
	server *serve.Server
	target mcp.Transport
	// remote is the target, if that is an HTTP server.
	remote         *mcplink.Remote
	maxConnections int
	running        sync.WaitGroup

	mu            sync.Mutex
	conversations map[conversationKey]*conversation
}

// conversationKey has no session for a stateless caller.
type conversationKey struct{ caller, session string }

// claim is what a request says of itself.
type claim struct {
	conversationKey
	*serve.Visit
}

// place is where its conversation is kept. A bearer token that only the server checks can be renewed within a session.
func (c claim) place() conversationKey {
	if c.session != "" && !c.HasToken {
		return conversationKey{session: c.session}
	}
	return c.conversationKey
}

func listen(cmd *cobra.Command, config Config, host serve.Config, target *mcplink.Target, maxConnections int) (err error) {
	if _, err := target.Transport(0, 0); err != nil || maxConnections <= 0 {
		return cmp.Or(err, errors.New("--max-connections must be positive"))
	}
	l := &listener{config: config, maxConnections: maxConnections, conversations: map[conversationKey]*conversation{}}
	host.Routes = func(server *serve.Server) http.Handler {
		l.server, l.config.Runtime = server, func() Runtime { return server.Runtime() }
		l.target, _ = target.Transport(maxMessage(server.Runtime()), host.StallTimeout)
		if remote, isRemote := l.target.(mcplink.Remote); isRemote {
			l.remote = &remote
		}
		return l
	}
	defer l.closeAll()
	return serve.Run(cmd, host)
}

func (l *listener) closeAll() {
	l.mu.Lock()
	for _, c := range l.conversations {
		c.End(nil)
	}
	l.mu.Unlock()
	l.running.Wait()
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if l.remote != nil && r.Method == http.MethodGet && isMetadata(r.URL) {
		l.passMetadata(w, r)
		return
	}
	bearer := serve.Bearer(r.Header)
	visit, refusal := l.server.Admit(w, r, cmp.Or(r.Header.Get(serve.TokenHeader), bearer))
	if refusal == nil {
		caller := visit.NameCaller(bearer, l.remote != nil && l.remote.Key == "")
		refusal = l.dispatch(w, r, claim{conversationKey{caller, r.Header.Get(mcplink.SessionHeader)}, visit})
	}
	if refusal != nil {
		l.refuse(w, r, refusal.Status, value.Null(), jsonrpc.CodeInvalidRequest, refusal.Message)
	}
}

func (l *listener) refuse(w http.ResponseWriter, r *http.Request, status int, id value.Value, code int64, message string) {
	failure := value.Object(object{"code": value.Int(code), "message": value.String("acs mcp-proxy: " + message)})
	l.server.Refuse(w, r, status, raw(object{"jsonrpc": value.String("2.0"), "id": id, "error": failure}))
}

func (l *listener) isEndpoint(path string) bool {
	return path == "/" || strings.TrimSuffix(path, "/") == "/mcp" || l.remote != nil && path == l.remote.URL.Path
}

func (l *listener) dispatch(w http.ResponseWriter, r *http.Request, key claim) *serve.Refusal {
	switch {
	case !l.isEndpoint(r.URL.Path):
		return &serve.Refusal{Status: http.StatusNotFound, Message: "the endpoint is /mcp"}
	case r.Method == http.MethodPost:
		return l.post(w, r, key)
	case key.session == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		w.Header().Set("Allow", http.MethodPost)
		return &serve.Refusal{Status: http.StatusMethodNotAllowed, Message: "use POST, or GET or DELETE with a session"}
	}
	c, refusal := l.enter(key, false)
	if refusal != nil {
		return refusal
	}
	defer l.leave(c)
	if r.Method == http.MethodDelete {
		l.close(c)
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	l.answer(w, r, c, c.openStream(nil, l.originOf(r, key.Visit)))
	return nil
}

func (l *listener) post(w http.ResponseWriter, r *http.Request, key claim) *serve.Refusal {
	body, release, refusal := key.ReadBody(w, r)
	if refusal != nil {
		return refusal
	}
	defer release()
	message, err := jsonrpc.DecodeMessage(body)
	if err != nil {
		return &serve.Refusal{Status: http.StatusBadRequest, Message: "the body is not one JSON-RPC message"}
	}
	request, _ := message.(*jsonrpc.Request)
	request = cmp.Or(request, &jsonrpc.Request{})
	params, _ := value.Parse(request.Params)
	isStateless := max(mcplink.VersionOf(params), r.Header.Get(mcplink.VersionHeader)) >= mcplink.StatelessVersion && request.Method != mcplink.MethodInitialize
	starts := request.Method == mcplink.MethodInitialize && request.IsCall()
	switch {
	case isStateless && request.IsCall() && !mirrors(r.Header, request.Method, params):
		l.refuse(w, r, http.StatusBadRequest, mcplink.ValueOf(request.ID), mcp.CodeHeaderMismatch, "the Mcp- headers are missing, or do not say what the body does")
		return nil
	// Its ids mean nothing here, and closing a stream is what cancels.
	case isStateless && !request.IsCall():
		w.WriteHeader(http.StatusAccepted)
		return nil
	case isStateless:
		key.session = ""
	case starts:
		key.session = rand.Text()
	case key.session == "":
		return &serve.Refusal{Status: http.StatusBadRequest, Message: "the request has no " + mcplink.SessionHeader + "; send initialize first"}
	}
	c, refusal := l.enter(key, isStateless || starts)
	if refusal != nil {
		return refusal
	}
	defer l.leave(c)
	origin := l.originOf(r, key.Visit)
	if !request.IsCall() {
		if c.take(message, origin); request.Method == mcplink.MethodCancelled {
			c.cancelStream(cancelledID(request.Params))
		}
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	s := c.openStream(request, origin)
	if s == nil {
		return &serve.Refusal{Status: http.StatusBadRequest, Message: "this id belongs to a request that is still open"}
	}
	if starts {
		w.Header().Set(mcplink.SessionHeader, key.session)
	}
	c.take(request, origin)
	if succeeded := l.answer(w, r, c, s); starts && !succeeded {
		l.close(c)
	}
	return nil
}

func mirrors(header http.Header, method string, params value.Value) bool {
	for name, want := range mcplink.Mirror(method, params) {
		if header[name] == nil || !mcplink.Agrees(header[name], want[0]) {
			return false
		}
	}
	return true
}

// originOf keeps the protocol's own headers and the proxy's token from the server.
func (l *listener) originOf(r *http.Request, visit *serve.Visit) *mcplink.Origin {
	origin := &mcplink.Origin{Header: http.Header{}, Mirrored: http.Header{}}
	proxying.CopyHeaders(origin.Header, r.Header)
	for name, values := range origin.Header {
		if strings.HasPrefix(name, mcplink.ParamPrefix) {
			origin.Mirrored[name] = values
		}
		if strings.HasPrefix(name, "Mcp-") || strings.HasPrefix(name, "Mcp_") || name == "Last-Event-Id" || name == "Origin" {
			delete(origin.Header, name)
		}
	}
	if visit.HasToken && r.Header.Get(serve.TokenHeader) == "" {
		origin.Header.Del("Authorization")
	}
	return origin
}

// enter returns a conversation, which stays open until leave.
func (l *listener) enter(key claim, mayStart bool) (*conversation, *serve.Refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.conversations[key.place()]
	switch {
	case c != nil:
	case !mayStart:
		return nil, &serve.Refusal{Status: http.StatusNotFound, Message: "there is no such session; send initialize again"}
	case !l.makeRoom(key):
		return nil, &serve.Refusal{Status: http.StatusServiceUnavailable, Message: "all of --max-connections are in use, or the half that one named caller may have"}
	default:
		c = l.start(key)
	}
	c.users++
	c.idle.Stop()
	return c, nil
}

func (l *listener) leave(c *conversation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.users--; c.users == 0 {
		c.leftAt = time.Now()
		c.idle.Reset(idleLife)
	}
}

func (l *listener) start(key claim) *conversation {
	c, config := newConversation(key.place(), key.caller), l.config
	config.Caller, config.SessionID = key.caller, cmp.Or(config.SessionID, key.session, sharedSession)
	c.idle, l.conversations[c.key] = time.AfterFunc(idleLife, func() { l.close(c) }), c
	l.running.Go(func() {
		defer c.Close()
		defer l.close(c)
		if err := Run(context.Background(), config, c, l.target); err != nil {
			config.Log.Warn("a connection ended", "error", err)
		}
	})
	return c
}

func (l *listener) close(c *conversation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conversations[c.key] == c {
		delete(l.conversations, c.key)
	}
	c.idle.Stop()
	c.End(nil)
}

// makeRoom closes an idle connection if need be, but none whose end would clear another caller's session.
func (l *listener) makeRoom(key claim) bool {
	own := 0
	for _, c := range l.conversations {
		if c.caller == key.caller {
			own++
		}
	}
	hasItsShare := key.Caller != "" && own*2 >= l.maxConnections
	if len(l.conversations) < l.maxConnections && !hasItsShare {
		return true
	}
	var idlest *conversation
	for _, c := range l.conversations {
		holdsSession := l.config.Sessions != nil && l.config.SessionID == "" && !c.isStateless()
		mayGo := c.users == 0 && (c.caller == key.caller || !hasItsShare && !holdsSession)
		if mayGo && (idlest == nil || c.leftAt.Before(idlest.leftAt)) {
			idlest = c
		}
	}
	if idlest != nil {
		delete(l.conversations, idlest.key)
		idlest.End(nil)
	}
	return idlest != nil
}

// ownURL is the proxy's address as the client knows it.
func ownURL(r *http.Request) *url.URL {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return &url.URL{Scheme: "https", Host: r.Host}
	}
	return &url.URL{Scheme: "http", Host: r.Host}
}
