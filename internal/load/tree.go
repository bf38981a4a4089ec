package load

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/wire"
)

// A tree is what a folder or an archive holds. Past this point the two are alike.
type tree struct {
	// folder is empty for an archive.
	folder string
	// entries are in path order.
	entries []entry
}

type entry struct {
	// name and path are as in File.
	name, path string
	// gap says why this is not a file that can be read, such as a link to nothing.
	gap string
	// read gives the bytes as they were saved, the same ones each time. With a gap
	// it fails, or is nil if the entry is left out on purpose.
	read func() ([]byte, error)
}

func newTree(folder string, entries []entry) tree {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.path, b.path) })
	return tree{folder, entries}
}

func (l *loader) folderTree(folder string) (tree, error) {
	listing, err := l.list(folder)
	var entries []entry
	for _, line := range listing {
		relative, gap, _ := strings.Cut(line, gapMark)
		place := filepath.Join(folder, filepath.FromSlash(relative))
		found := entry{name: l.display(place), path: relative, gap: gap}
		switch gap {
		case "":
			found.read = func() ([]byte, error) {
				content, err := l.read(place, maxSourceBytes)
				if err != nil {
					return nil, explain(err, wire.Position{}, "%s", relative)
				}
				return content, nil
			}
		case brokenLink:
			found.read = func() ([]byte, error) { return nil, fmt.Errorf("%s: %s", relative, gap) }
		}
		entries = append(entries, found)
	}
	return newTree(folder, entries), err
}

// named returns the entries, at any depth, whose last name passes a test.
func (t tree) named(test func(base string) bool) (found []entry) {
	for _, e := range t.entries {
		if e.read != nil && !isResourceFork(e.path) && test(path.Base(e.path)) {
			found = append(found, e)
		}
	}
	return found
}

func (e entry) file() (File, error) {
	content, err := e.read()
	if err != nil {
		return File{}, err
	}
	text, err := document.Text(e.name, string(content))
	return File{Name: e.name, Path: e.path, Text: text}, err
}

// A layout says which files of a tree are loaded.
type layout struct {
	loads func(path string) bool
	// rule puts loads into words.
	rule string
}

var (
	bundleLayout = layout{
		func(name string) bool {
			return path.Ext(name) == ".rego" || slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, path.Base(name))
		},
		"a bundle loads only *.rego, data.json, data.yaml and data.yml",
	}
	dataLayout = layout{
		func(name string) bool {
			return slices.Contains([]string{".rego", ".json", ".yaml", ".yml"}, path.Ext(name))
		},
		"a folder of data loads only *.rego, *.json, *.yaml and *.yml",
	}
	cedarLayout = layout{
		func(name string) bool { return path.Ext(name) == ".cedar" },
		"a folder of Cedar policies loads only *.cedar",
	}
)

// take reads the files that a layout loads, and notes the others.
func (l *loader) take(t tree, wanted layout) (files []File, err error) {
	for _, e := range t.entries {
		switch {
		case isResourceFork(e.path):
		case e.read == nil || !wanted.loads(e.path):
			l.skip(t, e, wanted)
		default:
			file, err := e.file()
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func (l *loader) cedarFolder(folder string) ([]File, error) {
	t, err := l.folderTree(folder)
	if err != nil {
		return nil, err
	}
	files, err := l.take(t, cedarLayout)
	if err == nil && len(files) == 0 {
		return nil, errors.New("the folder has no .cedar file")
	}
	return files, err
}

// isResourceFork finds the binary companions that macOS adds to copies and archives.
func isResourceFork(name string) bool { return strings.HasPrefix(path.Base(name), "._") }
