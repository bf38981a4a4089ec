package hook

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/ondisk"
	"github.com/libacs/libacs/internal/shell"
	"github.com/libacs/libacs/internal/workspace"
)

// workspaceOf looks on the disk for all that a policy needs to know of an event's paths.
// Own has the hook's files.
func workspaceOf(e *event, own []string) (w workspace.Workspace, err error) {
	// The payload's cwd is no guide to the project, since the model can choose it.
	project, noProject := ondisk.Resolve(cmp.Or(os.Getenv(e.agent.projectVariable), "."))
	home, noHome := ondisk.Resolve("~")
	if noProject != nil || noHome != nil {
		return w, errors.New("the folder of the project, or HOME, cannot be found")
	}
	cwd := e.cwd
	if e.agent == gemini && e.tool.name == workspace.Shell {
		cwd = below(cwd, e.input.Get("dir_path").Str())
	}
	w = workspace.Workspace{Home: home, Project: project, Protected: protected(home, project, own)}
	// Copilot's variable names the whole repository, which can be a home, and its model cannot move cwd.
	if w.Cwd, err = ondisk.Resolve(below(project, cwd)); e.agent == copilot && w.Cwd != project {
		w.Project, w.Protected = w.Cwd, protected(home, w.Cwd, w.Protected)
	}
	if err != nil || !e.call.Exists() {
		return w, err
	}
	// What is not an object names no file.
	var args map[string]any
	_ = e.call.Get("args").Decode(&args)
	w.Resolved = map[string][]string{}
	seen, asking := map[string]bool{}, w
	asking.Exists = func(path string) bool {
		_, err := os.Stat(path)
		if err == nil && !slices.Contains(w.Existing, path) {
			w.Existing = append(w.Existing, path)
		}
		return err == nil
	}
	for _, file := range asking.Files(e.tool.name, args) {
		if strings.HasPrefix(file.Path, shell.UnknownPlace) {
			continue
		}
		if file.Effect.NeedsFile() && hasContent(file.Path) {
			w.Existing = append(w.Existing, file.Path)
		}
		if !seen[file.Path] {
			seen[file.Path] = true
			if files := resolved(file.Path); !slices.Equal(files, []string{filepath.Clean(file.Path)}) {
				w.Resolved[file.Path] = files
			}
		}
	}
	return w, nil
}

func below(folder, path string) string {
	if filepath.IsAbs(path) || folder == "" {
		return path
	}
	return folder + "/" + path
}

func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.IsDir() || info.Size() > 0)
}

// resolved expands wildcards and follows links, up to a ** that stands for all that is below.
func resolved(path string) (files []string) {
	// Links such as /dev/stdout would lead to the hook's own descriptors.
	if clean := filepath.Clean(path); !strings.Contains(path, "..") && (strings.HasPrefix(clean, "/dev/std") || filepath.Dir(clean) == "/dev/fd") {
		return []string{clean}
	}
	head, tail, isTree := strings.Cut(path, "/**")
	var matches []string
	if shell.HasWildcard(head) {
		matches = ondisk.Expand(head)
	}
	isExpanded := matches != nil
	if !isExpanded {
		matches = []string{cmp.Or(head, "/")}
	}
	for _, match := range matches {
		file, err := ondisk.Resolve(match)
		if err != nil {
			file = shell.UnknownPlace + match
		}
		// A rule may know a link by its own name, which the pattern does not show.
		forms := []string{file}
		if isExpanded && file != filepath.Clean(match) {
			forms = append(forms, filepath.Clean(match))
		}
		for _, form := range forms {
			if isTree {
				form = filepath.Join(form, "**"+tail)
			}
			files = append(files, form)
		}
	}
	return files
}

// protected has every agent's settings, since one agent can start another.
func protected(home, project string, own []string) []string {
	for _, a := range agents {
		for _, name := range append(slices.Clip(a.userFiles), a.hookFile) {
			own = append(own, filepath.Join(a.folder(home), name), filepath.Join(home, "."+a.name, name))
		}
		for _, name := range a.projectFiles {
			// One that is missing would make every recursive command in the project a change to the guard.
			if _, err := os.Lstat(filepath.Join(project, name)); err == nil {
				own = append(own, filepath.Join(project, name))
			}
		}
	}
	return withTargets(own)
}

// withTargets returns paths in full, and where their links lead.
func withTargets(given []string) (paths []string) {
	slices.Sort(given)
	for _, path := range slices.Compact(given) {
		absolute, _ := filepath.Abs(path)
		// One that cannot be resolved is still protected as it is spelt.
		target, _ := ondisk.Resolve(absolute)
		paths = append(paths, absolute, cmp.Or(target, absolute))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
