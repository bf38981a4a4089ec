package annotate

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = 24 * time.Hour
)

// transportKeys say how any annotator is reached.
var transportKeys = []string{"endpoint", "url", "timeout_ms", "api_key", "api_key_env", "api_key_header", "headers", "provider_config"}

// config reads a declaration, and gathers what is wrong with it and what it lacks.
type config struct {
	manifest.Annotation
	point    wire.Point
	read     map[string]bool // by place
	problems []wire.Diagnostic
	missing  []string
	envNames []string
}

// problem says what is wrong with the setting at a dotted place.
func (c *config) problem(place, complaint string) { c.problemAt(place, "%s %s", place, complaint) }

func (c *config) problemAt(place, format string, args ...any) {
	problem := wire.Diagnostic{Message: "annotators." + c.Name + ": " + fmt.Sprintf(format, args...), Position: c.Position}
	key, member, _ := strings.Cut(place, ".")
	if node := cmp.Or(c.Fields[key].Get(member), c.Fields[key]); node != nil {
		problem.Position = node.NamePosition
	}
	if !slices.Contains(c.problems, problem) {
		c.problems = append(c.problems, problem)
	}
}

func (c *config) needs(what string) {
	if !slices.Contains(c.missing, what) {
		c.missing = append(c.missing, what)
	}
}

func (c *config) lacking() string {
	if len(c.missing) == 0 {
		return ""
	}
	return "without a host annotator, its declaration needs " + strings.Join(c.missing, ", and ")
}

func (c *config) peek(place string) value.Value {
	member := c.Config
	for name := range strings.SplitSeq(place, ".") {
		member = member.Get(name)
	}
	return member
}

// get returns the member at a dotted place, which the caller must then honour.
func (c *config) get(place string) value.Value {
	c.read[place] = true
	return c.peek(place)
}

// typed returns the member at a dotted place, or an absent value if it is null
// or, which is a problem, of another kind.
func (c *config) typed(place string, kind value.Kind) value.Value {
	member := c.get(place)
	if member.Kind() == kind {
		return member
	}
	if member.IsSet() {
		c.problemAt(place, "%s must be of type %s, not %s", place, kind, member.Kind())
	}
	return value.Value{}
}

// text returns the first of these strings that is not empty.
func (c *config) text(places ...string) string {
	var first string
	for _, place := range places {
		first = cmp.Or(first, c.typed(place, value.KindString).Str())
	}
	return first
}

func (c *config) names(place string) (names []string) {
	for _, name := range c.typed(place, value.KindArray).Elements() {
		if name.Str() == "" {
			c.problem(place, "must hold names")
		}
		names = append(names, name.Str())
	}
	return names
}

func (c *config) required(what string, places ...string) string {
	text := c.text(places...)
	if text == "" {
		c.needs(what)
	}
	return text
}

func (c *config) timeout() time.Duration {
	given := c.get("timeout_ms")
	if !given.IsSet() {
		return defaultTimeout
	}
	milliseconds, isInteger := given.AsInt()
	if !isInteger || milliseconds <= 0 {
		c.problem("timeout_ms", "must be a positive integer")
	}
	return time.Duration(min(milliseconds, maxTimeout.Milliseconds())) * time.Millisecond
}

func (c *config) headers() http.Header {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	for name, member := range c.typed("headers", value.KindObject).Members() {
		text, isString := member.AsString()
		if !httpguts.ValidHeaderFieldName(name) {
			c.problem("headers", "has a name that HTTP does not allow")
		} else if !isString || !httpguts.ValidHeaderFieldValue(text) {
			c.problem("headers."+name, "must be a string of one line")
		}
		header.Set(name, text)
	}
	return header
}
