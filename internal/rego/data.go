package rego

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// mergeData builds the data document as OPA does: each file's content is placed
// by its directory.
func mergeData(sources *load.RegoSources, hostData value.Value) (ast.Object, []wire.Diagnostic) {
	data := map[string]any{}
	var problems []wire.Diagnostic
	for _, file := range slices.Concat(sources.Bundle, sources.Data) {
		if err := mergeDataFile(data, file); err != nil {
			problem := fault.From(err, wire.ManifestInvalid).Diagnostics[0]
			problem.File = file.Name
			problems = append(problems, problem)
		}
	}
	for _, inline := range slices.Concat(sources.Inline, []value.Value{hostData}) {
		var object map[string]any
		err := inline.Decode(&object)
		if err == nil {
			err = mergeObjects(data, object, "data")
		}
		if err != nil {
			problems = append(problems, wire.Diagnostic{Message: "inline data: " + err.Error()})
		}
	}
	converted, err := ast.InterfaceToValue(data)
	if err != nil {
		return nil, append(problems, wire.Diagnostic{Message: "data: " + err.Error()})
	}
	return converted.(ast.Object), problems
}

func mergeDataFile(data map[string]any, file load.File) error {
	if file.IsRego() {
		return nil
	}
	content, err := file.Content()
	if err != nil {
		return err
	}
	for directory := path.Dir(file.Path); directory != "." && directory != "/"; directory = path.Dir(directory) {
		content = map[string]any{path.Base(directory): content}
	}
	object, ok := content.(map[string]any)
	if !ok {
		return errors.New("a data file at the top of its folder must hold an object")
	}
	return mergeObjects(data, object, "data")
}

func mergeObjects(into, from map[string]any, place string) error {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		existing, taken := into[name]
		left, leftIsObject := existing.(map[string]any)
		right, rightIsObject := from[name].(map[string]any)
		switch {
		case !taken:
			into[name] = from[name]
		case leftIsObject && rightIsObject:
			if err := mergeObjects(left, right, place+"."+name); err != nil {
				return err
			}
		case util.Compare(existing, from[name]) != 0:
			return fmt.Errorf("%s.%s already has a different value from another source", place, name)
		}
	}
	return nil
}
