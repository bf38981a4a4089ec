package rego

import (
	"errors"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// everything is the projection below a node that is kept whole.
var everything = &projection{whole: true}

func (p *projection) member(name string) *projection {
	if p.whole {
		return everything
	}
	return p.members[name]
}

func (p *projection) keyTerm(name string) *ast.Term {
	if p.key != nil {
		return p.key
	}
	return ast.StringTerm(name)
}

// inputTerm converts the projected parts of a policy input.
func (p *projection) inputTerm(input *wire.PolicyInput) *ast.Term {
	members := make([][2]*ast.Term, 0, 5)
	members = p.appendMember(members, "annotations", input.Annotations)
	if point := p.member("intervention_point"); point != nil {
		members = append(members, ast.Item(point.keyTerm("intervention_point"), ast.StringTerm(string(input.Point))))
	}
	if target := p.member("policy_target"); target != nil {
		parts := target.appendMember(make([][2]*ast.Term, 0, 3), "kind", input.TargetKind)
		parts = target.appendMember(parts, "path", input.TargetPath)
		parts = target.appendMember(parts, "value", input.Target)
		members = append(members, ast.Item(target.keyTerm("policy_target"), ast.ObjectTerm(parts...)))
	}
	members = p.appendMember(members, "snapshot", input.Snapshot)
	return ast.ObjectTerm(p.appendMember(members, "tool", input.Tool)...)
}

func (p *projection) appendMember(members [][2]*ast.Term, name string, v value.Value) [][2]*ast.Term {
	if member := p.member(name); member != nil {
		return append(members, ast.Item(member.keyTerm(name), member.term(v)))
	}
	return members
}

func (p *projection) term(v value.Value) *ast.Term {
	switch v.Kind() {
	case value.KindObject:
		members := make([][2]*ast.Term, 0, 8)
		for name, member := range v.Members() {
			if members = p.appendMember(members, name, member); !p.whole && len(members) == len(p.members) {
				break
			}
		}
		return ast.ObjectTerm(members...)
	case value.KindArray:
		var elements []*ast.Term
		for _, element := range v.Elements() {
			elements = append(elements, everything.term(element))
		}
		return ast.ArrayTerm(elements...)
	case value.KindString:
		return ast.StringTerm(v.Str())
	case value.KindNumber:
		if small := ast.InternedIntNumberTermFromString(v.JSON()); small != nil {
			return small
		}
		return ast.NewTerm(ast.Number(v.JSON()))
	case value.KindBool:
		return ast.InternedTerm(v.IsTrue())
	}
	return ast.InternedNullTerm
}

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
