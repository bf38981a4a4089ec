package manifest

import (
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// TextName is what diagnostics call a manifest that was given as text.
const TextName = "manifest"

var defaultMaxBytes = wire.Limits{}.WithDefaults().MaxMergedManifestBytes

// Check validates one manifest's text without reading anything that it names. A
// manifest with parents may be partial.
func Check(name, text string) []Problem {
	root, err := Parse(name, text, defaultMaxBytes)
	if err == nil {
		return checkAlone(root, root.Get("extends").IsSet() && len(root.Get("extends").Elements) > 0)
	}
	failure := fault.From(err, wire.ManifestInvalid)
	problem := Problem{Diagnostic: failure.Diagnostics[0], Stage: StageParse}
	if root != nil {
		problem.Stage = StageRoot
	} else if failure.Reason == wire.ResourceLimitExceeded {
		problem.Stage = StageLimit
	}
	return []Problem{problem}
}

func checkAlone(root *document.Node, partial bool) []Problem {
	var c Composition
	c.parents(rootField(root).get("extends"))
	c.Add(root, Origin{})
	// Whether a host dispatcher will take the policies is not known here.
	c.build(partial, func(string) bool { return false })
	return c.sorted()
}

// Operations are the acs_call operations on manifest text.
var Operations = map[string]func(value.Value) (any, error){
	"parse_manifest": func(arguments value.Value) (any, error) {
		root, err := parseArgument(arguments)
		return value.Object(map[string]value.Value{"manifest": root.Value()}), err
	},
	"check_manifest": func(arguments value.Value) (any, error) {
		root, err := parseArgument(arguments)
		if err != nil {
			return nil, err
		}
		overlay := arguments.Get("overlay").IsTrue()
		if !overlay {
			if err := RefuseParents(root); err != nil {
				return nil, err
			}
		}
		return struct{}{}, asError(checkAlone(root, overlay))
	},
}

func parseArgument(arguments value.Value) (*document.Node, error) {
	text, ok := arguments.Get("manifest").AsString()
	if !ok {
		return nil, fault.New(wire.RequestInvalid, "manifest must be a string")
	}
	return Parse(TextName, text, defaultMaxBytes)
}

// RefuseParents fails if a manifest that was given as text has parents.
func RefuseParents(root *document.Node) error {
	parents, err := Parents(root)
	if err == nil && len(parents) > 0 {
		return fault.At(wire.ManifestInvalid, parents[0].Position, "extends: manifest text cannot have parents; load the manifest by its path or URL")
	}
	return err
}
