package mcpproxy

import (
	"cmp"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// block is why a tool call stops.
type block struct {
	point           wire.Point
	reason, message string
	// note tells the model what became of an approval.
	note string
	// diagnostics are for the operator. The model never sees them.
	diagnostics []wire.Diagnostic
}

func blockOf(point wire.Point, result *wire.Result) *block {
	b := &block{point: point, reason: result.Verdict.ReasonText(), diagnostics: result.Diagnostics}
	if result.Verdict.Message != nil {
		b.message = *result.Verdict.Message
	}
	return b
}

func failure(point wire.Point, reason, format string, args ...any) *block {
	return blockOf(point, new(fault.Denial(fault.New(reason, format, args...))))
}

// blockFrom reads the result that a host operation gave.
func blockFrom(point wire.Point, result value.Value, fallbackReason string) *block {
	return failure(point, cmp.Or(result.Get("verdict").Get("reason").Str(), fallbackReason),
		"%s", cmp.Or(result.Get("diagnostics").Index(0).Get("message").Str(), "a host operation failed"))
}

func (b *block) noting(note string) *block {
	b.note = note
	return b
}

func (b *block) toolError() value.Value {
	text := "Blocked by policy at " + string(b.point)
	if b.reason != "" {
		text += ": " + b.reason
	}
	for _, line := range []string{b.message, b.note} {
		if line != "" {
			text += "\n" + line
		}
	}
	if b.point == wire.PostToolCall {
		// Else a model tries again, and repeats the side effect.
		text += "\nThe tool has run; only its result is withheld."
	}
	return textResult(text).With("isError", value.Bool(true))
}

func textResult(text string) value.Value {
	return value.Object(object{"content": value.Array(value.Object(object{"type": value.String("text"), "text": value.String(text)}))})
}
