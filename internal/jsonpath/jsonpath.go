// Package jsonpath parses the paths of manifests and transforms, and reads and
// replaces the values they name.
package jsonpath

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Root is where a path starts.
type Root string

// The roots. "$" alone is another spelling of Snapshot.
const (
	Snapshot     Root = "$snap"
	PolicyInput  Root = "$pi"
	Tool         Root = "$tool"
	PolicyTarget Root = "$policy_target"
)

// Step selects an object's member, or an array's element if IsIndex.
type Step struct {
	Name    string
	Index   int
	IsIndex bool
}

// Path is a parsed path.
type Path struct {
	Text  string // as it was written
	Root  Root
	Steps []Step
}

var stepPattern = regexp.MustCompile(`^(?:\.([^.\[\]]+)|\[([0-9]+)\]|\[("(?:[^"\\]|\\.)*")\])`)

// Parse reads a path. With targetAlias, as in 0.4 manifests, $target spells
// $policy_target. Its error does not quote text, which a policy may have built
// from a snapshot.
func Parse(text string, targetAlias bool) (Path, error) {
	rootEnd := strings.IndexAny(text, ".[")
	if rootEnd < 0 {
		rootEnd = len(text)
	}
	path, rest := Path{Text: text, Root: Root(text[:rootEnd])}, text[rootEnd:]
	switch {
	case path.Root == "$" && !strings.HasPrefix(rest, "["):
		path.Root = Snapshot
	case path.Root == "$target" && targetAlias:
		path.Root = PolicyTarget
	case path.Root != Snapshot && path.Root != PolicyInput && path.Root != Tool && path.Root != PolicyTarget:
		return Path{}, errors.New(`a path starts with "$.", "$snap", "$pi", "$tool" or "$policy_target"`)
	}
	for rest != "" {
		step, length := parseStep(rest)
		if strings.HasPrefix(rest, "[-") {
			return Path{}, fmt.Errorf("an index cannot be negative, at character %d of the path", len(text)-len(rest)+2)
		} else if length == 0 {
			return Path{}, fmt.Errorf(`expected .name, [index] or ["name"] at character %d of the path`, len(text)-len(rest)+1)
		}
		path.Steps, rest = append(path.Steps, step), rest[length:]
	}
	return path, nil
}

// parseStep returns the first step of text and its length, 0 if there is none.
func parseStep(text string) (Step, int) {
	match := stepPattern.FindStringSubmatch(text)
	switch {
	case match == nil:
		return Step{}, 0
	case match[1] != "":
		return Step{Name: match[1]}, len(match[0])
	case match[2] != "":
		index, err := strconv.ParseUint(match[2], 10, 64)
		if err != nil {
			return Step{}, 0
		}
		return Step{Index: int(min(index, math.MaxInt)), IsIndex: true}, len(match[0])
	}
	name, err := value.Parse([]byte(match[3]))
	if err != nil {
		return Step{}, 0
	}
	return Step{Name: name.Str()}, len(match[0])
}

func (s Step) String() string {
	switch {
	case s.IsIndex:
		return "[" + strconv.Itoa(s.Index) + "]"
	case s.Name == "" || strings.ContainsAny(s.Name, ".[]"):
		return "[" + value.String(s.Name).JSON() + "]"
	}
	return "." + s.Name
}

func (s Step) container() value.Kind {
	if s.IsIndex {
		return value.KindArray
	}
	return value.KindObject
}

func (s Step) read(from value.Value) value.Value {
	if s.IsIndex {
		return from.Index(s.Index)
	}
	return from.Get(s.Name)
}

// Read returns the value that p names under root. It fails with path_missing or
// path_type_mismatch.
func (p Path) Read(root value.Value) (value.Value, *wire.Error) {
	current := root
	for i, step := range p.Steps {
		if kind := current.Kind(); kind != step.container() {
			return value.Value{}, fault.New(wire.PathTypeMismatch,
				"%s: %s is of type %s, not %s", p.Text, p.prefix(i), kind, step.container())
		}
		if current = step.read(current); !current.Exists() {
			return value.Value{}, fault.New(wire.PathMissing, "%s: %s has no %s", p.Text, p.prefix(i), step)
		}
	}
	return current, nil
}

func (p Path) prefix(steps int) string {
	var text strings.Builder
	text.WriteString(string(p.Root))
	for _, step := range p.Steps[:steps] {
		text.WriteString(step.String())
	}
	return text.String()
}

// Replace returns a copy of root with replacement at p. It fails unless that
// place exists.
func (p Path) Replace(root, replacement value.Value) (value.Value, bool) {
	return replace(root, p.Steps, replacement)
}

func replace(current value.Value, steps []Step, replacement value.Value) (value.Value, bool) {
	if !current.Exists() {
		return value.Value{}, false
	}
	if len(steps) == 0 {
		return replacement, true
	}
	step := steps[0]
	child, ok := replace(step.read(current), steps[1:], replacement)
	switch {
	case !ok:
		return value.Value{}, false
	case step.IsIndex:
		return current.WithIndex(step.Index, child), true
	}
	return current.With(step.Name, child), true
}
