// Package manifest parses, merges and validates manifests. It does no I/O.
package manifest

import (
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// The policy types.
const (
	Rego   = "rego"
	Cedar  = "cedar"
	Custom = "custom"
	Test   = "test"
)

// Manifest is a merged manifest that passed validation.
type Manifest struct {
	// Document is the merged manifest, with absolute file paths and no extends.
	Document value.Value
	// Root is Document with its positions.
	Root *document.Node
	// Version04 selects the paths and verdicts of ACS 0.4.
	Version04 bool
	Points    map[wire.Point]*Point
	// Tools holds each catalog entry with name set to its key.
	Tools map[string]value.Value
	// Approval is the approval section, or absent.
	Approval value.Value
}

// Point is the configuration of one intervention point.
type Point struct {
	Position     wire.Position
	Target       Path
	TargetKind   value.Value // a string, or absent
	ToolNameFrom *Path
	Policy       Policy
	// Annotations are in the order in which they run: by name, after those that they need.
	Annotations []Annotation
}

// Path is a path and the place in the manifest that gives it.
type Path struct {
	jsonpath.Path
	Position wire.Position
}

// Policy is a policy definition as one point binds it.
type Policy struct {
	ID, Type string
	Position wire.Position // of the definition
	// Query is a Rego policy's query: the binding's, else the definition's.
	Query         string
	QueryPosition wire.Position
	// Invocation is the object that a host dispatcher gets, without input and
	// canonical_input. Its file paths are joined to their manifest's directory.
	Invocation value.Value
	// Fields is the definition, with a Rego binding's data and data_paths over it.
	Fields map[string]*document.Node
}

// Annotation is an annotator as one point binds it.
type Annotation struct {
	Name     string
	Position wire.Position // of the annotator's declaration
	From     Path
	// Needs names the annotations that its annotator sees.
	Needs []string
	// Config is the declaration with the binding's keys over it.
	Config value.Value
	// Fields has the members of Config with their positions.
	Fields map[string]*document.Node
	// MayReadEnv is false if the annotator's origin forbids reading credentials
	// from the environment.
	MayReadEnv bool
	// PolicyMayReadRaw is for whoever builds the annotator to set, if the policy may
	// read a model's whole answer and not only its label.
	PolicyMayReadRaw bool
}
