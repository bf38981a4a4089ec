package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// slot is one node of a projection as OPA terms, which evaluations fill in turn.
// Building an ast.Object costs more than running a small rule, so the objects on
// the way to what a policy reads are built once. Their cached hashes go stale,
// which no policy can notice: an object that it sees as a whole is not one of them.
type slot struct {
	key *ast.Term
	// term's value is nil while the input has nothing here.
	term *ast.Term
	// members is nil if the value is converted whole.
	members map[string]*slot
	ordered []*slot
	// complete is an object of all the members' terms.
	complete ast.Object
}

func newSlot(p *projection, name string) *slot {
	s := &slot{key: ast.StringTerm(name), term: ast.NewTerm(ast.Null{})}
	if p.whole {
		return s
	}
	s.members, s.complete = map[string]*slot{}, ast.NewObject()
	for name, below := range p.members {
		member := newSlot(below, name)
		s.members[name], s.ordered = member, append(s.ordered, member)
		s.complete.Insert(member.key, member.term)
	}
	for _, member := range s.ordered {
		member.term.Value = nil
	}
	return s
}

// empty lets go of an evaluation's input.
func (s *slot) empty() {
	s.term.Value = nil
	for _, member := range s.ordered {
		member.empty()
	}
}

// fillInput converts the projected parts of a policy input.
func (s *slot) fillInput(input *wire.PolicyInput) *ast.Term {
	if s.members == nil {
		s.fill(input.Value())
		return s.term
	}
	s.members["annotations"].fill(input.Annotations)
	s.members["snapshot"].fill(input.Snapshot)
	s.members["tool"].fill(input.Tool)
	if point := s.members["intervention_point"]; point != nil {
		point.term.Value = ast.String(input.Point)
	}
	if target := s.members["policy_target"]; target != nil && target.members == nil {
		target.fill(input.PolicyTarget())
	} else if target != nil {
		target.members["kind"].fill(input.TargetKind)
		target.members["path"].fill(input.TargetPath)
		target.members["value"].fill(input.Target)
		target.gather()
	}
	s.gather()
	return s.term
}

// fill does nothing to a nil slot, which stands for what the policy does not read.
func (s *slot) fill(v value.Value) {
	if s == nil {
		return
	}
	if s.members == nil || v.Kind() != value.KindObject {
		s.term.Value = termOf(v).Value
		return
	}
	missing := len(s.members)
	for name, member := range v.Members() {
		if wanted := s.members[name]; wanted != nil {
			wanted.fill(member)
			missing--
		}
		if missing == 0 {
			break
		}
	}
	s.gather()
}

// gather makes s the object of those members that were filled.
func (s *slot) gather() {
	s.term.Value = s.complete
	for _, member := range s.ordered {
		if member.term.Value == nil {
			s.term.Value = s.partial()
			return
		}
	}
}

func (s *slot) partial() ast.Object {
	object := ast.NewObject()
	for _, member := range s.ordered {
		if member.term.Value != nil {
			object.Insert(member.key, member.term)
		}
	}
	return object
}

func termOf(v value.Value) *ast.Term {
	switch v.Kind() {
	case value.KindObject:
		members := make([][2]*ast.Term, 0, 8)
		for name, member := range v.Members() {
			members = append(members, ast.Item(ast.StringTerm(name), termOf(member)))
		}
		refuseCollidingKeys(members)
		return ast.ObjectTerm(members...)
	case value.KindArray:
		var elements []*ast.Term
		for _, element := range v.Elements() {
			elements = append(elements, termOf(element))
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
