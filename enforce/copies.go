package enforce

import (
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// withoutStaleCopies removes what still says what a transform took out. Providers and
// MCP servers give the same text twice, and a policy usually names one place.
func (m *machine) withoutStaleCopies(was, now value.Value) (value.Value, *wire.Error) {
	if point := m.point(); point == wire.PostModelCall || point == wire.Output || point == wire.PostToolCall {
		now = stream.WithoutStaleCopies(was, now)
	}
	switch {
	case m.point() != wire.PostToolCall:
		return now, nil
	case !m.flow.MCP || was.Kind() != value.KindObject:
		return reconcileMCP(was, now), nil
	case now.Kind() == value.KindString:
		return value.Object(map[string]value.Value{"content": textContent(now.Str()), "isError": was.Get("isError")}), nil
	case (isMCPResult(was) || was.Get("structuredContent").Exists()) && !isMCPResult(now):
		return now, fault.New(wire.TransformInvalid, "a transformed MCP result must be a string, or an object with a content array")
	}
	return reconcileMCP(was, now), nil
}

func isMCPResult(result value.Value) bool { return result.Get("content").Kind() == value.KindArray }

// reconcileMCP drops or rewrites the one of content and structuredContent that a
// transform missed. It goes by shape, since any tool can hand on an MCP server's result.
func reconcileMCP(was, now value.Value) value.Value {
	if !isMCPResult(now) {
		return now
	}
	// The second spelling is that of the Python SDK's objects.
	for _, name := range []string{"structuredContent", "structured_content"} {
		structured := now.Get(name)
		sameContent, sameStructured := now.Get("content") == was.Get("content"), structured == was.Get(name)
		switch {
		case sameContent && !sameStructured && structured.Exists():
			return now.With("content", textContent(structured.JSON()))
		case !sameContent && sameStructured && structured.IsSet():
			return now.With(name, value.Value{})
		}
	}
	return now
}

func textContent(text string) value.Value {
	return value.Array(value.Object(map[string]value.Value{"type": value.String("text"), "text": value.String(text)}))
}
