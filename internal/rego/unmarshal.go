package rego

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// quickUnmarshal is OPA's json.unmarshal without its detour through Go's maps. OPA's still gets
// whatever is not strict JSON, such as a key that comes twice.
func quickUnmarshal(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
	decoder := jsontext.NewDecoder(strings.NewReader(text(operands[0])))
	if term := readTerm(decoder); term != nil {
		if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			return iter(term)
		}
	}
	return topdown.GetBuiltin(ast.JSONUnmarshal.Name)(bctx, operands, iter)
}

// readTerm returns nil after an error.
func readTerm(decoder *jsontext.Decoder) *ast.Term {
	token, err := decoder.ReadToken()
	switch kind := token.Kind(); {
	case err != nil:
		return nil
	case kind == '"':
		return ast.StringTerm(token.String())
	case kind != '[' && kind != '{':
		return literalTerm(token.String())
	}
	isObject, parts := token.Kind() == '{', make([]*ast.Term, 0, 8)
	for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		part := readTerm(decoder)
		if part == nil {
			return nil
		}
		parts = append(parts, part)
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil
	} else if !isObject {
		return ast.ArrayTerm(parts...)
	}
	members := make([][2]*ast.Term, 0, 8)
	for i := 0; i < len(parts); i += 2 {
		members = append(members, ast.Item(parts[i], parts[i+1]))
	}
	return ast.ObjectTerm(members...)
}
