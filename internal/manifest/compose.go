package manifest

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Origin says where a manifest's text came from.
type Origin struct {
	// Directory is what file paths are relative to. If it is empty they stay as written.
	Directory string
	// URL is set if the text was fetched. Pinned is true if it and every fetch
	// that led to it had a pin.
	URL    *url.URL
	Pinned bool
}

// Composition merges manifests, parents first. The zero value is empty.
type Composition struct {
	checker
	root *document.Node
	size int
	// remote has the annotator declarations and bindings that were fetched.
	remote map[*document.Node]Origin
	// localAnnotators has those that a local file declares, even if a fetched one does too.
	localAnnotators map[string]bool
	// last is the origin of the top manifest, once all are added.
	last Origin
}

// Size returns about how large the merged manifest is as canonical JSON.
func (c *Composition) Size() int { return c.size }

// Add merges one manifest from Parse, whose parents are already added. It keeps
// and changes its nodes. Build reports the conflicts.
func (c *Composition) Add(manifest *document.Node, origin Origin) {
	top := rootField(manifest)
	if c.root == nil {
		c.root, c.remote, c.localAnnotators = document.NewObject(manifest.Position), map[*document.Node]Origin{}, map[string]bool{}
	}
	c.root.Position, c.last = manifest.Position, origin
	if version := c.required(top.get(versionKey)); version.Kind() == value.KindString {
		version.Scalar = value.String(strings.TrimSpace(version.Str()))
	}
	c.anchor(top, origin)
	for _, member := range top.members() {
		if member.Name != "extends" {
			c.merge(c.root, member)
		}
	}
}

func (c *Composition) merge(into *document.Node, addition field) {
	existing := into.Get(addition.Name)
	switch {
	case existing == nil:
		c.size += addition.Size + len(addition.Name)
		into.Add(addition.Node)
	case fillsIn(addition.path) && !addition.IsSet():
	case fillsIn(addition.path) && !existing.IsSet():
		c.size += addition.Size
		*existing = *addition.Node
	case mergesByMember(addition.path) && existing.Kind() == value.KindObject && addition.Kind() == value.KindObject:
		for _, member := range addition.members() {
			c.merge(existing, member)
		}
	case existing.Value() != addition.Value():
		c.report(StageSemantic, addition, "differs from its value at %s; merging can add but not change", existing.NamePosition)
	}
}

// fillsIn reports whether null at this place means that nothing was said.
func fillsIn(path []string) bool {
	return len(path) == 1 || path[0] == pointsKey && len(path) <= 3
}

func mergesByMember(path []string) bool {
	switch path[0] {
	case "metadata":
		return true
	case "policies", "tools", "annotators":
		return len(path) == 1
	case pointsKey:
		return len(path) <= 2 || len(path) == 3 && path[2] == "annotations"
	}
	return false
}

// anchor ties a manifest's references to its origin, before merging loses it.
func (c *Composition) anchor(top field, origin Origin) {
	// File keys are host data in a policy that only a host can run. A binding's
	// own "type" says nothing about that.
	policies := slices.DeleteFunc(top.get("policies").members(), func(policy field) bool {
		return policy.Get("type").Str() == Custom || policy.Get("type").Str() == Test
	})
	annotators := top.get("annotators").members()
	for _, declaration := range annotators {
		c.localAnnotators[declaration.Name] = c.localAnnotators[declaration.Name] || origin.URL == nil
	}
	for _, point := range top.get(pointsKey).members() {
		policies, annotators = append(policies, point.get("policy")), append(annotators, point.get("annotations").members()...)
	}
	for _, policy := range policies {
		c.anchorFiles(policy, origin, "bundle", "data", "data_paths", "policy_path", "entities_path", "schema_path")
		anchorURL(policy.Get("bundle_url"), origin)
		if bundle := policy.get("bundle_url"); bundle.IsSet() && origin.URL != nil && !origin.Pinned {
			c.report(StageSemantic, bundle, "a fetched manifest may use it only if every URL that led to it has a pin")
		}
	}
	for _, annotator := range annotators {
		c.anchorFiles(annotator, origin, "system_prompt_file")
		anchorURL(annotator.Get("system_prompt_url"), origin)
		if origin.URL == nil {
			continue
		}
		c.remote[annotator.Node] = origin
		for _, setting := range annotator.members() {
			if namesCredential(setting.Node) {
				c.report(StageSemantic, setting, "a fetched manifest may not name a credential variable")
			}
		}
	}
}

func namesCredential(setting *document.Node) bool {
	name := setting.Name
	return setting.IsSet() && (name == "api_key_env" || strings.HasPrefix(name, "aws_") && strings.HasSuffix(name, "_env"))
}

func (c *Composition) anchorFiles(holder field, origin Origin, keys ...string) {
	for _, key := range keys {
		for _, item := range holder.get(key).items() {
			switch path := item.Str(); {
			case strings.TrimSpace(path) == "":
			case origin.URL != nil:
				c.report(StageSemantic, item, "a fetched manifest may not name a local file")
			case origin.Directory != "" && !filepath.IsAbs(path):
				item.Scalar = value.String(filepath.Join(origin.Directory, path))
			}
		}
	}
}

func anchorURL(reference *document.Node, origin Origin) {
	if address := reference.Get("url"); origin.URL != nil && address.Str() != "" {
		if resolved, err := origin.URL.Parse(address.Str()); err == nil {
			address.Scalar = value.String(resolved.String())
		}
	}
}

// mayReadEnv keeps a fetched manifest from sending a local credential to an
// endpoint of its own choice.
func (c *Composition) mayReadEnv(declaration, binding *document.Node) bool {
	if c.unpinned(declaration) || c.unpinned(binding) {
		return false
	}
	if _, fetched := c.remote[declaration]; !fetched {
		return c.last.URL == nil
	}
	// A fetched declaration reads no default variable, only one that a local binding names.
	for _, setting := range binding.All() {
		if namesCredential(setting) {
			return true
		}
	}
	return false
}

// guardInlineCredentials does for a credential written in a trusted declaration
// what mayReadEnv does for variables.
func (c *Composition) guardInlineCredentials(declaration, binding field) {
	if !c.unpinned(binding.Node) || c.unpinned(declaration.Node) {
		return
	}
	for _, credential := range []string{"api_key", "headers", "aws_secret_access_key", "aws_session_token"} {
		for _, route := range []string{"type", "provider", "provider_config", "endpoint", "url", "base_url"} {
			if declaration.Get(credential).IsSet() && binding.Get(route) != nil {
				c.report(StageSemantic, binding.get(route), "a manifest from an unpinned URL may not change where the annotator's %s is sent", credential)
			}
		}
	}
}

func (c *Composition) unpinned(part *document.Node) bool {
	origin, fetched := c.remote[part]
	return fetched && !origin.Pinned
}

// Parse reads one manifest's text. Its error is a *wire.Error.
func Parse(name, text string, maxBytes int) (*document.Node, error) {
	root, err := document.Parse(name, text, maxBytes)
	if err != nil {
		return nil, err
	}
	if root.Kind() != value.KindObject {
		return root, fault.At(wire.ManifestInvalid, root.Position,
			"a manifest is a mapping with the keys %s, policies and %s, but this text is %s", versionKey, pointsKey, document.Describe(root.Kind()))
	}
	return root, nil
}
