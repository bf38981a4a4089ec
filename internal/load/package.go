// Package load reads everything a runtime needs from disk and the network, once:
// the manifest with its parents, and the files that its policies and prompts name.
package load

import (
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Package is a manifest and the sources it names. Nothing is read after it is made.
type Package struct {
	Manifest *manifest.Manifest
	// Rego and Cedar have an entry for each point whose policy a built-in engine
	// runs. Points with the same sources share one pointer.
	Rego  map[wire.Point]*RegoSources
	Cedar map[wire.Point]*CedarSources
	// Prompts holds the text of each system_prompt_file and system_prompt_url
	// that a bundled annotator needs.
	Prompts map[AnnotationKey]string
	// Digest is an identity of the manifest and these sources. It does not depend
	// on where they are kept, on line endings or on byte-order marks.
	Digest string
	// Warnings name the files and settings that were found and have no effect.
	Warnings []Warning

	answers map[string][]byte
}

// Paths returns the files that were read and the folders that were listed, in order.
func (p *Package) Paths() (paths []string) {
	for question := range p.answers {
		if kind, name, _ := strings.Cut(question, " "); kind == "file" || kind == "list" {
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	return paths
}

// Warning is a likely mistake that does not keep a manifest from loading.
type Warning struct {
	Code string
	wire.Diagnostic
}

// AnnotationKey names one annotation of one point.
type AnnotationKey struct {
	Point wire.Point
	Name  string
}

// File is a text file, with LF line endings and no byte-order mark.
type File struct {
	// Name is how diagnostics refer to the file.
	Name string
	// Path is its slash-separated place below the bundle or data directory, or
	// its base name if the manifest named the file itself.
	Path string
	Text string
	// RegoVersion and Roots are what the .manifest of its bundle declares, if anything.
	RegoVersion ast.RegoVersion
	Roots       *[]string
}

// IsRego tells a module from a data file.
func (f File) IsRego() bool { return path.Ext(f.Path) == ".rego" }

// Content parses a data file into what encoding/json gives, with json.Number.
func (f File) Content() (any, error) {
	if extension := path.Ext(f.Path); extension == ".yaml" || extension == ".yml" {
		return document.YAMLData(f.Name, f.Text)
	}
	return document.JSONData(f.Name, f.Text)
}

// RegoSources is what one Rego policy is compiled from.
type RegoSources struct {
	// Bundle has the *.rego, data.json, data.yaml and data.yml files
	// of bundle or bundle_url, in path order.
	Bundle []File
	// Data has the Rego, JSON and YAML files of data and then data_paths.
	Data []File
	// Inline has the objects written under data.
	Inline []value.Value
	// API04 selects the 0.4 SDK's spelling of transforms, and its checks.
	API04 bool
}

// CedarSources is what one Cedar policy is compiled from.
type CedarSources struct {
	// Policies has policy_set, or the *.cedar files of policy_path in path order.
	Policies         []File
	Entities, Schema *File
}
