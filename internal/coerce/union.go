package coerce

import (
	"errors"
	"fmt"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// choose takes the branch that fits best, as validators do, and the first of several.
func (w *walk) choose(given, union value.Value, place string, depth int) (value.Value, error) {
	if !union.Index(0).Exists() {
		return given, nil
	}
	var best value.Value
	var bestRank int
	for _, branch := range union.Elements() {
		// Descending into every branch of a recursive union would double the work at each level.
		if given.Kind() == value.KindObject && !w.describes(branch, given, depth) {
			continue
		}
		fitted, err := w.coerce(given, branch, place, depth)
		if errors.Is(err, errTooComplex) {
			return given, err
		} else if err != nil || !w.describes(branch, fitted, depth) {
			continue
		}
		if rank := w.rank(branch, given, fitted, depth); rank > bestRank {
			best, bestRank = fitted, rank
		}
	}
	if !best.Exists() {
		return given, fmt.Errorf("%s has none of the types that the tool takes", place)
	}
	return best, nil
}

func (w *walk) rank(branch, given, fitted value.Value, depth int) int {
	const doubtful, converted, kept = 1, 2, 3
	switch {
	case fitted.Kind() != given.Kind():
		return converted
	// A text that fails such a check would be converted after the verdict.
	case given.Kind() == value.KindString && (branch.Get("format").Exists() || branch.Get("pattern").Exists()):
		return doubtful
	}
	return kept + w.declaredMembers(branch, given, depth)
}

func (w *walk) declaredMembers(schema, given value.Value, depth int) (count int) {
	if w.visits--; w.visits < 0 || depth > maxDepth {
		return 0
	}
	for name := range schema.Get("properties").Members() {
		if given.Get(name).Exists() {
			count++
		}
	}
	for _, part := range w.partsOf(schema) {
		count += w.declaredMembers(part, given, depth+1)
	}
	return count
}

// describes tells the branches of a union apart, by their constants and required members.
func (w *walk) describes(schema, given value.Value, depth int) bool {
	if w.visits--; w.visits < 0 || depth > maxDepth {
		return false
	}
	required, _ := schema.Get("required").AsStrings()
	if slices.ContainsFunc(required, func(name string) bool { return !given.Get(name).Exists() }) || !admits(schema, given) {
		return false
	}
	for name, property := range schema.Get("properties").Members() {
		if member := given.Get(name); member.IsSet() && !admits(property, member) {
			return false
		}
	}
	return !slices.ContainsFunc(w.partsOf(schema), func(part value.Value) bool { return !w.describes(part, given, depth+1) })
}

func admits(schema, given value.Value) bool {
	if !schema.Get("const").Exists() && !schema.Get("enum").Exists() {
		return true
	}
	readings := append(readingsOf(given), given)
	if constant := schema.Get("const"); constant.Exists() {
		return slices.Contains(readings, constant)
	}
	for _, choice := range schema.Get("enum").Elements() {
		if slices.Contains(readings, choice) {
			return true
		}
	}
	return false
}
