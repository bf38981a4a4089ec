package manifest

import (
	"slices"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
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

// CheckShape fails if a manifest from Parse has an unknown key, or a value of the wrong type. It changes the nodes.
func CheckShape(root *document.Node) error {
	return asError(slices.DeleteFunc(checkAlone(root, true), func(problem Problem) bool { return problem.Stage != StageSchema }))
}

// ParseText reads a manifest that was given as text, without validating it.
func ParseText(text string) (*document.Node, error) { return Parse(TextName, text, defaultMaxBytes) }

// CheckText validates a manifest that was given as text. An overlay may be partial.
func CheckText(text string, overlay bool) error {
	root, err := ParseText(text)
	if err == nil && !overlay {
		err = RefuseParents(root)
	}
	if err != nil {
		return err
	}
	return asError(checkAlone(root, overlay))
}

// RefuseParents fails if a manifest that was given as text has parents.
func RefuseParents(root *document.Node) error {
	parents, err := Parents(root)
	if err == nil && len(parents) > 0 {
		return fault.At(wire.ManifestInvalid, parents[0].Position, "extends: manifest text cannot have parents; load the manifest by its path or URL")
	}
	return err
}
