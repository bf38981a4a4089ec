// Package eval carries one request through the specification's steps. It does no
// I/O of its own: an Evaluation is plain data that pauses when it needs the host.
package eval

import (
	"context"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Policy is a compiled policy. Its error keeps its reason if it is a *wire.Error.
type Policy interface {
	Evaluate(ctx context.Context, input *wire.PolicyInput) (value.Value, error)
}

// Annotator is a bundled annotator. It waits on the network, beside the others of its point.
type Annotator interface {
	EnvNames() []string
	Annotate(ctx context.Context, from value.Value, getenv func(string) string) (value.Value, error)
}

// Plan is everything that evaluations share. It is immutable.
type Plan struct {
	Manifest *manifest.Manifest
	// Package is what was read at load.
	Package *load.Package
	Points  map[wire.Point]*Point
	Limits  wire.Limits // with defaults
	// Digest is an identity of the manifest, the policies and their data.
	Digest string
	// TrustedResults is that of a wire.Description.
	TrustedResults map[string][]string
	// ConcurrentAnnotators lets annotators start ahead of their turn.
	ConcurrentAnnotators bool
	// API04 selects the verdicts of the 0.4 SDK, which no flow can enforce.
	API04 bool
}

// Describe returns what the plan has loaded.
func (p *Plan) Describe() wire.Description {
	points := make(map[wire.Point]wire.PointDescription, len(p.Points))
	for name, point := range p.Points {
		points[name] = wire.PointDescription{
			PolicyID: point.Policy.ID, Annotators: point.AnnotatorNames(), IgnoresCalls: point.IgnoresCalls, IgnoresSources: point.IgnoresSources,
		}
	}
	return wire.Description{Points: points, Approval: p.Manifest.Approval, PolicyDigest: p.Digest, Limits: p.Limits, TrustedResults: p.TrustedResults}
}

// Point is an intervention point with what runs at it.
type Point struct {
	*manifest.Point
	TargetPath value.Value // Target's text
	// Engine is nil if the host runs the policy.
	Engine        Policy
	EngineNeedsIO bool
	// Annotators parallels Annotations. It is nil if the host runs them.
	Annotators []Annotator
	// These are set if nothing here can read that part of a session's history.
	IgnoresCalls, IgnoresSources bool
}

// EnvNames returns the variables that the point's annotators may read. A nil point has none.
func (p *Point) EnvNames() (names []string) {
	for i := 0; p != nil && i < len(p.Annotators); i++ {
		names = append(names, p.Annotators[i].EnvNames()...)
	}
	return names
}

// AnnotatorNames returns the names of the point's annotations, in the order in which they run.
func (p *Point) AnnotatorNames() []string {
	names := make([]string, len(p.Annotations))
	for i, annotation := range p.Annotations {
		names[i] = annotation.Name
	}
	return names
}
