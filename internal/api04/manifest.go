package api04

import (
	"cmp"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Versions are those of the manifests that the SDK takes.
var Versions = []string{manifest.Version04, manifest.Version05}

const versionKey, pointsKey = "agent_control_specification_version", "intervention_points"

// CheckSize holds one manifest's text, and what it parsed to, to the host's limits.
func (s *Settings) CheckSize(text string, root *document.Node) error {
	counts := document.Count(text, root)
	found := map[string]int{
		"max_merged_manifest_bytes": len(text), "max_manifest_depth": counts.Depth, "max_manifest_nodes": counts.Nodes,
		"max_manifest_events": counts.Events, "max_manifest_aliases": counts.Aliases, "max_manifest_anchors": counts.Anchors,
		"max_manifest_anchor_events": counts.AnchorEvents,
	}
	for _, limit := range DefaultLimits {
		if found[limit.Name] > s.limits[limit.Name] {
			return fault.At(wire.ResourceLimitExceeded, wire.Position{File: root.Position.File},
				"the manifest is over %s: it has %d, and the limit is %d", limit.Name, found[limit.Name], s.limits[limit.Name])
		}
	}
	return nil
}

// CheckSpelling refuses, in one manifest, what libacs takes and 0.4 does not.
func CheckSpelling(root *document.Node) error {
	refused := func(node *document.Node, place, why string) error {
		return fault.At(wire.ManifestInvalid, node.NamePosition, "%s: %s", place, why)
	}
	version := root.Get(versionKey)
	if name := strings.TrimSpace(version.Str()); name != "" && name != Versions[0] && name != Versions[1] {
		return refused(version, versionKey, "the 0.4 SDK takes "+strings.Join(Versions, " and ")+"; for a 0.3 manifest, use AgentControl")
	}
	for _, policy := range root.Get("policies").All() {
		if query := policy.Get("query"); query.IsSet() && policy.Get("type").Str() == manifest.Cedar {
			return refused(query, "policies."+policy.Name+".query", "the 0.4 SDK always builds Cedar's request in the same way; remove this, or use AgentControl")
		}
	}
	for _, point := range root.Get(pointsKey).All() {
		for _, binding := range point.Get("annotations").All() {
			if from := binding.Get("from"); strings.HasPrefix(from.Str(), string(jsonpath.PolicyTarget)) {
				return refused(from, pointsKey+"."+point.Name+".annotations."+binding.Name+".from", "the 0.4 SDK spells this root "+TargetRoot)
			}
		}
	}
	return nil
}

// ManifestJSON returns a manifest as the SDK's functions do: with each section, and with no setting that is null.
func ManifestJSON(root *document.Node) string {
	nothing := value.Object(nil)
	section := func(holder value.Value, name string, write func(value.Value) string, first ...string) string {
		members := Members{}
		for name, member := range holder.Get(name).Members() {
			members[name] = write(member)
		}
		return members.JSON(first...)
	}
	settings := func(first ...string) func(value.Value) string {
		return func(definition value.Value) string {
			members := MembersOf(definition)
			for _, name := range first {
				if !definition.Get(name).IsSet() {
					delete(members, name)
				}
			}
			return members.JSON(first...)
		}
	}
	point := func(given value.Value) string {
		given = given.With("annotations", cmp.Or(unlessNull(given.Get("annotations")), nothing))
		members := MembersOf(value.MustParse(settings("policy_target", "policy_target_kind", "tool_name_from", "policy")(given)))
		members["annotations"] = section(given, "annotations", settings("from"))
		return members.JSON("policy_target", "policy_target_kind", "tool_name_from", "annotations")
	}
	whole := root.Value()
	var points, parents []string
	for _, name := range wire.Points() {
		points = append(points, string(name))
	}
	for _, parent := range whole.Get("extends").Elements() {
		if parent.Kind() == value.KindObject {
			parent = parent.With("integrity", cmp.Or(parent.Get("integrity"), value.Null())).With("sha256", cmp.Or(parent.Get("sha256"), value.Null()))
		}
		parents = append(parents, parent.JSON())
	}
	top := Members{
		versionKey: whole.Get(versionKey).JSON(), "metadata": cmp.Or(unlessNull(whole.Get("metadata")), nothing).JSON(),
		"extends":  "[" + strings.Join(parents, ",") + "]",
		"policies": section(whole, "policies", settings("type", "query", "bundle", "bundle_url", "adapter", "policy_set", "policy_path", "entities_path", "schema_path")),
		pointsKey:  section(whole, pointsKey, point, points...), "tools": section(whole, "tools", settings()),
		"annotators": section(whole, "annotators", settings("type")),
	}
	if approval := whole.Get("approval"); approval.IsSet() {
		if approval.Get("resolvers") == nothing {
			approval = approval.With("resolvers", value.Value{})
		}
		top["approval"] = settings("default_resolver", "timeout_seconds", "on_timeout", "fatigue_threshold", "fatigue_window_seconds", "resolvers")(approval)
	}
	return top.JSON(versionKey, "metadata", "extends", "policies", pointsKey, "tools", "annotators")
}

func unlessNull(given value.Value) value.Value {
	if given.IsSet() {
		return given
	}
	return value.Value{}
}
