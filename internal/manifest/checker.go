package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Stage is the kind of check that found a problem.
type Stage string

// The stages, in the order they run.
const (
	StageLimit    Stage = "limit"
	StageParse    Stage = "parse"
	StageRoot     Stage = "root"
	StageSchema   Stage = "schema"
	StageSemantic Stage = "semantic"
)

// Problem is one mistake in a manifest.
type Problem struct {
	wire.Diagnostic
	Stage Stage
	// Pointer is the JSON pointer of the value at fault.
	Pointer string
}

// field is a value of the manifest, or its absence, and the way to it.
type field struct {
	*document.Node
	path []string
	// at is the value's key, or the nearest one above it if it is absent.
	at wire.Position
}

func rootField(root *document.Node) field { return field{Node: root, at: root.Position} }

func (f field) get(name string) field {
	member := field{f.Get(name), append(slices.Clip(f.path), name), f.at}
	if member.Node != nil {
		member.at = member.NamePosition
	}
	return member
}

func (f field) members() []field {
	members := make([]field, len(f.All()))
	for i, member := range f.All() {
		members[i] = f.get(member.Name)
	}
	return members
}

// items returns a list's elements, and any other value that is set as a list of one.
func (f field) items() []field {
	if f.Kind() != value.KindArray {
		return slices.DeleteFunc([]field{f}, func(only field) bool { return !only.IsSet() })
	}
	items := make([]field, len(f.Elements))
	for i, element := range f.Elements {
		items[i] = field{element, append(slices.Clip(f.path), fmt.Sprint(i)), element.Position}
	}
	return items
}

func (f field) names() []string {
	names := make([]string, len(f.All()))
	for i, member := range f.All() {
		names[i] = member.Name
	}
	return names
}

// checker collects problems. A check that fails returns a zero value, so that
// the others still run.
type checker struct {
	problems []Problem
}

const maxProblems = 100

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func (c *checker) full() bool { return len(c.problems) > maxProblems }

func (c *checker) report(stage Stage, f field, format string, args ...any) {
	if c.full() {
		return
	}
	problem := Problem{Stage: stage, Diagnostic: wire.Diagnostic{Message: fmt.Sprintf(format, args...), Position: f.at}}
	for _, name := range f.path {
		problem.Pointer += "/" + pointerEscapes.Replace(name)
	}
	if place := fmt.Sprintf("%q", strings.Join(f.path, ".")); len(f.path) > 0 {
		problem.Message = place[1:len(place)-1] + ": " + problem.Message
	}
	if !slices.Contains(c.problems, problem) {
		c.problems = append(c.problems, problem)
	}
}

func (c *checker) malformed(f field, format string, args ...any) {
	c.report(StageSchema, f, format, args...)
}

// sorted returns the problems in the order of their places.
func (c *checker) sorted() []Problem {
	return slices.SortedStableFunc(slices.Values(c.problems), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
}

func asError(problems []Problem) error {
	if len(problems) == 0 {
		return nil
	}
	failure := &wire.Error{Reason: wire.ManifestInvalid}
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		failure.Diagnostics = append(failure.Diagnostics, problem.Diagnostic)
	}
	if len(problems) > maxProblems {
		failure.Diagnostics = append(failure.Diagnostics, wire.Diagnostic{Message: "further problems are not listed"})
	}
	return failure
}

// is reports whether f has this kind, and complains if it is set to another.
func (c *checker) is(f field, kind value.Kind) bool {
	if f.IsSet() && f.Kind() != kind {
		c.malformed(f, "must be %s, not %s", document.Describe(kind), document.Describe(f.Kind()))
	}
	return f.Kind() == kind
}

func (c *checker) required(f field) field {
	if !f.IsSet() {
		c.malformed(f, "is required")
	}
	return f
}

// text returns a string that is not blank, or "".
func (c *checker) text(f field) string {
	if c.is(f, value.KindString) && strings.TrimSpace(f.Str()) == "" {
		c.malformed(f, "must not be blank")
		return ""
	}
	return f.Str()
}

// name is text that may also be an unquoted number or boolean.
func (c *checker) name(f field) string {
	if f.Kind() == value.KindNumber || f.Kind() == value.KindBool {
		f.Scalar = value.String(f.Scalar.JSON())
	}
	return c.text(f)
}

func (c *checker) oneOf(f field, choices ...string) string {
	return c.oneOfAt(StageSchema, f, choices...)
}

func (c *checker) oneOfAt(stage Stage, f field, choices ...string) string {
	text := c.text(f)
	if text != "" && !slices.Contains(choices, text) {
		c.report(stage, f, "%q is not known%s", text, offer(text, choices))
		return ""
	}
	return text
}

func offer(wrong string, choices []string) string {
	return cmp.Or(suggest.Hint(wrong, choices), "; use one of "+strings.Join(choices, ", "))
}

func (c *checker) onlyKeys(f field, known ...string) {
	for _, member := range f.members() {
		if member.Name == "<<" {
			c.malformed(member, "YAML merge keys are not supported; share settings with extends")
		} else if !c.full() && !slices.Contains(known, member.Name) {
			c.malformed(member, "unknown key%s", offer(member.Name, known))
		}
	}
}

func (c *checker) noTypos(f field, known ...string) {
	for _, member := range f.members() {
		if meant, isTypo := suggest.Typo(member.Name, known); isTypo {
			c.malformed(member, "unknown key; did you mean %q?", meant)
		}
	}
}

// definitions returns the entries of a section that maps names to mappings.
func (c *checker) definitions(section field) (entries []field) {
	c.is(section, value.KindObject)
	for _, entry := range section.members() {
		if strings.TrimSpace(entry.Name) == "" {
			c.malformed(entry, "a name must not be blank")
		} else if c.is(c.required(entry), value.KindObject) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// lookUp returns the definition that a reference names.
func (c *checker) lookUp(reference field, name string, section field) field {
	if section.Get(name) == nil && !c.full() {
		c.report(StageSemantic, reference, "%q is not defined under %s%s", name, strings.Join(section.path, "."), suggest.Hint(name, section.names()))
	}
	return section.get(name)
}
