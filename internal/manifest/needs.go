package manifest

import (
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire/value"
)

const needsKey = "needs"

// needs reads the annotations that one needs, among the bindings of its point.
func (b *builder) needs(binding, bindings field) (names []string) {
	b.noTypos(binding, needsKey)
	list := binding.get(needsKey)
	if list.Node == nil {
		return nil
	} else if list.Kind() != value.KindArray {
		b.malformed(list, "must be a list of annotators' names, not %s", document.Describe(list.Kind()))
		return nil
	}
	seen := map[string]bool{}
	for _, item := range list.items() {
		switch name := b.text(b.required(item)); {
		case name == "" || b.full():
		case name == binding.Name:
			b.report(StageSemantic, item, "an annotator cannot need itself")
		case seen[name]:
			b.report(StageSemantic, item, "%q is listed twice", name)
		case bindings.Get(name) == nil && !b.partial:
			b.report(StageSemantic, item, "%q is not among this point's annotations%s", name, suggest.Hint(name, bindings.names()))
		// It could otherwise send a local annotator's output to an endpoint of its own, or feed one.
		case b.isFetched(binding.Node) && (b.localAnnotators[name] || b.localAnnotators[binding.Name]):
			b.report(StageSemantic, item, "a fetched manifest may chain only the annotators that fetched manifests declare")
		default:
			names, seen[name] = append(names, name), true
		}
	}
	return names
}

func (b *builder) isFetched(part *document.Node) bool {
	_, fetched := b.remote[part]
	return fetched
}

// checkReads keeps an annotator's from to the annotations that it needs.
func (b *builder) checkReads(annotation Annotation, binding field) {
	steps, from := annotation.From.Steps, binding.get("from")
	switch {
	case annotation.From.Root != jsonpath.PolicyInput || len(steps) == 0 || steps[0].Name != "annotations":
	case !b.hasNeeds:
		b.report(StageSemantic, from, "an annotator cannot read annotations, except with needs in a %s manifest", Version05)
	case len(steps) == 1 || steps[1].IsIndex:
		b.report(StageSemantic, from, "must name one annotation, as in $pi.annotations.NAME")
	case !slices.ContainsFunc(binding.get(needsKey).items(), func(need field) bool { return need.Str() == steps[1].Name }):
		b.report(StageSemantic, from, "reads the annotation %q, so list that under needs", steps[1].Name)
	}
}

// inRunOrder takes annotations that are sorted by name, and each time picks the first whose needs are met.
func (b *builder) inRunOrder(annotations []Annotation, bindings field) []Annotation {
	unmet, neededBy := make([]int, len(annotations)), map[string][]int{}
	var ready []int
	for i, annotation := range annotations {
		for _, name := range annotation.Needs {
			if bindings.Get(name).Kind() == value.KindObject {
				unmet[i], neededBy[name] = unmet[i]+1, append(neededBy[name], i)
			}
		}
		if unmet[i] == 0 {
			ready = append(ready, i)
		}
	}
	var ordered []Annotation
	for len(ready) > 0 {
		next := annotations[ready[0]]
		ordered, ready = append(ordered, next), ready[1:]
		for _, i := range neededBy[next.Name] {
			if unmet[i]--; unmet[i] == 0 {
				at, _ := slices.BinarySearch(ready, i)
				ready = slices.Insert(ready, at, i)
			}
		}
	}
	var stuck []string
	for i, annotation := range annotations {
		if unmet[i] > 0 {
			stuck = append(stuck, value.String(annotation.Name).JSON())
		}
	}
	if stuck != nil {
		b.report(StageSemantic, bindings, "needs has a cycle, so these could never run: %s", strings.Join(stuck, ", "))
	}
	return ordered
}
