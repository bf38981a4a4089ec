package author

import (
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire/value"
)

// shownCharacters is how much of one value a report for people has. --json has all.
const shownCharacters = 400

// change is one place where two values differ. Either side may be absent.
type change struct {
	Path   string      `json:"path"`
	Before value.Value `json:"before,omitzero"`
	After  value.Value `json:"after,omitzero"`
}

// compare returns the innermost places that differ.
func compare(path string, before, after value.Value) (changes []change) {
	switch kind := before.Kind(); {
	case before == after, sameNumber(before, after):
		return nil
	case kind == value.KindObject && after.Kind() == kind:
		left, right := maps.Collect(before.Members()), maps.Collect(after.Members())
		names := slices.AppendSeq(slices.Collect(maps.Keys(left)), maps.Keys(right))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			changes = append(changes, compare(path+jsonpath.Step{Name: name}.String(), left[name], right[name])...)
		}
		return changes
	case kind == value.KindArray && after.Kind() == kind:
		left, right := maps.Collect(before.Elements()), maps.Collect(after.Elements())
		for i := range max(len(left), len(right)) {
			changes = append(changes, compare(fmt.Sprintf("%s[%d]", path, i), left[i], right[i])...)
		}
		return changes
	}
	return []change{{path, before, after}}
}

// sameNumber lets 1 equal 1.0, as it does in Rego.
func sameNumber(a, b value.Value) bool {
	if a.Kind() != value.KindNumber || b.Kind() != value.KindNumber {
		return false
	}
	left, _ := new(big.Rat).SetString(a.JSON())
	right, _ := new(big.Rat).SetString(b.JSON())
	return left.Cmp(right) == 0
}

// texts returns both sides for people. Long ones start shortly before they differ.
func (c change) texts() (before, after string) {
	left, right := []rune(spell(c.Before)), []rune(spell(c.After))
	start := 0
	for max(len(left), len(right)) > shownCharacters && start < min(len(left), len(right)) && left[start] == right[start] {
		start++
	}
	start = max(start-shownCharacters/10, 0)
	return window(left, start), window(right, start)
}

func spell(v value.Value) string {
	if !v.Exists() {
		return "nothing"
	}
	return v.JSON()
}

func abridge(v value.Value) string { return window([]rune(v.JSON()), 0) }

func window(text []rune, start int) string {
	end := min(start+shownCharacters, len(text))
	shown := string(text[start:end])
	if start > 0 {
		shown = "..." + shown
	}
	if end < len(text) {
		shown += fmt.Sprintf("... (%d more characters)", len(text)-end)
	}
	return shown
}
