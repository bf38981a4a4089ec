package annotate

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	urlKeys = []string{"endpoint", "base_url", "url"}

	versionSegment = regexp.MustCompile(`^v\d+((alpha|beta)\d*)?$`)
	// basePath matches the paths that providers publish as a base for their clients.
	basePath = regexp.MustCompile(`(^|/|/v\d+((alpha|beta)\d*)?|/openai|/compat|/api)$`)
)

// address parses a URL. It never returns nil, so that reading can go on.
func (c *config) address(text string) *url.URL {
	parsed, err := url.Parse(text)
	if err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https") {
		return parsed
	}
	if text != "" {
		c.needs("a URL that starts with http:// or https://")
	}
	return &url.URL{}
}

// location is the URL of a provider's API as a declaration gives it.
type location struct {
	*url.URL
	isBase    bool // given as base_url, or not given
	isDefault bool
}

// location falls back on providerBase, and needs a URL if that is empty.
func (c *config) location(providerBase string) location {
	if given := c.either(urlKeys...); given != "" {
		return location{URL: c.address(given), isBase: c.text("endpoint", "url") == ""}
	}
	if providerBase == "" {
		c.needs("endpoint")
	}
	return location{URL: c.address(providerBase), isBase: true, isDefault: true}
}

func (l location) endsWith(suffix string) bool {
	return strings.HasSuffix(strings.TrimRight(l.Path, "/"), suffix)
}

func (l location) asWritten() []*url.URL { return []*url.URL{l.URL} }

// refuseOther refuses a setting that names something else than the URL does, at
// the first group of inPath.
func (l location) refuseOther(c *config, key string, inPath *regexp.Regexp) {
	given := strings.TrimPrefix(c.text(key), "models/")
	if match := inPath.FindStringSubmatch(l.Path); match != nil && given != "" && given != match[1] {
		c.problem(key, "has no effect, because the URL names another")
	}
}

// joined adds an escaped route. A base that already has the route's first segment,
// such as /v1, most likely means it once.
func (l location) joined(route string) []*url.URL {
	first, rest, _ := strings.Cut(route, "/")
	if last := path.Base(l.Path); last == first || versionSegment.MatchString(last) && versionSegment.MatchString(first) {
		return []*url.URL{l.JoinPath(rest), l.JoinPath(route)}
	}
	return []*url.URL{l.JoinPath(route)}
}

// needsRoute reports whether this is a base, and not a URL that ends as its route does.
func (l location) needsRoute(ending string) bool { return l.isBase && !l.endsWith(ending) }

// under adds route to a base.
func (l location) under(route string) []*url.URL {
	if l.needsRoute("/" + route) {
		return l.joined(route)
	}
	return l.asWritten()
}

// orUnder serves an API whose base_url may also be a gateway's complete URL, under
// any path. Only the server can tell which, so the likelier reading goes first.
func (l location) orUnder(routes ...string) []*url.URL {
	if l.endsWith("/"+routes[0]) || !l.isBase && !l.endsWith("/v1") {
		return l.asWritten()
	}
	if l.isDefault {
		return l.joined(routes[0])
	}
	var completed []*url.URL
	for _, route := range routes {
		completed = append(completed, l.joined(route)...)
	}
	if basePath.MatchString(l.Path) {
		return append(completed, l.URL)
	}
	return slices.Concat(l.asWritten(), completed)
}

// openAIRoute adds route as OpenAI's clients do. Most servers have it under /v1,
// which a bare host leaves out.
func (l location) openAIRoute(route string) []*url.URL {
	if strings.Trim(l.Path, "/") == "" {
		return l.orUnder(route, "v1/"+route)
	}
	return l.orUnder(route)
}

// withVersion adds the api-version that Azure requires, unless the URL has one.
func withVersion(addresses []*url.URL, version string) []*url.URL {
	for _, address := range addresses {
		if query := address.Query(); version != "" && !query.Has("api-version") && !strings.Contains(address.Path, "openai/v1/") {
			query.Set("api-version", version)
			address.RawQuery = query.Encode()
		}
	}
	return addresses
}
