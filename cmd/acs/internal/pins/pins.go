// Package pins keeps the definitions of an MCP server's tools as somebody approved them.
package pins

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/libacs/libacs/cmd/acs/internal/ondisk"
	"github.com/libacs/libacs/wire/value"
)

// version is that of the file's format.
const version = 1

// Set has each approved definition by its tool's name.
type Set map[string]value.Value

// Definition leaves out the members that no model reads, and that servers vary.
func Definition(tool value.Value) value.Value {
	return tool.With("_meta", value.Value{}).With("icons", value.Value{}).With("execution", value.Value{})
}

// Of returns the pins of the given tools.
func Of(tools []value.Value) Set {
	set := Set{}
	for _, tool := range tools {
		if name, isNamed := tool.Get("name").AsString(); isNamed {
			set[name] = Definition(tool)
		}
	}
	return set
}

// Approves reports whether a tool is as it was pinned.
func (s Set) Approves(tool value.Value) bool {
	return s[tool.Get("name").Str()] == Definition(tool)
}

// Text returns the content of a pin file.
func (s Set) Text() []byte {
	return indented(value.Object(map[string]value.Value{"version": value.Int(version), "tools": value.Object(s)}))
}

func indented(v value.Value) []byte {
	// A value is valid JSON.
	text, _ := jsontext.AppendFormat(nil, []byte(v.JSON()), jsontext.WithIndent("  "))
	return append(text, '\n')
}

func parse(text []byte) (Set, error) {
	stored, err := value.Parse(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return nil, err
	}
	if given, _ := stored.Get("version").AsInt(); given > version {
		return nil, fmt.Errorf("a later release wrote it in format %d, and this one reads %d", given, version)
	} else if given < 1 || stored.Get("tools").Kind() != value.KindObject {
		return nil, errors.New("it needs the members version and tools")
	}
	set := Set{}
	for name, tool := range stored.Get("tools").Members() {
		if tool.Get("name") != value.String(name) {
			return nil, fmt.Errorf("the entry %.64q is not that tool's definition", name)
		}
		set[name] = tool
	}
	return set, nil
}

// File is a pin file that may change while a proxy runs.
type File struct {
	Path string

	mu   sync.Mutex
	text []byte
	set  Set
}

// Read returns the pins that are in the file now, which the caller must not change.
func (f *File) Read() (Set, error) {
	text, err := os.ReadFile(f.Path)
	if err != nil {
		return nil, fmt.Errorf("the pins cannot be read: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.set == nil || !bytes.Equal(text, f.text) {
		if f.set, err = parse(text); err != nil {
			return nil, fmt.Errorf("%s is corrupt: %w", f.Path, err)
		}
		f.text = text
	}
	return f.set, nil
}

// write replaces the file in one step, so that no proxy reads a part of it.
func (f *File) write(set Set) error {
	return ondisk.Replace(f.Path, set.Text(), 0o644)
}
