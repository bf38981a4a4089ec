package shell

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
)

// scope is what is known of a shell at one place in a script. It is never changed in place.
type scope struct {
	// folders has each that the shell can be in, since a cd can fail or be skipped.
	folders []string
	// variables lacks those whose value is not known.
	variables map[string]expand.Variable
	hasExited bool
}

const (
	maxFolders, maxVariables = 8, 128
	unknownFolder            = unknownMark + "$PWD"
	// These hold the folders that `cd -` and popd go back to.
	lastFolder, pushedFolders = "OLDPWD", "DIRSTACK"
)

func scalar(text string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: text}
}

func list(texts []string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.Indexed, List: texts}
}

func sameVariable(a, b expand.Variable) bool {
	return a.Kind == b.Kind && a.Str == b.Str && slices.Equal(a.List, b.List)
}

// Get is part of expand.Environ. Every name has a value, or ~name would be looked up on the disk.
func (s scope) Get(name string) expand.Variable {
	if variable, isKnown := s.variables[name]; isKnown {
		return variable
	}
	switch user, isHome := strings.CutPrefix(name, "HOME "); {
	case name == "IFS":
		return scalar(" \t\n")
	case name == "TMPDIR":
		return scalar("/tmp" + roughMark)
	case (name == "PWD" || user == "+") && len(s.folders) == 1:
		return scalar(s.folders[0])
	case isHome && path.Base(s.variables["HOME"].Str) == user:
		return s.variables["HOME"]
	case isHome:
		return scalar(unknownMark + "~" + user)
	case among("? $ ! # RANDOM SECONDS LINENO UID PPID USER HOSTNAME", name):
		return scalar("$" + name + roughMark)
	case name == "@" || name == "*":
		return list([]string{unknownMark + "$" + name})
	}
	return scalar(unknownMark + "$" + name)
}

// Each is part of expand.Environ.
func (s scope) Each(func(string, expand.Variable) bool) {}

func (s scope) with(name string, variable expand.Variable) scope {
	if _, isKnown := s.variables[name]; !isKnown && len(s.variables) >= maxVariables && name != "IFS" {
		variable = scalar(unknownMark + "$" + name)
		if strings.Contains(s.Get(name).String(), unknownMark) {
			return s
		}
	}
	s.variables = maps.Clone(s.variables)
	s.variables[name] = variable
	return s
}

func (s scope) without(names ...string) scope {
	for _, name := range names {
		s = s.with(name, scalar(unknownMark+"$"+name))
	}
	return s
}

// withPositionals sets $1 and the rest. With nil they are not known.
func (s scope) withPositionals(args []string) scope {
	s.variables = maps.Clone(s.variables)
	for i, name := range strings.Fields("1 2 3 4 5 6 7 8 9") {
		if delete(s.variables, name); i < len(args) {
			s.variables[name] = scalar(args[i])
		}
	}
	if s.variables["@"], s.variables["*"] = list(args), list(args); args == nil {
		delete(s.variables, "@")
		delete(s.variables, "*")
	}
	return s
}

// child is the scope of a new shell. Which variables were exported to it is not tracked.
func (s scope) child(environment map[string]string) scope {
	s.variables = map[string]expand.Variable{"HOME": s.Get("HOME")}
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		s = s.with(name, scalar(environment[name]))
	}
	return s
}

// merged keeps what holds whichever of two ways the script went.
func merged(a, b scope) scope {
	switch {
	case a.hasExited != b.hasExited && a.hasExited:
		return b
	case a.hasExited != b.hasExited || a.equal(b):
		return a
	}
	both := a
	for _, variables := range []map[string]expand.Variable{a.variables, b.variables} {
		for name := range variables {
			if !sameVariable(a.Get(name), b.Get(name)) {
				both = both.without(name)
			}
		}
	}
	return both.in(union(a.folders, b.folders))
}

func (s scope) equal(other scope) bool {
	return slices.Equal(s.folders, other.folders) && maps.EqualFunc(s.variables, other.variables, sameVariable)
}

func (s scope) in(folders []string) scope {
	if s.folders = folders; len(folders) > maxFolders || slices.Contains(folders, unknownFolder) {
		s.folders = []string{unknownFolder}
	}
	return s
}

// entering is the scope after a cd that worked, which takes ".." off its text before it follows links.
func (s scope) entering(folder string) scope {
	var folders []string
	for _, place := range s.places(folder) {
		if strings.Contains(place, unknownMark) {
			return s.in([]string{unknownFolder})
		}
		folders = union(folders, []string{path.Clean(place)})
	}
	return s.in(folders)
}

// places returns a path as it would be read from each folder.
func (s scope) places(file string) []string {
	// A word that starts with a computed part can be a full path, and ~ stands for a home that was not given.
	if strings.HasPrefix(file, "/") || strings.HasPrefix(file, unknownMark) || s.Get("HOME").Str == "~" && strings.HasPrefix(file, "~") {
		return []string{file}
	}
	places := make([]string, len(s.folders))
	for i, folder := range s.folders {
		places[i] = strings.TrimSuffix(folder, "/") + "/" + file
	}
	return places
}

func union(a, b []string) []string {
	all := append(append([]string{}, a...), b...)
	slices.Sort(all)
	return slices.Compact(all)
}
