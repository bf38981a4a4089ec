// Package workspace says which files a tool call touches, and compares paths. What it
// knows of the disk is what the host has put into the snapshot.
package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/libacs/libacs/internal/shell"
)

// Workspace is the snapshot's member of that name.
type Workspace struct {
	Cwd     string `json:"cwd"`
	Home    string `json:"home"`
	Project string `json:"project"`
	// Protected has the files and folders that keep the agent guarded.
	Protected []string `json:"protected,omitempty"`
	// Resolved has, by a path as the call spells it, the files that it leads to, where those differ.
	Resolved map[string][]string `json:"resolved,omitempty"`
	// Existing has those paths, as the call spells them, whose effect depends on whether they exist, and that do.
	Existing []string `json:"existing,omitempty"`
	// Exists, which only a host can set, takes the place of Existing while a command line is read.
	Exists func(path string) bool `json:"-"`
}

// The tools whose arguments have a known meaning. That of any other tool is guessed from its name.
const (
	Shell = "shell"
	Read  = "read"
	List  = "list"
	Write = "write"
	Patch = "patch"
	Fetch = "fetch"
)

// Parse reads a command line, or a list of words. Anything else gives one command that is marked.
func (w Workspace) Parse(command any) shell.Script {
	text, isText := command.(string)
	if words, isList := command.([]any); isList {
		isText = len(texts(command)) == len(words)
		for _, word := range texts(command) {
			quoted, err := syntax.Quote(word, syntax.LangBash)
			text, isText = text+quoted+" ", isText && err == nil
		}
	}
	if !isText {
		return shell.Unreadable()
	}
	if w.Exists == nil {
		existing := w.existing()
		w.Exists = func(path string) bool { return existing[path] }
	}
	return shell.Parse(text, w.Cwd, w.Home, w.Exists)
}

func (w Workspace) existing() map[string]bool {
	existing := map[string]bool{}
	for _, file := range w.Existing {
		existing[file] = true
	}
	return existing
}

func texts(given any) (found []string) {
	list, isList := given.([]any)
	if !isList {
		list = []any{given}
	}
	for _, element := range list {
		if text, isText := element.(string); isText {
			found = append(found, text)
		}
	}
	return found
}

// Files returns a call's effects, with each path as the call spells it from the root.
func (w Workspace) Files(tool string, args map[string]any) (files []shell.File) {
	add := func(effect shell.Effect, paths ...string) {
		for _, file := range paths {
			files = append(files, shell.File{Effect: effect, Path: w.absolute(file, w.Cwd)})
		}
	}
	paths := texts(args["path"])
	content, hasContent := args["content"].(string)
	switch tool {
	case List, Fetch:
	case Read:
		if _, isSearch := args["pattern"]; isSearch {
			paths = searched(paths, texts(args["glob"]))
		}
		add(shell.Reads, paths...)
	case Write, Patch:
		if add(shell.Writes, paths...); tool == Write && hasContent && strings.TrimSpace(content) == "" {
			add(shell.Blanks, paths...)
		}
		if paths == nil {
			for _, file := range shell.PatchFiles(content) {
				add(file.Effect, file.Path)
			}
		}
		if files == nil {
			files = []shell.File{{Effect: shell.Writes, Path: shell.UnknownPlace}}
		}
	default:
		for _, name := range slices.Sorted(maps.Keys(args)) {
			if namesFiles(name) && tool != Shell {
				if add(shell.Names, texts(args[name])...); soundsLikeWriting(tool) {
					add(shell.Writes, texts(args[name])...)
				}
			}
		}
		if command, hasCommand := args["command"]; hasCommand {
			files = append(files, w.Parse(command).Files...)
		}
	}
	return files
}

func soundsLikeWriting(tool string) bool {
	return slices.ContainsFunc(strings.Fields("write edit create move rename delete remove append save"), func(verb string) bool {
		// The name of an MCP tool starts with its server's, which may be "editor".
		return strings.Contains("_"+strings.ToLower(tool)+"_", "_"+verb+"_")
	})
}

func namesFiles(argument string) bool {
	argument = strings.TrimSuffix(strings.ToLower(argument), "s")
	return slices.ContainsFunc(strings.Fields("path file filename dir directory folder source destination target"), func(end string) bool {
		return strings.HasSuffix(argument, end)
	})
}

const maxSearched = 10_000

// searched returns the folders of a search, and what it can read in them.
func searched(folders, globs []string) []string {
	if folders == nil {
		folders = []string{"."}
	}
	var names []string
	for _, glob := range strings.Fields(strings.Join(globs, " ")) {
		for _, name := range strings.Split(strings.Join(shell.Braces(glob), ","), ",") {
			// An exception leaves all else to be read.
			if strings.HasPrefix(glob, "!") || name == "" {
				name = "**"
			}
			names = append(names, "/"+path.Base(name))
		}
	}
	if names == nil || len(names)*len(folders) > maxSearched {
		names = []string{""}
	}
	all := slices.Clone(folders)
	for _, folder := range folders {
		for _, name := range names {
			all = append(all, folder+"/**"+strings.TrimPrefix(name, "/**"))
		}
	}
	return all
}

func (w Workspace) absolute(file, from string) string {
	if file == "~" || strings.HasPrefix(file, "~/") {
		return w.Home + file[1:]
	}
	if strings.HasPrefix(file, "/") {
		return file
	}
	return strings.TrimSuffix(from, "/") + "/" + file
}

// Touched has a call's files by what happens to them. A path with a link on it is there in both forms.
type Touched struct {
	Files       map[shell.Effect][]string
	DeletesMany bool
}

// manyFiles is the most that a call can delete by name without that being in bulk.
const manyFiles = 10

// Touched applies what the host found on the disk to a call's effects.
func (w Workspace) Touched(files []shell.File) Touched {
	touched, deleted := Touched{Files: map[shell.Effect][]string{}}, map[string]bool{}
	existing := w.existing()
	for _, file := range files {
		if file.Effect.NeedsFile() && !existing[file.Path] && (file.Effect == shell.Blanks || !strings.Contains(file.Path, "*")) {
			continue
		}
		if file.Effect == shell.Blanks {
			file.Effect = shell.Empties
		}
		if file.Effect == shell.Deletes {
			deleted[file.Path] = true
			touched.DeletesMany = touched.DeletesMany || strings.ContainsAny(file.Path, "*?") || len(deleted) > manyFiles
		}
		// A pattern that the host has expanded stands for nothing more.
		paths := w.Resolved[file.Path]
		if head, _, _ := strings.Cut(file.Path, "/**"); paths == nil || !shell.HasWildcard(head) {
			paths = append(slices.Clip(paths), cleaned(file.Path))
		}
		if touched.Files[file.Effect] = append(touched.Files[file.Effect], paths...); file.Effect.IsWriting() && file.Effect != shell.Writes {
			touched.Files[shell.Writes] = append(touched.Files[shell.Writes], paths...)
		}
	}
	return touched
}

func cleaned(file string) string {
	if strings.HasPrefix(file, shell.UnknownPlace) {
		return file
	}
	return path.Clean(file)
}
