package manifest

import (
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	versionKey = "agent_control_specification_version"
	pointsKey  = "intervention_points"
)

// The manifest versions of ACS 0.4. The later one adds needs.
const (
	Version04 = "0.4.0-alpha.1"
	Version05 = "0.5.0-alpha.1"
)

// builder validates a merged manifest and gives it its typed form.
type builder struct {
	*Composition
	top field
	// partial allows what a parent or child could still supply to be missing.
	partial   bool
	version04 bool
	hasNeeds  bool
	builtin   func(policyType string) bool
}

// Build validates what was added. builtin tells which policy types libacs will
// run itself. The error is a *wire.Error that lists every problem.
func (c *Composition) Build(builtin func(policyType string) bool) (*Manifest, error) {
	manifest := c.build(false, builtin)
	if err := asError(c.sorted()); err != nil {
		return nil, err
	}
	return manifest, nil
}

func (c *Composition) build(partial bool, builtin func(string) bool) *Manifest {
	b := builder{Composition: c, top: rootField(c.root), partial: partial, builtin: builtin}
	b.onlyKeys(b.top, versionKey, "metadata", "extends", "policies", pointsKey, "tools", "annotators", "approval")
	version := b.oneOfAt(StageSemantic, b.top.get(versionKey), "0.3.1-beta", "0.3.1-beta-agt", "0.3.0-alpha", "0.3.0-alpha-agt", Version04, Version05)
	b.version04, b.hasNeeds = version == Version04 || version == Version05, version == Version05
	for _, policy := range b.definitions(b.top.get("policies")) {
		b.policyDefinition(policy)
	}
	for _, annotator := range b.definitions(b.top.get("annotators")) {
		b.annotatorDeclaration(annotator)
	}
	b.approval(b.top.get("approval"))
	points := b.points()
	return &Manifest{
		Document: c.root.Value(), Root: c.root, Version04: b.version04, Points: points, Tools: b.tools(), Approval: setValue(b.top.get("approval")),
	}
}

func setValue(f field) value.Value {
	if !f.IsSet() {
		return value.Value{}
	}
	return f.Value()
}

// needed is required, unless another manifest could still supply the value.
func (b *builder) needed(f field) field {
	if b.partial {
		return f
	}
	return b.required(f)
}

// definition is lookUp, unless another manifest could still supply the definition.
func (b *builder) definition(reference field, name, section string) field {
	if b.partial {
		return b.top.get(section).get(name)
	}
	return b.lookUp(reference, name, b.top.get(section))
}

func (b *builder) tools() map[string]value.Value {
	catalog, tools := b.top.get("tools"), map[string]value.Value{}
	b.is(catalog, value.KindObject)
	for _, tool := range catalog.members() {
		b.is(tool, value.KindObject)
		tools[tool.Name] = tool.Value().With("name", value.String(tool.Name))
	}
	return tools
}

func (b *builder) approval(section field) {
	if !b.is(section, value.KindObject) {
		return
	}
	counts := []string{"timeout_seconds", "fatigue_threshold", "fatigue_window_seconds"}
	b.onlyKeys(section, append([]string{"default_resolver", "on_timeout", "resolvers"}, counts...)...)
	for _, name := range counts {
		if count, _ := section.Get(name).Value().AsInt(); section.Get(name).IsSet() && count <= 0 {
			b.malformed(section.get(name), "must be a positive integer")
		}
	}
	b.oneOf(section.get("on_timeout"), "deny", "allow", "suspend")
	resolvers := section.get("resolvers")
	for _, resolver := range b.definitions(resolvers) {
		b.name(b.required(resolver.get("type")))
	}
	if name := b.name(section.get("default_resolver")); name != "" && len(resolvers.All()) > 0 {
		b.lookUp(section.get("default_resolver"), name, resolvers)
	}
}

func (b *builder) points() map[wire.Point]*Point {
	section, points := b.top.get(pointsKey), map[wire.Point]*Point{}
	if b.is(b.needed(section), value.KindObject) && len(section.All()) == 0 && !b.partial {
		b.malformed(section, "must have at least one point")
	}
	var names []string
	for _, name := range wire.Points() {
		names = append(names, string(name))
		if point := section.get(string(name)); point.Node != nil && b.is(b.needed(point), value.KindObject) {
			points[name] = b.point(name, point)
		}
	}
	b.onlyKeys(section, names...)
	return points
}
