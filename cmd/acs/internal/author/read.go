package author

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var yamlExtensions = []string{".yaml", ".yml"}

// readDocument reads YAML or JSON of at most maxBytes as canonical JSON.
func readDocument(name string, from io.Reader, maxBytes int) (*document.Node, error) {
	// This much is enough for Parse to see that a longer text is over the limit.
	saved, err := io.ReadAll(io.LimitReader(from, int64(maxBytes+1)*document.TextAllowance))
	if err != nil {
		return nil, err
	}
	root, err := document.Parse(name, string(saved), maxBytes)
	if err != nil {
		return nil, err
	}
	return root, checkJSON(name, document.Normalize(string(saved)))
}

// checkJSON holds text that starts as JSON to JSON's rules. YAML would take a slip
// such as None or NaN for a string, and judge a snapshot that no host could send.
func checkJSON(name, text string) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") || slices.Contains(yamlExtensions, strings.ToLower(filepath.Ext(name))) {
		return nil
	}
	_, err := value.Parse([]byte(text))
	if syntax, ok := errors.AsType[*value.SyntaxError](err); ok {
		at := wire.Position{File: name, Line: 1 + strings.Count(text[:min(syntax.Offset, len(text))], "\n")}
		return fault.At(wire.RequestInvalid, at, "not valid JSON: %v", syntax)
	}
	return err
}

func readDocumentFile(name string, maxBytes int) (*document.Node, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readDocument(name, file, maxBytes)
}

// isOtherDocument reports whether a file holds a mapping with no sign of being a manifest.
func isOtherDocument(name string) bool {
	// A pipe can be read only once.
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	root, err := readDocumentFile(name, 1<<20)
	return err == nil && root.Kind() == value.KindObject && !slices.ContainsFunc(
		[]string{"agent_control_specification_version", "extends", "policies", "intervention_points"},
		func(key string) bool { return root.Get(key) != nil })
}
