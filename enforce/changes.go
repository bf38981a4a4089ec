package enforce

import (
	"maps"
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// appendChanges appends the smallest replacements that turn was into now. An array
// whose length changed is replaced whole, since its elements cannot be paired.
func appendChanges(changes []Change, path []value.Value, was, now value.Value) []Change {
	switch {
	case was == now:
		return changes
	case was.Kind() == value.KindObject && now.Kind() == value.KindObject:
		remaining := maps.Collect(now.Members())
		for name, member := range was.Members() {
			changes = appendChanges(changes, append(path, value.String(name)), member, remaining[name])
			delete(remaining, name)
		}
		for name, member := range now.Members() {
			if remaining[name].Exists() {
				changes = appendChanges(changes, append(path, value.String(name)), value.Value{}, member)
			}
		}
		return changes
	case was.Kind() == value.KindArray && now.Kind() == value.KindArray:
		if old, changed := elementsOf(was), elementsOf(now); len(old) == len(changed) {
			for i := range old {
				changes = appendChanges(changes, append(path, value.Int(int64(i))), old[i], changed[i])
			}
			return changes
		}
	}
	return append(changes, Change{slices.Clone(path), now})
}

// byFirstStep splits paths, in the order of appendChanges, by where they start. It
// yields each start with the rest of its paths.
func byFirstStep(paths [][]value.Value) func(yield func(value.Value, [][]value.Value) bool) {
	return func(yield func(value.Value, [][]value.Value) bool) {
		for len(paths) > 0 {
			step, rests := paths[0][0], [][]value.Value(nil)
			for ; len(paths) > 0 && paths[0][0] == step; paths = paths[1:] {
				rests = append(rests, paths[0][1:])
			}
			if !yield(step, rests) {
				return
			}
		}
	}
}

func endsHere(paths [][]value.Value) bool {
	return slices.ContainsFunc(paths, func(path []value.Value) bool { return len(path) == 0 })
}

// showsEdits compares a host's value with the wanted one at the edited paths. Other
// places may differ, as a computed property does.
func showsEdits(got, want value.Value, paths [][]value.Value) bool {
	switch {
	case endsHere(paths):
		return holds(got, want)
	case got.Kind() != want.Kind():
		return false
	}
	gotAt, wantAt := childrenOf(got), childrenOf(want)
	for step, rests := range byFirstStep(paths) {
		if !showsEdits(gotAt[step], wantAt[step], rests) {
			return isSameSet(got, want)
		}
	}
	return true
}

// holds allows for what typed values do to JSON: a removed member becomes null, a
// number is respelt, and an object gains members with their defaults.
func holds(got, want value.Value) bool {
	switch {
	case got == want || !got.IsSet() && !want.IsSet():
		return true
	case got.Kind() != want.Kind():
		return false
	case want.Kind() == value.KindNumber:
		gotNumber, gotFits := got.AsFloat()
		wantNumber, wantFits := want.AsFloat()
		// Two integers that differ can round to one float.
		return gotFits && wantFits && gotNumber == wantNumber && strings.ContainsAny(got.JSON()+want.JSON(), ".e")
	case want.Kind() != value.KindObject && want.Kind() != value.KindArray:
		return false
	}
	gotAt, wantAt := childrenOf(got), childrenOf(want)
	for step, wanted := range wantAt {
		if !holds(gotAt[step], wanted) {
			return isSameSet(got, want)
		}
	}
	return want.Kind() == value.KindObject || len(gotAt) == len(wantAt)
}

// isSameSet allows for a host's set, which reorders and merges its elements.
func isSameSet(got, want value.Value) bool {
	setOf := func(array value.Value) map[value.Value]bool {
		set := map[value.Value]bool{}
		for _, element := range array.Elements() {
			set[element] = true
		}
		return set
	}
	return want.Kind() == value.KindArray && maps.Equal(setOf(got), setOf(want))
}

// childrenOf returns members or elements under their steps in a path.
func childrenOf(container value.Value) map[value.Value]value.Value {
	children := map[value.Value]value.Value{}
	for name, member := range container.Members() {
		children[value.String(name)] = member
	}
	for index, element := range container.Elements() {
		children[value.Int(int64(index))] = element
	}
	return children
}

func elementsOf(array value.Value) (all []value.Value) {
	for _, element := range array.Elements() {
		all = append(all, element)
	}
	return all
}
