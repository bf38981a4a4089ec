package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// inputTerms is a projection as OPA terms, which evaluations fill in turn.
// Building an ast.Object costs more than running a small rule, so the objects on
// the way to what a policy reads are built once. Their cached hashes go stale,
// which no policy can notice: an object that it sees as a whole is not one of them.
type inputTerms struct {
	root *slot
	// located has the slots whose values wait to be converted.
	located []*slot
}

// slot is one node of the projection.
type slot struct {
	key *ast.Term
	// term's value is nil while the input has nothing here.
	term *ast.Term
	// members is nil if an object is converted whole.
	members map[string]*slot
	ordered []*slot
	// complete is an object of all the members' terms.
	complete ast.Object
	wanted   *projection

	// A slot below input.tool holds the manifest's text and no request's, so it keeps
	// its last conversion.
	keeps     bool
	source    value.Value
	converted ast.Value
}

func newInputTerms(p *projection) *inputTerms {
	t := &inputTerms{root: newSlot(p, "input")}
	t.root.members["tool"].each(func(s *slot) { s.keeps = true })
	return t
}

func newSlot(p *projection, name string) *slot {
	s := &slot{key: ast.StringTerm(name), term: ast.NewTerm(ast.Null{}), wanted: p}
	if p.whole || p.isList {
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

func (s *slot) each(visit func(*slot)) {
	if s == nil {
		return
	}
	visit(s)
	for _, member := range s.ordered {
		member.each(visit)
	}
}

// empty lets go of an evaluation's input.
func (t *inputTerms) empty() {
	t.located = t.located[:0]
	t.root.each(func(s *slot) {
		if s.term.Value = nil; !s.keeps {
			s.source, s.converted = value.Value{}, nil
		}
	})
}

// locate finds the projected parts of a policy input, and returns the size of those
// that need converting.
func (t *inputTerms) locate(input *wire.PolicyInput) (bytes int) {
	if t.root.members == nil {
		t.fill(t.root, input.Value())
	} else {
		t.fillMembers(input)
	}
	for _, s := range t.located {
		bytes += s.source.Size()
	}
	return bytes
}

func (t *inputTerms) fillMembers(input *wire.PolicyInput) {
	members := t.root.members
	t.fill(members["annotations"], input.Annotations)
	t.fill(members["snapshot"], input.Snapshot)
	t.fill(members["tool"], input.Tool)
	if point := members["intervention_point"]; point != nil {
		point.term.Value = ast.String(input.Point)
	}
	if target := members["policy_target"]; target != nil && target.members == nil {
		t.fill(target, input.PolicyTarget())
	} else if target != nil {
		t.fill(target.members["kind"], input.TargetKind)
		t.fill(target.members["path"], input.TargetPath)
		t.fill(target.members["value"], input.Target)
		target.gather()
	}
	t.root.gather()
}

// fill does nothing to a nil slot, which stands for what the policy does not read.
func (t *inputTerms) fill(s *slot, v value.Value) {
	switch {
	case s == nil:
	case s.members != nil && v.Kind() == value.KindObject:
		missing := len(s.members)
		for name, member := range v.Members() {
			if wanted := s.members[name]; wanted != nil {
				t.fill(wanted, member)
				missing--
			}
			if missing == 0 {
				break
			}
		}
		s.gather()
	case s.converted != nil && s.source.JSON() == v.JSON():
		s.term.Value = s.converted
	default:
		s.term.Value, s.source, s.converted = ast.Null{}, v, nil
		t.located = append(t.located, s)
	}
}

// convert completes the input that was located.
func (t *inputTerms) convert() (input *ast.Term, err error) {
	defer catchCollidingKeys(&err)
	var c converter
	for _, s := range t.located {
		s.converted = c.convert(s.source, s.wanted)
		s.term.Value = s.converted
	}
	return t.root.term, nil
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
