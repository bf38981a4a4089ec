package load

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// inMemory is nil unless the host holds bundles in memory, which only the 0.4 SDK can.
func (l *loader) inMemory() map[string]api04.Bundle {
	if l.options.API04 == nil {
		return nil
	}
	return l.options.API04.Bundles
}

// useMemory takes each bundle in memory for its policy's own, and checks that no other file needs a folder.
func (l *loader) useMemory(m *manifest.Manifest) error {
	bundles, policies := l.inMemory(), m.Root.Get("policies")
	if bundles == nil {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(bundles)) {
		if policies.Get(id).Get("type").Str() != manifest.Rego {
			return fault.New(wire.ManifestInvalid, "bundles has %q, and the manifest has no Rego policy with that id", id)
		}
	}
	holders := map[*document.Node]string{}
	for _, policy := range policies.All() {
		holders[policy] = policy.Name
	}
	for _, name := range wire.Points() {
		point := m.Points[name]
		if point == nil {
			continue
		}
		holders[m.Root.Get("intervention_points").Get(string(name)).Get("policy")] = point.Policy.ID
		if bundle, isGiven := bundles[point.Policy.ID]; isGiven {
			delete(point.Policy.Fields, "bundle")
			delete(point.Policy.Fields, "bundle_url")
			inline := value.Object(map[string]value.Value{"sha256": value.String(bundle.Identity[len("sha256:"):])})
			point.Policy.Invocation = point.Policy.Invocation.With("bundle", value.Value{}).With("bundle_url", value.Value{}).With("inline_bundle", inline)
		}
	}
	for _, holder := range slices.SortedFunc(maps.Keys(holders), func(a, b *document.Node) int { return a.Position.Line - b.Position.Line }) {
		id, paths := holders[holder], []*document.Node{holder.Get("data"), holder.Get("data_paths")}
		if _, isGiven := bundles[id]; !isGiven && holder == policies.Get(id) {
			paths = append(paths, holder.Get("bundle"))
		}
		if relative := firstRelative(paths); relative != nil && policies.Get(id).Get("type").Str() == manifest.Rego {
			return fault.At(wire.ManifestInvalid, relative.Position,
				"a manifest in memory has no folder for the path %q; make it absolute, or give the policy %q a bundle in memory", relative.Str(), id)
		}
	}
	return nil
}

func firstRelative(paths []*document.Node) *document.Node {
	for _, path := range paths {
		if path.Str() != "" && !filepath.IsAbs(path.Str()) {
			return path
		} else if path.Kind() == value.KindArray {
			if found := firstRelative(path.Elements); found != nil {
				return found
			}
		}
	}
	return nil
}

func (l *loader) addMemory(sources *RegoSources, bundle api04.Bundle) {
	for _, name := range slices.Sorted(maps.Keys(bundle.Modules)) {
		// A module's name need not end in .rego.
		sources.Bundle = append(sources.Bundle, File{Name: name, Path: "module.rego", Text: document.Normalize(bundle.Modules[name])})
	}
	if sources.Inline = append(sources.Inline, bundle.Data...); bundle.Identity != "" {
		l.contents = append(l.contents, value.String(bundle.Identity))
	}
}
