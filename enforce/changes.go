package enforce

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// A mask says where two values differ. It is true where one replaces the other, and
// else an object with a mask under each member name or index that differs.
var replaced = value.Bool(true)

// pathAllowance is how many times its own size the paths of a container's edits may take.
// Past that it is replaced whole, or a long key above many edits would cost their product.
const pathAllowance = 8

// maskOf finds the smallest replacements that turn was into now, and counts them. An
// array whose length changed is replaced whole, since its elements cannot be paired.
func maskOf(was, now value.Value, pathBytes int) (mask value.Value, edits int) {
	if was == now {
		return mask, 0
	}
	wasAt, nowAt := childrenOf(was), childrenOf(now)
	if kind := now.Kind(); kind != was.Kind() || kind != value.KindObject && (kind != value.KindArray || len(wasAt) != len(nowAt)) {
		return replaced, 1
	}
	masks := maps.Clone(wasAt)
	maps.Copy(masks, nowAt)
	for step := range masks {
		var below int
		masks[step], below = maskOf(wasAt[step], nowAt[step], pathBytes+len(step)+len(`"",`))
		edits += below
	}
	if (edits-1)*pathBytes > pathAllowance*(len(was.JSON())+len(now.JSON())) {
		return replaced, 1
	}
	return value.Object(masks), edits
}

func isWhole(mask value.Value) bool { return mask.Kind() != value.KindObject }

// appendChanges lists the replacements that a mask stands for.
func appendChanges(changes []Change, path []value.Value, mask, now value.Value) []Change {
	if isWhole(mask) {
		return append(changes, Change{slices.Clone(path), now})
	}
	if now.Kind() == value.KindObject {
		nowAt := childrenOf(now)
		for name, below := range mask.Members() {
			changes = appendChanges(changes, append(path, value.String(name)), below, nowAt[name])
		}
		return changes
	}
	masks := childrenOf(mask)
	for index, element := range now.Elements() {
		if below, differs := masks[strconv.Itoa(index)]; differs {
			changes = appendChanges(changes, append(path, value.Int(int64(index))), below, element)
		}
	}
	return changes
}

// showsEdits compares a host's value with the wanted one where it was edited. Other
// places may differ, as a computed property does.
func showsEdits(got, want, mask value.Value) bool {
	switch {
	case got == want || isWhole(mask):
		return holds(got, want)
	case got.Kind() != want.Kind():
		return false
	}
	gotAt, wantAt := childrenOf(got), childrenOf(want)
	for step, below := range mask.Members() {
		if !showsEdits(gotAt[step], wantAt[step], below) {
			return isSetOf(got, want)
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
			return isSetOf(got, want)
		}
	}
	return want.Kind() == value.KindObject || len(gotAt) == len(wantAt)
}

// isSetOf allows for a host's set, which reorders and merges its elements.
func isSetOf(got, want value.Value) bool {
	missing := map[value.Value]bool{}
	for _, element := range want.Elements() {
		missing[element] = true
	}
	for _, element := range got.Elements() {
		if !missing[element] {
			return false
		}
		delete(missing, element)
	}
	return want.Kind() == value.KindArray && len(missing) == 0
}

// childrenOf returns members under their names, or elements under their indexes.
func childrenOf(container value.Value) map[string]value.Value {
	children := maps.Collect(container.Members())
	for index, element := range container.Elements() {
		children[strconv.Itoa(index)] = element
	}
	return children
}
