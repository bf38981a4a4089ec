package regolib

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/regexbuiltins/regex"
)

// maxAddedBytes bounds the replacements of one call, as running out of memory
// would kill the host.
const maxAddedBytes = 256 << 20

// redactor rewrites the strings, member names and whole numbers of one value.
type redactor struct {
	detectors   []detector
	replacement string
	cancel      topdown.Cancel
	found       int
	searches    int
	cancelled   bool
	// cleanNames has member names that no detector wants. Rows repeat theirs.
	cleanNames map[ast.String]bool
}

const maxCleanNames = 1024

func redactBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	options, err := asOptions(args[1], "options", "patterns", "spans", "replacement")
	if err != nil {
		return nil, err
	}
	patterns, spans := member(options, "patterns"), member(options, "spans")
	if patterns == nil && spans == nil {
		return nil, errors.New(`options must have "patterns" or "spans"`)
	}
	r := redactor{replacement: "[REDACTED]", cancel: c.Cancel, cleanNames: map[ast.String]bool{}}
	if replacement := member(options, "replacement"); replacement != nil {
		if r.replacement, err = asString(replacement, "replacement"); err != nil {
			return nil, err
		}
	}
	if r.detectors, err = parseList(cmp.Or(patterns, ast.InternedEmptyArray), "patterns", c.parseDetector); err != nil {
		return nil, err
	}
	marked, err := parseSpans(cmp.Or(spans, ast.InternedEmptyArray), args[0])
	if err != nil {
		return nil, err
	}
	redacted := r.value(args[0], marked)
	if r.overflowed() {
		return nil, fmt.Errorf("the replacements would go past the cap of %d MiB", maxAddedBytes>>20)
	}
	return redacted, nil
}

func foundBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	detectors, err := parseList(args[1], "patterns", c.parseDetector)
	if err != nil {
		return nil, err
	}
	r := redactor{detectors: detectors, cancel: c.Cancel, cleanNames: map[ast.String]bool{}}
	r.value(args[0], nil)
	return ast.InternedTerm(r.found > 0), nil
}

func (r *redactor) overflowed() bool { return r.found*len(r.replacement) > maxAddedBytes }

// value returns term itself if there is nothing to redact in it.
func (r *redactor) value(term *ast.Term, marked *markedSpans) *ast.Term {
	switch value := term.Value.(type) {
	case ast.String:
		return r.text(term, string(value), marked)
	case ast.Number:
		if !strings.ContainsAny(string(value), ".eE") {
			return r.text(term, string(value), nil)
		}
	case ast.Object:
		return r.object(term, value, marked)
	case *ast.Array:
		if elements := r.elements(value.Len(), value.Elem, marked); elements != nil {
			return ast.ArrayTerm(elements...)
		}
	case ast.Set:
		original := value.Slice()
		if elements := r.elements(len(original), func(i int) *ast.Term { return original[i] }, marked); elements != nil {
			return ast.SetTerm(elements...)
		}
	}
	return term
}

// elements returns nil if none of them changes.
func (r *redactor) elements(count int, at func(int) *ast.Term, marked *markedSpans) (redacted []*ast.Term) {
	for i := 0; i < count && !r.stopped(); i++ {
		var below *markedSpans
		if marked != nil {
			below = marked.step(i)
		}
		element := r.value(at(i), below)
		if redacted == nil && element != at(i) {
			redacted = make([]*ast.Term, count)
			for earlier := range i {
				redacted[earlier] = at(earlier)
			}
		}
		if redacted != nil {
			redacted[i] = element
		}
	}
	if r.cancelled {
		return nil
	}
	return redacted
}

// stopped notices a timeout among short texts, none of which is long enough to.
func (r *redactor) stopped() bool {
	if r.searches += 1 + len(r.detectors); r.searches >= pollInterval {
		r.searches, r.cancelled = 0, r.cancel.Cancelled()
	}
	return r.cancelled
}

func (r *redactor) object(term *ast.Term, object ast.Object, marked *markedSpans) *ast.Term {
	var changed map[*ast.Term][2]*ast.Term
	object.Until(func(key, child *ast.Term) bool {
		if newKey, newChild := r.member(key, child, marked); newKey != key || newChild != child {
			if changed == nil {
				changed = map[*ast.Term][2]*ast.Term{}
			}
			changed[key] = ast.Item(newKey, newChild)
		}
		return r.stopped()
	})
	if changed == nil {
		return term
	}
	redacted, repeats := ast.NewObjectWithCapacity(object.Len()), 1
	object.Foreach(func(key, child *ast.Term) {
		newKey := key
		if item, ok := changed[key]; ok {
			newKey, child = item[0], item[1]
		}
		// Two names can be redacted alike, and neither member may be lost.
		for name, _ := newKey.Value.(ast.String); newKey != key && (object.Get(newKey) != nil || redacted.Get(newKey) != nil); {
			repeats++
			newKey = ast.StringTerm(fmt.Sprintf("%s (%d)", string(name), repeats))
		}
		redacted.Insert(newKey, child)
	})
	return ast.NewTerm(redacted)
}

func (r *redactor) member(key, child *ast.Term, marked *markedSpans) (newKey, newChild *ast.Term) {
	newKey, selected := key, false
	if name, isText := key.Value.(ast.String); !isText || !r.cleanNames[name] {
		newKey, selected = r.value(key, nil), r.selects(name)
		if isText && newKey == key && !selected && len(r.cleanNames) < maxCleanNames {
			r.cleanNames[name] = true
		}
	}
	switch child.Value.(type) {
	case ast.Null, ast.Boolean:
		return newKey, child
	}
	if selected {
		r.found++
		return newKey, ast.StringTerm(r.replacement)
	}
	if marked != nil {
		marked = marked.step(stepOf(key))
	}
	return newKey, r.value(child, marked)
}

// selects reports whether a member is to be redacted whole because of its name.
func (r *redactor) selects(name ast.String) bool {
	return slices.ContainsFunc(r.detectors, func(d detector) bool { return d.onKeys && d.pattern.Match(string(name), r.cancel) })
}

// text finds every span in the original, so that no replacement hides or forms a match.
func (r *redactor) text(term *ast.Term, text string, marked *markedSpans) *ast.Term {
	var spans []regex.Span
	if marked != nil {
		spans = marked.edits
	}
	for _, d := range r.detectors {
		spans = mergeSpans(d.appendSpans(spans, text, r.cancel))
	}
	spans = mergeSpans(spans)
	if r.found += len(spans); len(spans) == 0 || r.overflowed() {
		return term
	}
	var redacted strings.Builder
	redacted.Grow(len(text) + len(spans)*len(r.replacement))
	copied := 0
	for _, span := range spans {
		redacted.WriteString(text[copied:span.Start])
		redacted.WriteString(r.replacement)
		copied = span.End
	}
	redacted.WriteString(text[copied:])
	return ast.StringTerm(redacted.String())
}

// mergeSpans sorts spans and joins those that overlap.
func mergeSpans(spans []regex.Span) []regex.Span {
	slices.SortFunc(spans, func(a, b regex.Span) int { return a.Start - b.Start })
	merged := spans[:0]
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span.Start < merged[last].End {
			merged[last].End = max(merged[last].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}
