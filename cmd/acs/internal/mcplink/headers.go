package mcplink

import (
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// ParamPrefix starts the headers that repeat a tool's arguments.
const ParamPrefix = "Mcp-Param-"

const base64Start, base64End = "=?base64?", "?="

// Mirror returns the headers that repeat a stateless request's body, except those of a tool's arguments.
func Mirror(method string, params value.Value) http.Header {
	header := http.Header{VersionHeader: {VersionOf(params)}, "Mcp-Method": {method}}
	switch method {
	case "tools/call", "prompts/get":
		header.Set("Mcp-Name", encodeHeader(params.Get("name").Str()))
	case "resources/read":
		header.Set("Mcp-Name", encodeHeader(params.Get("uri").Str()))
	}
	return header
}

// MirrorArguments adds a header for each argument that its schema marks with x-mcp-header.
func MirrorArguments(header http.Header, schema, arguments value.Value) {
	for name, property := range schema.Get("properties").Members() {
		argument := arguments.Get(name)
		text, isMirrored := cmp.Or(argument.Str(), argument.JSON()), argument.Kind() == value.KindBool
		if number, isNumber := argument.AsFloat(); isNumber && number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			text, isMirrored = strconv.FormatInt(int64(number), 10), true
		} else if argument.Kind() == value.KindString {
			text, isMirrored = encodeHeader(argument.Str()), true
		}
		if suffix := property.Get("x-mcp-header").Str(); isMirrored && suffix != "" {
			header.Set(ParamPrefix+suffix, text)
		}
		MirrorArguments(header, property, argument)
	}
}

// Agrees reports whether a header, if it came, says what the body does.
func Agrees(given []string, want string) bool {
	return len(given) == 0 || len(given) == 1 && decodeHeader(given[0]) == decodeHeader(want)
}

func encodeHeader(text string) string {
	isPlain := text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if isPlain && (!strings.HasPrefix(text, base64Start) || !strings.HasSuffix(text, base64End)) {
		return text
	}
	return base64Start + base64.StdEncoding.EncodeToString([]byte(text)) + base64End
}

func decodeHeader(text string) string {
	inner, hasStart := strings.CutPrefix(text, base64Start)
	inner, hasEnd := strings.CutSuffix(inner, base64End)
	if decoded, err := base64.StdEncoding.DecodeString(inner); hasStart && hasEnd && err == nil {
		return string(decoded)
	}
	return text
}

type schemaKey struct{}

// WithSchema gives a tool call the input schema by which its arguments become headers.
func WithSchema(ctx context.Context, schema value.Value) context.Context {
	return context.WithValue(ctx, schemaKey{}, schema)
}
