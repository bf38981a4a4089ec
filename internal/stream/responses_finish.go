package stream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	if index >= 0 && index < len(t.elements) {
		return t.elements[index]
	}
	return new(tree)
}

func (r *responses) finish() (value.Value, error) {
	response := r.final
	switch {
	case response.Exists():
		r.extras.keep("error", r.failure)
	case !r.failure.Exists():
		return value.Value{}, errors.New("the stream ends without response.completed")
	case len(r.snapshots) > 0:
		response = r.snapshots[len(r.snapshots)-1].With("error", r.failure)
	default:
		response = value.Object(members{"error": r.failure})
	}
	for _, at := range slices.SortedFunc(maps.Keys(r.texts), compareSlots) {
		r.claim(at, value.String(string(r.texts[at])))
	}
	if isEmpty(response.Get("output")) {
		response = response.With("output", r.rebuildOutput())
	}
	return response, r.verify(&tree{value: response})
}

func comparePlaces(a, b place) int {
	return cmp.Or(cmp.Compare(a.item, b.item), cmp.Compare(a.list, b.list), cmp.Compare(a.part, b.part))
}

func compareSlots(a, b slot) int {
	return cmp.Or(comparePlaces(a.place, b.place), cmp.Compare(a.member, b.member))
}

// rebuildOutput makes the output from the events. What it misplaces fails verify.
func (r *responses) rebuildOutput() value.Value {
	for at, text := range r.texts {
		if r.latest[at.place].Exists() && !r.done[at.item] {
			r.latest[at.place] = r.latest[at.place].With(at.member, value.String(string(text)))
		}
	}
	places := slices.SortedFunc(maps.Keys(r.latest), comparePlaces)
	parts := map[place][]value.Value{}
	for _, at := range places {
		list := place{item: at.item, list: at.list}
		parts[list] = append(parts[list], r.latest[at])
	}
	var output []value.Value
	for _, at := range places {
		if at.list != "" {
			continue
		}
		item := r.latest[at]
		for _, list := range []string{contentParts.name, summaryParts.name} {
			if found := parts[place{item: at.item, list: list}]; len(found) > 0 && !r.done[at.item] {
				item = item.With(list, value.Array(found...))
			}
		}
		output = append(output, item)
	}
	return value.Array(output...)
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
			for name := range strings.SplitSeq(c.list, ".") {
				at = at.member(name)
			}
			at, path = at.element(c.part), fmt.Sprintf("%s.%s[%d]", path, c.list, c.part)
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
