package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/canonical"
	"github.com/libacs/libacs/wire/value"
)

// converter makes OPA's values from canonical text, in one pass.
type converter struct {
	text string
	at   int
	// members has those of every object that is still open.
	members [][2]*ast.Term
	// Rows repeat their keys and their short values, so the latest are kept.
	recent [32]*ast.Term
}

const maxSharedBytes = 24

// convert empties the arrays and objects in a list that nothing reads. Its other elements stay,
// because OPA's rule index searches all of a list for a scalar that one element is compared with.
func (c *converter) convert(v value.Value, wanted *projection) ast.Value {
	if wanted.whole || v.Kind() != value.KindArray {
		return c.all(v).Value
	}
	var elements []value.Value
	for _, element := range v.Elements() {
		elements = append(elements, element)
	}
	terms := make([]*ast.Term, len(elements))
	for _, index := range wanted.elements {
		if index < 0 {
			index += len(elements)
		}
		if index >= 0 && index < len(elements) && terms[index] == nil {
			terms[index] = c.all(elements[index])
		}
	}
	for i, element := range elements {
		switch {
		case terms[i] != nil:
		case element.Kind() == value.KindObject:
			terms[i] = ast.InternedEmptyObject
		case element.Kind() == value.KindArray:
			terms[i] = ast.InternedEmptyArray
		default:
			terms[i] = c.all(element)
		}
	}
	return ast.NewArray(terms...)
}

func (c *converter) all(v value.Value) *ast.Term {
	c.text, c.at = v.JSON(), 0
	return c.next()
}

func (c *converter) next() *ast.Term {
	switch c.text[c.at] {
	case '{':
		return c.object()
	case '[':
		var elements []*ast.Term
		for c.continues(']') {
			elements = append(elements, c.next())
		}
		return ast.ArrayTerm(elements...)
	case '"':
		return c.quoted()
	}
	start := c.at
	c.at = canonical.ValueEnd(c.text, start)
	return literalTerm(c.text[start:c.at])
}

// literalTerm takes a number, true, false or null.
func literalTerm(literal string) *ast.Term {
	switch literal {
	case "null":
		return ast.InternedNullTerm
	case "true", "false":
		return ast.InternedTerm(literal == "true")
	}
	if small := ast.InternedIntNumberTermFromString(literal); small != nil {
		return small
	}
	return ast.NewTerm(ast.Number(literal))
}

// continues steps over an opening bracket or a comma, or else past the closing bracket.
func (c *converter) continues(closing byte) bool {
	if c.text[c.at] != closing {
		if c.at++; c.text[c.at] != closing {
			return true
		}
	}
	c.at++
	return false
}

func (c *converter) quoted() *ast.Term {
	start := c.at
	c.at = canonical.ValueEnd(c.text, start)
	content := canonical.Unquote(c.text[start:c.at])
	if len(content) > maxSharedBytes {
		return ast.StringTerm(content)
	}
	recent := &c.recent[(len(content)*7+int(c.text[start+1]))%len(c.recent)]
	if *recent == nil || text(*recent) != content {
		*recent = ast.StringTerm(content)
	}
	return *recent
}

func (c *converter) object() *ast.Term {
	base := len(c.members)
	for c.continues('}') {
		key := c.quoted()
		c.at += len(":")
		member := c.next()
		c.members = append(c.members, ast.Item(key, member))
	}
	members := c.members[base:]
	c.members = c.members[:base]
	refuseCollidingKeys(members)
	return ast.ObjectTerm(members...)
}
