package mcpproxy

import (
	"errors"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/ondisk"
	"github.com/libacs/libacs/wire/value"
)

// pathsKey lists, in a tool's entry, the arguments that name files.
const pathsKey = "path_arguments"

// errNoPath quotes no path.
var errNoPath = errors.New("an argument under " + pathsKey + " is not a path")

// withPathsResolved gives the server what the policy sees, so that no spelling lies between them.
// A place is names joined by dots. It passes through lists, and * is any member.
func withPathsResolved(arguments value.Value, places []string) (_ value.Value, err error) {
	for i := 0; i < len(places) && err == nil; i++ {
		arguments, err = resolveAt(arguments, strings.Split(places[i], "."))
	}
	return arguments, err
}

func resolveAt(given value.Value, place []string) (_ value.Value, err error) {
	switch {
	case given.Kind() == value.KindArray:
		var elements []value.Value
		for _, element := range given.Elements() {
			if element, err = resolveAt(element, place); err != nil {
				return given, err
			}
			elements = append(elements, element)
		}
		return value.Array(elements...), nil
	case !given.IsSet():
		return given, nil
	case len(place) == 0 && given.Kind() == value.KindString:
		path, err := ondisk.Resolve(given.Str())
		if errors.Is(err, ondisk.ErrNoPath) {
			err = errNoPath
		}
		return value.String(path), err
	case len(place) == 0 || given.Kind() != value.KindObject:
		return given, errNoPath
	}
	members := object{}
	for name, member := range given.Members() {
		// Some servers ignore the case of names.
		if place[0] == "*" || strings.EqualFold(name, place[0]) {
			if member, err = resolveAt(member, place[1:]); err != nil {
				return given, err
			}
		}
		members[name] = member
	}
	return value.Object(members), nil
}
