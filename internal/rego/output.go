package rego

import (
	"errors"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// outputWriter writes a policy's result as OPA would: sets as arrays, and other
// keys than strings as their JSON text.
type outputWriter struct {
	json               []byte
	maxBytes, maxDepth int
	err                error
}

func outputValue(result ast.Value, limits wire.Limits) (value.Value, error) {
	w := outputWriter{json: make([]byte, 0, 128), maxBytes: limits.MaxPolicyOutputBytes, maxDepth: limits.MaxPolicyInputDepth}
	if w.write(result, 0); w.err != nil {
		return value.Value{}, w.err
	}
	return value.ParseWithin(w.json, w.maxDepth, w.maxBytes)
}

func (w *outputWriter) write(v ast.Value, depth int) {
	// Parts of a value can be shared, so its text can be far larger than its memory.
	switch {
	case w.err != nil:
		return
	case len(w.json) > 2*w.maxBytes:
		w.err = value.ErrTooLarge
		return
	case depth > w.maxDepth:
		w.err = value.ErrTooDeep
		return
	}
	switch v := v.(type) {
	case ast.String:
		w.json = value.AppendString(w.json, string(v))
	case ast.Null, ast.Boolean, ast.Number:
		w.json = append(w.json, v.String()...)
	case *ast.Array, ast.Set:
		w.json = append(w.json, '[')
		eachElement(ast.NewTerm(v), func(element *ast.Term) {
			w.write(element.Value, depth+1)
			w.json = append(w.json, ',')
		})
		w.close(']')
	case ast.Object:
		w.json = append(w.json, '{')
		v.Foreach(func(name, member *ast.Term) {
			w.writeName(name.Value, depth+1)
			w.write(member.Value, depth+1)
			w.json = append(w.json, ',')
		})
		w.close('}')
	default:
		w.err = errors.New("the result is not JSON")
	}
}

func (w *outputWriter) writeName(name ast.Value, depth int) {
	start := len(w.json)
	w.write(name, depth)
	if _, isString := name.(ast.String); !isString {
		w.json = value.AppendString(w.json[:start], string(w.json[start:]))
	}
	w.json = append(w.json, ':')
}

func (w *outputWriter) close(bracket byte) {
	if last := len(w.json) - 1; w.json[last] == ',' {
		w.json = w.json[:last]
	}
	w.json = append(w.json, bracket)
}
