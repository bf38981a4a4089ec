// Package api04 has the rules that only the ACS 0.4 SDK follows. The packages of the runtime take a
// *Settings, which is nil for every other host.
package api04

import (
	"maps"
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	// ManifestUnreadable is the reason for a manifest that cannot be read or fetched.
	ManifestUnreadable = wire.ReservedPrefix + "manifest_unreadable"
	// HostPrefix starts the reasons that only a host may give.
	HostPrefix = "host_error:"
	// TargetRoot is the only root of a transform.
	TargetRoot = "$target"
)

// Limit is one member of a host's limits.
type Limit struct {
	Name    string
	Default int
}

// DefaultLimits are in the order in which the SDK lists them.
var DefaultLimits = []Limit{
	{"max_snapshot_bytes", 1 << 20}, {"max_policy_input_depth", 64}, {"max_annotators_per_point", 16},
	{"max_annotator_output_bytes", 1 << 18}, {"max_policy_output_bytes", 1 << 18}, {"max_extends_depth", 16},
	{"max_merged_manifest_bytes", 1 << 20}, {"max_manifest_depth", 64}, {"max_manifest_nodes", 100_000},
	{"max_manifest_events", 300_000}, {"max_manifest_aliases", 50_000}, {"max_manifest_anchors", 50_000},
	{"max_manifest_anchor_events", 10_000}, {"max_manifest_url_bytes", 1 << 20}, {"manifest_url_timeout_ms", 30_000},
	{"max_manifest_url_redirects", 5},
}

// A larger limit could overflow a sum, and means no limit anyway.
const maxLimit, maxDepthLimit = 1 << 40, 1000

// Settings are what a host of the 0.4 SDK chooses.
type Settings struct {
	limits map[string]int
	// Bundles has Rego by its policy's id. It is nil unless the manifest is activated from memory.
	Bundles map[string]Bundle
}

// Bundle is Rego that the host holds in memory.
type Bundle struct {
	Modules map[string]string
	// Data has each document inside the objects of its mount.
	Data []value.Value
	// Identity is that of the bundle as it was given.
	Identity string
}

func refuse(format string, args ...any) error { return fault.New(wire.RequestInvalid, format, args...) }

// ReadSettings reads the members limits and bundles. Its error has the reason request_invalid.
func ReadSettings(given value.Value) (s *Settings, err error) {
	s = &Settings{limits: map[string]int{}}
	for _, limit := range DefaultLimits {
		s.limits[limit.Name] = limit.Default
	}
	if limits := given.Get("limits"); limits.IsSet() && limits.Kind() != value.KindObject {
		return nil, refuse("limits must be an object")
	}
	for name, member := range given.Get("limits").Members() {
		number, isNumber := member.AsFloat()
		if _, isKnown := s.limits[name]; !isKnown {
			return nil, refuse("there is no limit %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(s.limits))))
		} else if member.IsSet() && (!isNumber || number < 0 || !isDigits(member.JSON())) {
			return nil, refuse("%s must be a whole number, and not negative", name)
		} else if member.IsSet() {
			s.limits[name] = int(min(number, maxLimit))
		}
	}
	s.limits["max_policy_input_depth"] = min(s.limits["max_policy_input_depth"], maxDepthLimit)
	if bundles := given.Get("bundles"); bundles.Exists() {
		s.Bundles, err = readBundles(bundles)
	}
	return s, err
}

func isDigits(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(char byte) bool { return char < '0' || char > '9' })
}

// Over returns the runtime's limits with the host's over them. Here zero is a limit like any other.
func (s *Settings) Over(limits wire.Limits) wire.Limits {
	// A map of numbers always encodes, and the runtime's limits have the same names.
	given, _ := value.From(s.limits)
	_ = given.Decode(&limits)
	return limits
}

// SourceReason is the reason for a policy that cannot be read or compiled, by which the SDK tells that from a bad manifest.
func (s *Settings) SourceReason(otherwise string) string {
	if s == nil {
		return otherwise
	}
	return wire.PolicyInvocationFailed
}

// Unreadable gives the SDK's reason to the error of a manifest that cannot be read.
func (s *Settings) Unreadable(err error) error {
	if s != nil && fault.From(err, ManifestUnreadable).Reason != wire.ResourceLimitExceeded {
		return fault.WithReason(ManifestUnreadable, err)
	}
	return err
}

const bundleForm = `{"modules": {name: source}, "data": [{"mount": [name], "document": value}]}`

func readBundles(given value.Value) (map[string]Bundle, error) {
	if given.Kind() != value.KindObject {
		return nil, refuse("bundles must map each policy's id to %s", bundleForm)
	}
	bundles := map[string]Bundle{}
	for id, member := range given.Members() {
		bundle, isValid := Bundle{Modules: map[string]string{}, Identity: wire.Identity(member)}, hasOnly(member, "modules", "data")
		modules, data := member.Get("modules"), member.Get("data")
		isValid = isValid && (!modules.Exists() || modules.Kind() == value.KindObject) && (!data.Exists() || data.Kind() == value.KindArray)
		for name, source := range modules.Members() {
			bundle.Modules[name], isValid = source.Str(), isValid && source.Kind() == value.KindString
		}
		for _, entry := range data.Elements() {
			document := entry.Get("document")
			mount, isPath := entry.Get("mount").AsStrings()
			isValid = isValid && hasOnly(entry, "mount", "document") && document.Exists() && (isPath || !entry.Get("mount").Exists())
			if len(mount)+document.Depth() > maxDepthLimit {
				return nil, refuse("the bundle %q has data that is nested over %d deep", id, maxDepthLimit)
			}
			for _, name := range slices.Backward(mount) {
				document = value.Object(map[string]value.Value{name: document})
			}
			bundle.Data = append(bundle.Data, document)
		}
		if !isValid {
			return nil, refuse("the bundle %q must have the form %s", id, bundleForm)
		}
		bundles[id] = bundle
	}
	return bundles, nil
}

func hasOnly(object value.Value, names ...string) bool {
	for name := range object.Members() {
		if !slices.Contains(names, name) {
			return false
		}
	}
	return object.Kind() == value.KindObject
}
