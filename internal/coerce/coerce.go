// Package coerce gives a tool's arguments the types and defaults of its JSON Schema. Frameworks
// do that just before they call the function, so a policy that is shown the model's own
// arguments would judge "true" and let true run. What comes out here leaves them nothing to change.
package coerce

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// A schema's references can loop and its unions can multiply, so the work is bounded by the input's size.
const visitsPerByte, bytesPerVisit, maxDepth = 16, 64, 256

var errTooComplex = errors.New("the tool's schema is too complex to check the arguments against")

// Arguments returns the arguments as the schema declares them. Its error names a place that cannot have its type.
func Arguments(schema, arguments value.Value) (value.Value, error) {
	w := walk{root: schema, visits: visitsPerByte * (schema.Size() + arguments.Size()), patterns: map[string]*regexp.Regexp{}}
	return w.coerce(arguments, schema, "the arguments", 0)
}

type walk struct {
	root   value.Value
	visits int
	// A pattern that Go cannot read is nil.
	patterns map[string]*regexp.Regexp
}

func (w *walk) coerce(given, schema value.Value, place string, depth int) (_ value.Value, err error) {
	if w.visits -= 1 + given.Size()/bytesPerVisit; w.visits < 0 || depth > maxDepth {
		return given, errTooComplex
	}
	for _, part := range w.partsOf(schema) {
		if given, err = w.coerce(given, part, place, depth+1); err != nil {
			return given, err
		}
	}
	for _, union := range []value.Value{schema.Get("anyOf"), schema.Get("oneOf")} {
		if given, err = w.choose(given, union, place, depth+1); err != nil {
			return given, err
		}
	}
	if types := typesOf(schema); types != nil {
		converted := convert(given, types)
		if !converted.Exists() {
			return given, fmt.Errorf("%s must be of type %s", place, strings.Join(types, " or "))
		}
		given = converted
	}
	switch {
	case given.Kind() == value.KindObject && (schema.Get("properties").Exists() || schema.Get("additionalProperties").Exists() || schema.Get("patternProperties").Exists()):
		return w.members(given, schema, place, depth+1)
	case given.Kind() == value.KindArray && (schema.Get("items").Exists() || schema.Get("prefixItems").Exists()):
		return w.elements(given, schema, place, depth+1)
	}
	return given, nil
}

// partsOf lists the schemas that apply beside this one.
func (w *walk) partsOf(schema value.Value) (parts []value.Value) {
	if pointer, isLocal := strings.CutPrefix(schema.Get("$ref").Str(), "#"); isLocal {
		target := w.root
		for _, name := range strings.Split(pointer, "/")[1:] {
			target = target.Get(strings.NewReplacer("~1", "/", "~0", "~").Replace(name))
		}
		parts = append(parts, target)
	}
	for _, part := range schema.Get("allOf").Elements() {
		parts = append(parts, part)
	}
	return parts
}

func (w *walk) members(given, schema value.Value, place string, depth int) (value.Value, error) {
	members, properties := maps.Collect(given.Members()), maps.Collect(schema.Get("properties").Members())
	for name, member := range given.Members() {
		property, isDeclared := properties[name]
		if !isDeclared {
			property = w.undeclared(schema, name)
		}
		fitted, err := w.coerce(member, property, fmt.Sprintf("%.64q in %s", name, place), depth)
		// Models write null for an argument that they mean to leave out.
		if err != nil && (member.IsSet() || errors.Is(err, errTooComplex)) {
			return given, err
		} else if members[name] = fitted; err != nil {
			delete(members, name)
		}
	}
	for name, property := range properties {
		if fallback := property.Get("default"); fallback.IsSet() && !members[name].Exists() {
			members[name] = fallback
		}
	}
	return value.Object(members), nil
}

// undeclared returns the schema of a member that is not among the properties.
func (w *walk) undeclared(schema value.Value, name string) value.Value {
	var matching []value.Value
	for source, property := range schema.Get("patternProperties").Members() {
		if _, isKnown := w.patterns[source]; !isKnown {
			w.patterns[source], _ = regexp.Compile(source)
		}
		if pattern := w.patterns[source]; pattern == nil || pattern.MatchString(name) {
			matching = append(matching, property)
		}
	}
	if matching == nil {
		return schema.Get("additionalProperties")
	}
	return value.Object(nil).With("allOf", value.Array(matching...))
}

func (w *walk) elements(given, schema value.Value, place string, depth int) (value.Value, error) {
	var elements []value.Value
	for index, element := range given.Elements() {
		item := schema.Get("items")
		// The second is how drafts before 2020 wrote a tuple.
		for _, tuple := range []value.Value{schema.Get("prefixItems"), item} {
			if tuple.Index(index).Exists() {
				item = tuple.Index(index)
			}
		}
		fitted, err := w.coerce(element, item, "an element of "+place, depth)
		if err != nil {
			return given, err
		}
		elements = append(elements, fitted)
	}
	return value.Array(elements...), nil
}
