package stream

import (
	"errors"
	"fmt"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// tree is a value whose children are found once, so that many look-ups in a large
// response stay linear.
type tree struct {
	value    value.Value
	members  map[string]*tree
	elements []*tree
}

func (t *tree) member(name string) *tree {
	if t.members == nil {
		t.members = map[string]*tree{}
		for name, member := range t.value.Members() {
			t.members[name] = &tree{value: member}
		}
	}
	if found, exists := t.members[name]; exists {
		return found
	}
	return new(tree)
}

func (t *tree) element(index int) *tree {
	if t.elements == nil {
		for _, element := range t.value.Elements() {
			t.elements = append(t.elements, &tree{value: element})
		}
	}
	if index < len(t.elements) {
		return t.elements[index]
	}
	return new(tree)
}

// verify checks that the response holds all that the earlier events said.
func (r *responses) verify(response *tree) error {
	output := response.member("output")
	for _, snapshot := range r.snapshots {
		for name, member := range snapshot.Members() {
			switch {
			case r.holds(response.member(name), name, member):
			case name == "output":
				return errors.New("an early event has output that the final response lacks")
			default:
				r.extras.keep(name, member)
			}
		}
	}
	for _, c := range r.claims {
		at, path := output.element(c.item), fmt.Sprintf("output[%d]", c.item)
		if c.list != "" {
			at, path = at.member(c.list).element(c.part), fmt.Sprintf("%s.%s[%d]", path, c.list, c.part)
		}
		if c.member != "" {
			at, path = at.member(c.member), path+"."+c.member
		}
		if c.annotation >= 0 {
			at = at.element(c.annotation)
		}
		if !r.holds(at, c.member, c.value) {
			return fmt.Errorf("what was streamed for %s differs from the final response", path)
		}
	}
	return nil
}

// reissued members may differ from event to event, and then go to the extras.
var reissued = []string{"id", "status", "encrypted_content", "logprobs"}

// holds reports whether all the content of a member named name is in a tree, at
// the same places.
func (r *responses) holds(in *tree, name string, said value.Value) bool {
	switch kind := said.Kind(); {
	case isEmpty(said), said == in.value, name == "status" && slices.Contains(passingStates, said.Str()):
		return true
	case slices.Contains(reissued, name):
		r.extras.keep(name, said)
		return true
	case kind != in.value.Kind() || (kind != value.KindObject && kind != value.KindArray):
		return false
	}
	for name, member := range said.Members() {
		if !r.holds(in.member(name), name, member) {
			return false
		}
	}
	for i, element := range said.Elements() {
		if !r.holds(in.element(i), "", element) {
			return false
		}
	}
	return true
}
