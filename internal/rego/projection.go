package rego

import "github.com/open-policy-agent/opa/v1/ast"

// projection is the part of the input that a query can observe. Converting only
// that keeps a long conversation from slowing a policy that does not read it.
type projection struct {
	whole   bool
	members map[string]*projection
	// isList is set if the value is counted or has elements read. Any but an array is then needed whole.
	isList bool
	// elements are the indexes that are read, negative if from the end.
	elements []int
}

func (p *projection) member(name ast.String) *projection {
	if p.members == nil {
		p.members = map[string]*projection{}
	}
	if p.members[string(name)] == nil {
		p.members[string(name)] = &projection{}
	}
	return p.members[string(name)]
}

func (p *projection) keepElement(index int) {
	p.isList, p.elements = true, append(p.elements, index)
}

// MayRead reports whether the query can observe anything at or below a place in the input.
func (p *Policy) MayRead(path ...string) bool {
	node := p.projection
	for _, name := range path {
		if node == nil || node.whole || node.isList {
			break
		}
		node = node.members[name]
	}
	return node != nil
}
