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
}

func redactBuiltin(cancel topdown.Cancel, args []*ast.Term) (*ast.Term, error) {
	options, err := asOptions(args[1], "options", "patterns", "spans", "replacement")
	if err != nil {
		return nil, err
	}
	patterns, spans := member(options, "patterns"), member(options, "spans")
	if patterns == nil && spans == nil {
		return nil, errors.New(`options must have "patterns" or "spans"`)
	}
	r := redactor{replacement: "[REDACTED]", cancel: cancel}
	if replacement := member(options, "replacement"); replacement != nil {
		if r.replacement, err = asString(replacement, "replacement"); err != nil {
			return nil, err
		}
	}
	if r.detectors, err = parseList(cmp.Or(patterns, ast.InternedEmptyArray), "patterns", parseDetector); err != nil {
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

func foundBuiltin(cancel topdown.Cancel, args []*ast.Term) (*ast.Term, error) {
	detectors, err := parseList(args[1], "patterns", parseDetector)
	if err != nil {
		return nil, err
	}
	r := redactor{detectors: detectors, cancel: cancel}
	r.value(args[0], nil)
	return ast.InternedTerm(r.found > 0), nil
}

func (r *redactor) overflowed() bool { return r.found*len(r.replacement) > maxAddedBytes }

// value returns term itself if there is nothing to redact in it.
func (r *redactor) value(term *ast.Term, marked *markedSpans) *ast.Term {
	foundBefore, redacted := r.found, term
	switch value := term.Value.(type) {
	case ast.String:
		return r.text(term, string(value), marked)
	case ast.Number:
		if !strings.ContainsAny(string(value), ".eE") {
			return r.text(term, string(value), nil)
		}
	case ast.Object:
		redacted = r.object(value, marked)
	case *ast.Array, ast.Set:
		original, _ := asList(term, "")
		elements := make([]*ast.Term, len(original))
		for i, element := range original {
			elements[i] = r.value(element, marked.step(i))
		}
		if redacted = ast.ArrayTerm(elements...); ast.ValueName(value) == "set" {
			redacted = ast.SetTerm(elements...)
		}
	}
	if r.found == foundBefore {
		return term
	}
	return redacted
}

func (r *redactor) object(object ast.Object, marked *markedSpans) *ast.Term {
	redacted, repeats := ast.NewObjectWithCapacity(object.Len()), 1
	object.Foreach(func(key, child *ast.Term) {
		if r.selects(key, child) {
			r.found++
			child = ast.StringTerm(r.replacement)
		} else {
			child = r.value(child, marked.step(stepOf(key)))
		}
		newKey := r.value(key, nil)
		// Two names can be redacted alike, and neither member may be lost.
		for name, _ := newKey.Value.(ast.String); newKey != key && (object.Get(newKey) != nil || redacted.Get(newKey) != nil); {
			repeats++
			newKey = ast.StringTerm(fmt.Sprintf("%s (%d)", string(name), repeats))
		}
		redacted.Insert(newKey, child)
	})
	return ast.NewTerm(redacted)
}

// selects reports whether a member is to be redacted whole because of its name.
func (r *redactor) selects(key, value *ast.Term) bool {
	switch value.Value.(type) {
	case ast.Null, ast.Boolean:
		return false
	}
	name, _ := key.Value.(ast.String)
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
