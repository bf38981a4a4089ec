package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/serve"
)

// judgedRoute takes a POST.
type judgedRoute struct {
	api *api
	// countsTokens is set if the request is only measured.
	countsTokens bool
}

// Paths here are without "/v1", which some clients have in their base URL and others add.
var judgedRoutes = map[string]judgedRoute{
	"/chat/completions":       {api: &chat},
	"/responses":              {api: &responses},
	"/responses/input_tokens": {api: &responses, countsTokens: true},
	"/messages":               {api: &messages},
	"/messages/count_tokens":  {api: &messages, countsTokens: true},
}

// openRoute passes unjudged.
type openRoute struct {
	method, path string
	hasBelow     bool
}

var modelLists = []openRoute{{http.MethodGet, "/models", false}, {http.MethodGet, "/models", true}}

// Servers disagree on what escapes, dots, semicolons and the rest mean, so no other path goes on.
var plainPath = regexp.MustCompile(`^(/[\w:@+-][\w:@+.-]*)+$`)

func routeOf(fullPath string) string {
	if rest, isVersioned := strings.CutPrefix(fullPath, "/v1/"); isVersioned {
		return "/" + rest
	}
	return fullPath
}

func parseRoute(text string) (openRoute, error) {
	method, pattern, _ := strings.Cut(text, " ")
	pattern, hasBelow := strings.CutSuffix(pattern, "/*")
	route := openRoute{method, routeOf(pattern), hasBelow}
	switch {
	case !slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}, method) || !plainPath.MatchString(pattern) || pattern == "/v1":
		return route, errors.New("write a method and a path, which may end in /*, as in 'POST /v1/embeddings'")
	case !hasBelow && route.hidesJudged(pattern):
		return route, errors.New("that route is judged")
	}
	return route, nil
}

func (o openRoute) matches(method, route string) bool {
	isAt := o.hasBelow && strings.HasPrefix(route, o.path+"/") || !o.hasBelow && route == o.path
	return isAt && method == o.method && (!o.hasBelow || !o.hidesJudged(route))
}

// hidesJudged finds a judged route in another case, or at the end of a path that an open one covers.
func (o openRoute) hidesJudged(route string) bool {
	route = strings.TrimRight(strings.ToLower(route), ".")
	for judged := range judgedRoutes {
		if o.method != http.MethodGet && (routeOf(route) == judged || o.hasBelow && strings.HasSuffix(route, judged)) {
			return true
		}
	}
	return false
}

// keyHeaders are where clients put a provider's key.
var keyHeaders = []string{"Authorization", "X-Api-Key", "Api-Key"}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{gateway: g, w: w, r: r, route: routeOf(r.URL.Path)}
	if err := x.admit(); err != nil {
		x.fail(err)
	} else if err := x.dispatch(); err != nil {
		x.fail(err)
	}
}

func (x *exchange) admit() error {
	header := x.r.Header
	key := cmp.Or(serve.Bearer(header), header.Get(keyHeaders[1]), header.Get(keyHeaders[2]))
	var refusal *serve.Refusal
	if x.visit, refusal = x.server.Admit(x.w, x.r, cmp.Or(header.Get(serve.TokenHeader), key)); refusal != nil {
		return refusal
	}
	x.caller = x.visit.NameCaller(key, x.upstreamKey == "")
	if isNamedByKey := x.visit.Caller == "" && x.upstreamKey == "" && key != ""; isNamedByKey && hasOtherKey(header, key) {
		return badRequest("the request has two different keys, so its caller is unknown; send one")
	}
	return nil
}

func hasOtherKey(header http.Header, key string) bool {
	for _, name := range keyHeaders {
		for _, given := range header.Values(name) {
			if words := strings.Fields(given); len(words) > 0 && words[len(words)-1] != key {
				return true
			}
		}
	}
	return false
}

func (x *exchange) dispatch() error {
	r := x.r
	judged, isJudged := judgedRoutes[x.route]
	isOpen := func(open openRoute) bool { return open.matches(r.Method, x.route) }
	switch {
	case slices.ContainsFunc(r.Header.Values("Upgrade"), func(protocols string) bool { return strings.Contains(strings.ToLower(protocols), "websocket") }):
		return &serve.Refusal{Status: http.StatusUpgradeRequired, Message: "a WebSocket cannot be judged; use HTTP"}
	case !plainPath.MatchString(r.URL.Path) || path.Clean(r.URL.Path) != r.URL.Path:
	case r.Method == http.MethodPost && r.URL.Path == liteLLMPath:
		x.answerLiteLLM()
		return nil
	case x.upstream == nil:
		return &serve.Refusal{Status: http.StatusNotFound, Message: "this gateway has no --upstream"}
	case r.Method == http.MethodPost && isJudged:
		return x.relay(judged)
	case slices.ContainsFunc(modelLists, isOpen):
		return x.passUnjudged(nil)
	case slices.ContainsFunc(x.openRoutes, isOpen):
		body, release, refusal := x.visit.ReadBody(x.w, r)
		if refusal != nil {
			return refusal
		}
		defer release()
		return x.passUnjudged(body)
	}
	return &serve.Refusal{Status: http.StatusNotFound, Message: "no policy would see this route, so it is refused; the operator can open one with --allow-route"}
}
