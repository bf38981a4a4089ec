package annotate

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// secret is written in the manifest, or read from a variable at each call.
type secret struct {
	key      string // the manifest key that holds it inline
	inline   string
	variable string
}

var variableName = regexp.MustCompile(`^[A-Z][A-Z0-9]*(_[A-Z0-9]+)+$`)

// secret reads key, else the variable named by key_env, else defaultVariable.
func (c *config) secret(key, defaultVariable string) secret {
	s, named := secret{key: key, inline: c.text(key)}, c.text(key+"_env")
	switch {
	case s.inline != "":
	case c.MayReadEnv:
		if s.variable = cmp.Or(named, defaultVariable); s.variable != "" {
			c.envNames = append(c.envNames, s.variable)
		}
	case named != "":
		c.needsSecret(key)
	}
	return s
}

func (c *config) requiredSecret(key, defaultVariable string) secret {
	s := c.secret(key, defaultVariable)
	if !s.given() && c.text(key+"_env") == "" {
		c.needsSecret(key)
	}
	return s
}

func (c *config) needsSecret(key string) {
	if c.MayReadEnv {
		c.needs(key + "_env")
		return
	}
	c.needs(key + " written inline, because a manifest from a URL, or an annotator with a field from an unpinned URL, reads no environment variable")
}

func (s secret) given() bool { return s.inline != "" || s.variable != "" }

// lookup returns "" for a secret that is not given or not set.
func (s secret) lookup(getenv environment) string {
	if s.variable == "" {
		return strings.TrimSpace(s.inline)
	}
	return strings.TrimSpace(getenv(s.variable))
}

func (s secret) read(getenv environment) (string, error) {
	switch text := s.lookup(getenv); {
	case !httpguts.ValidHeaderFieldValue(text):
		return "", failed("its %s holds a line break or another control character", s.key)
	case text != "" || !s.given():
		return text, nil
	case variableName.MatchString(s.variable):
		return "", failed("the environment variable %s is not set", s.variable)
	}
	// An unusual name may be the credential itself, pasted in the wrong place.
	return "", failed("the environment variable that %s_env names is not set", s.key)
}

// authorizer adds credentials to a request whose body is payload.
type authorizer func(request *http.Request, payload string, getenv environment) error

// keyAuthorizer sends key bare in api_key_header, else in providerHeader, else
// as a bearer token.
func (c *config) keyAuthorizer(key secret, providerHeader string) authorizer {
	name, prefix := cmp.Or(c.text("api_key_header"), providerHeader), ""
	if name == "" {
		name, prefix = "Authorization", "Bearer "
	}
	if !httpguts.ValidHeaderFieldName(name) {
		c.problem("api_key_header", "must be the name of a header")
	}
	return func(request *http.Request, _ string, getenv environment) error {
		text, err := key.read(getenv)
		if text != "" {
			request.Header.Set(name, prefix+text)
		}
		return err
	}
}
