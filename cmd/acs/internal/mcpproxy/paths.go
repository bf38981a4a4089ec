package mcpproxy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"

	"github.com/libacs/libacs/wire/value"
)

// pathsKey lists, in a tool's entry, the arguments that name files.
const pathsKey = "path_arguments"

const maxLinks, maxPathBytes = 40, 4096

// These quote no path.
var (
	errNoPath     = errors.New("an argument under " + pathsKey + " is not a path")
	errUnresolved = errors.New("a path cannot be resolved: a folder on it cannot be read, or its links loop")
)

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
		path, err := resolve(given.Str())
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

// resolve differs from filepath.EvalSymlinks in that a file, or a link's target, need not exist yet.
func resolve(path string) (string, error) {
	if strings.ContainsRune(path, 0) || len(path) > maxPathBytes {
		return "", errNoPath
	}
	start, err := os.Getwd()
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		start, err = os.UserHomeDir()
		path = "." + path[1:]
	}
	if err != nil {
		return "", errUnresolved
	}
	if !filepath.IsAbs(path) {
		path = start + string(filepath.Separator) + path
	}
	resolved, rest := splitRoot(path)
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		info, err := os.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			next = filepath.Join(resolved, spellingIn(resolved, name))
			info, err = os.Lstat(next)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > maxLinks {
			return "", errUnresolved
		}
		if filepath.IsAbs(target) {
			resolved, target = splitRoot(target)
		}
		rest = filepath.ToSlash(target) + "/" + rest
	}
	return resolved, nil
}

// spellingIn returns a folder's own spelling of a name, such as one with "é" as two code points.
// Some servers and file systems open that in place of a name that is missing.
func spellingIn(folder, name string) string {
	// What cannot be listed, a server cannot search either.
	entries, _ := os.ReadDir(folder)
	composed := norm.NFC.String(name)
	for _, entry := range entries {
		if norm.NFC.String(entry.Name()) == composed {
			return entry.Name()
		}
	}
	return name
}

func splitRoot(absolute string) (root, rest string) {
	volume := filepath.VolumeName(absolute)
	return volume + string(filepath.Separator), filepath.ToSlash(absolute[len(volume):])
}
