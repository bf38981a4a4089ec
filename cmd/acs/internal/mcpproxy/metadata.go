package mcpproxy

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire/value"
)

// A client that gets a 401 reads where to sign in from the server's metadata, and insists
// that this is about the address which it called. So the proxy serves it, under its own.

const resourceMetadata = "/.well-known/oauth-protected-resource"

var metadataPath = regexp.MustCompile(`^/\.well-known/(oauth-protected-resource|oauth-authorization-server|openid-configuration)(/[\w-][\w.-]*)*/?$`)

func isMetadata(address *url.URL) bool { return metadataPath.MatchString(address.Path) }

func (l *listener) serverOrigin() string { return l.remote.URL.Scheme + "://" + l.remote.URL.Host }

func (l *listener) withOwnMetadata(r *http.Request, challenge string) string {
	return strings.ReplaceAll(challenge, l.serverOrigin()+resourceMetadata, ownURL(r).String()+resourceMetadata)
}

func (l *listener) passMetadata(w http.ResponseWriter, r *http.Request) {
	const patience, maxBytes = 10 * time.Second, 1 << 20
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	path := r.URL.Path
	if path == resourceMetadata+"/mcp" {
		path = resourceMetadata + strings.TrimSuffix(l.remote.URL.EscapedPath(), "/")
	}
	// Both parts have been checked.
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, l.serverOrigin()+path, nil)
	response, err := l.remote.Transport.RoundTrip(request)
	if err != nil {
		l.refuse(w, r, http.StatusBadGateway, value.Null(), jsonrpc.CodeInternalError, "the MCP server did not answer: "+proxying.Cause(err))
		return
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	metadata, err := value.Parse(text)
	if err != nil || response.StatusCode != http.StatusOK {
		l.refuse(w, r, http.StatusNotFound, value.Null(), jsonrpc.CodeInvalidRequest, "the MCP server has no such metadata")
		return
	}
	// A client takes a resource that its own address is under.
	if rest, isServers := strings.CutPrefix(metadata.Get("resource").Str(), l.serverOrigin()); isServers && (rest == "" || rest[0] == '/') {
		if strings.TrimSuffix(rest, "/") != "/mcp" {
			rest = ""
		}
		metadata = metadata.With("resource", value.String(ownURL(r).String()+rest))
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, metadata.JSON())
}
