package workspace

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/shell"
)

// place is a path or a pattern, as names.
type place struct {
	names []string
	// isAnchored is set if it starts at the root.
	isAnchored bool
}

func placeOf(file string) place {
	// A Mac opens a name in any case.
	names := strings.FieldsFunc(strings.ToLower(cleaned(file)), func(char rune) bool { return char == '/' })
	return place{names, strings.HasPrefix(file, "/")}
}

// anchored reads ~, . and .. at the start of a pattern. The last two are from the project.
func (w Workspace) anchored(pattern string) string {
	if first, _, _ := strings.Cut(pattern, "/"); first == "~" || first == "." || first == ".." {
		return path.Clean(w.absolute(pattern, w.Project))
	}
	return pattern
}

// CheckPatterns finds the spellings that would silently match nothing. Its error quotes none.
func CheckPatterns(patterns []string) error {
	for i, pattern := range patterns {
		name := strings.TrimPrefix(pattern, "!")
		// A full path may be the host's or a file's own, and can have any character.
		isFull := strings.HasPrefix(name, "/") || strings.HasPrefix(name, shell.UnknownPlace)
		if !isFull && (name == "" || name[0] == '$' || strings.Contains(name, ", ") || strings.Contains(name, "{") && strings.Contains(name, ",")) {
			return fmt.Errorf("[%d] must be one path, with no $VARIABLE or {a,b}; in YAML, one that starts with ! needs quotes", i)
		}
	}
	return nil
}

// Matches reports whether one of the files can be what a pattern names, or be below it. A pattern that is
// not anchored fits at any depth, and one that starts with ! excepts the files of that name.
func (w Workspace) Matches(files, patterns []string, isCancelled func() bool) bool {
	if len(files) == 0 {
		return false
	}
	var wanted []place
	var excepted []string
	for _, pattern := range patterns {
		if name, isException := strings.CutPrefix(pattern, "!"); isException {
			excepted = append(excepted, strings.ToLower(name))
		} else {
			wanted = append(wanted, placeOf(strings.TrimSuffix(strings.TrimPrefix(w.anchored(pattern), "**/"), "/**")))
		}
	}
	return slices.ContainsFunc(files, func(file string) bool {
		at := placeOf(strings.TrimPrefix(file, shell.UnknownPlace))
		isExcepted := func(pattern string) bool { return len(at.names) > 0 && fits(pattern, at.names[len(at.names)-1]) }
		return isCancelled() || !slices.ContainsFunc(excepted, isExcepted) && slices.ContainsFunc(wanted, at.reaches)
	})
}

func fits(pattern, name string) bool {
	matches, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), name)
	return matches || pattern == name
}

func (file place) reaches(pattern place) bool {
	if !pattern.isAnchored {
		for start := 0; start < len(file.names) && len(pattern.names) > 0; start++ {
			// A name that starts with a wildcard would fit every rule, in every folder.
			name, wanted := file.names[start], pattern.names[0]
			rest := place{file.names[start+1:], true}
			if (fits(wanted, name) || name[0] != '*' && fits(name, wanted)) && rest.reaches(place{pattern.names[1:], true}) {
				return true
			}
		}
		return false
	}
	for i, wanted := range pattern.names {
		switch last := len(file.names) - 1; {
		case wanted == "**" && file.isAnchored:
			return place{names: file.names[i:]}.reaches(place{names: pattern.names[i+1:]}) || slices.Contains(file.names[i:], "**")
		case !file.isAnchored || i > last:
			return false
		// As in **/build/**, which is all that is in any folder of that name.
		case file.names[i] == "**" && i+1 < last:
			return slices.ContainsFunc(pattern.names[i:], func(name string) bool { return overlap(file.names[i+1], name) })
		case file.names[i] == "**":
			return file.names[last] == "**" || overlap(file.names[last], pattern.names[len(pattern.names)-1])
		// A shell's wildcard passes over a name that starts with a dot.
		case !overlap(file.names[i], wanted) || wanted[0] == '.' && file.names[i][0] == '*':
			return false
		}
	}
	return true
}

func overlap(a, b string) bool { return fits(a, b) || fits(b, a) }

// Outside returns the files that are not sure to be in one of the folders. A folder that starts with !
// is taken out again. The deepest folder that holds a file decides, and of equals the last.
func (w Workspace) Outside(files, folders []string, isCancelled func() bool) []string {
	isLink, holds, longest := w.linksAmong(files), map[string]bool{}, 0
	for _, folder := range folders {
		name, isException := strings.CutPrefix(folder, "!")
		name = strings.TrimSuffix(path.Clean(w.anchored(name)), "/") + "/"
		holds[name], longest = !isException, max(longest, len(name))
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		isInside, whole := false, cleaned(file)+"/"
		for end := range min(len(whole), longest) {
			if whole[end] != '/' || isCancelled() {
				continue
			} else if verdict, isNamed := holds[whole[:end+1]]; isNamed {
				isInside = verdict
			}
		}
		// A wildcard such as .* can stand for the parent.
		return !isCancelled() && (isLink[file] || isInside && !strings.Contains(file, "/.*/") && !strings.Contains(file, "/.?/"))
	})
}

// linksAmong finds the files that only lead to others among them, by which they are judged.
func (w Workspace) linksAmong(files []string) map[string]bool {
	given, isLink := map[string]bool{}, map[string]bool{}
	for _, file := range files {
		given[file] = true
	}
	for spelt, leadsTo := range w.Resolved {
		isLink[spelt] = len(leadsTo) > 0 && !slices.ContainsFunc(leadsTo, func(file string) bool { return !given[file] || file == spelt })
	}
	return isLink
}
