package regolib

import "github.com/open-policy-agent/opa/v1/ast"

// places is a tree of edits, each at a place inside a value.
type places[Edit any] struct {
	edits []Edit
	below map[any]*places[Edit] // by member name (string) or index (int)
}

// at returns the node for a path, or nil if value has no such place.
func (p *places[Edit]) at(value *ast.Term, path []any) (*places[Edit], *ast.Term) {
	for _, step := range path {
		if value = child(value, step); value == nil {
			return nil, nil
		}
		if p.below == nil {
			p.below = map[any]*places[Edit]{}
		}
		if p.below[step] == nil {
			p.below[step] = &places[Edit]{}
		}
		p = p.below[step]
	}
	return p, value
}

// step returns the node one step down, nil if nothing is edited there.
func (p *places[Edit]) step(step any) *places[Edit] {
	if p == nil {
		return nil
	}
	return p.below[step]
}

func child(value *ast.Term, step any) *ast.Term {
	switch container := value.Value.(type) {
	case ast.Object:
		if name, ok := step.(string); ok {
			return member(container, name)
		}
	case *ast.Array:
		if index, ok := step.(int); ok && index >= 0 && index < container.Len() {
			return container.Elem(index)
		}
	}
	return nil
}

// stepOf returns the step that a member name or an index stands for, else nil.
func stepOf(key *ast.Term) any {
	switch key := key.Value.(type) {
	case ast.String:
		return string(key)
	case ast.Number:
		if index, ok := key.Int(); ok {
			return index
		}
	}
	return nil
}
