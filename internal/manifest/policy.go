package manifest

import (
	"slices"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/wire/value"
)

var cedarSources = []string{"policy_set", "policy_path", "entities_path", "schema_path"}

// ownKeys are the keys that each policy type defines. In an invocation they stand
// at the top, and any others go under adapter_config.
var ownKeys = map[string][]string{
	Rego:   {"type", "query", "bundle", "bundle_url"},
	Cedar:  append([]string{"type", "query"}, cedarSources...),
	Custom: {"type", "adapter"},
	Test:   {"type"},
}

func (b *builder) policyDefinition(policy field) {
	switch b.oneOf(b.required(policy.get("type")), Rego, Cedar, Custom, Test) {
	case Rego:
		b.text(policy.get("query"))
		b.pinnedURL(policy.get("bundle_url"))
		for _, name := range cedarSources {
			if policy.Get(name) != nil {
				b.malformed(policy.get(name), "is for Cedar policies; a Rego policy has a bundle")
			}
		}
		if b.text(policy.get("bundle")) != "" && policy.Get("bundle_url").IsSet() {
			b.malformed(policy, "give bundle or bundle_url, not both")
		}
	case Cedar:
		b.onlyKeys(policy, ownKeys[Cedar]...)
		for _, name := range cedarSources {
			b.text(policy.get(name))
		}
		b.is(policy.get("query"), value.KindObject)
		if policy.Get("policy_set").IsSet() == policy.Get("policy_path").IsSet() {
			b.malformed(policy, "needs exactly one of policy_set and policy_path")
		}
	case Custom:
		b.text(b.required(policy.get("adapter")))
	}
}

func (b *builder) policyBinding(binding field) Policy {
	id := b.required(binding.get("id"))
	policy := Policy{ID: b.name(id), Query: b.name(binding.get("query")), QueryPosition: binding.get("query").at}
	if policy.ID == "" {
		return policy
	}
	definition := b.definition(id, policy.ID, "policies")
	policy.Type, policy.Position = definition.Get("type").Str(), definition.at

	own, extra := splitKeys(definition.All(), ownKeys[policy.Type])
	_, bindingExtra := splitKeys(binding.All(), []string{"id", "query"})
	if policy.Type == Cedar {
		bindingExtra = nil
	}
	config := overlay(extra, bindingExtra)
	// The definition's own keys come last: a binding cannot replace its bundle.
	policy.Fields = overlay(extra, bindingExtra)
	for _, name := range ownKeys[policy.Type] {
		delete(policy.Fields, name)
	}
	policy.Invocation = object(overlay(own))
	for _, member := range own {
		policy.Fields[member.Name] = member
	}
	if len(config) > 0 {
		policy.Invocation = policy.Invocation.With("adapter_config", object(config))
	}

	switch {
	case policy.Type == Rego:
		b.regoBinding(&policy, definition, binding)
	case policy.Type == Test && b.builtin(Test):
		b.noTypos(definition, "verdict")
		b.noTypos(binding, "verdict")
	}
	return policy
}

// splitKeys separates the members with these names from the others, and drops
// those of the first kind that are null.
func splitKeys(members []*document.Node, names []string) (named, others []*document.Node) {
	for _, member := range members {
		if !slices.Contains(names, member.Name) {
			others = append(others, member)
		} else if member.IsSet() {
			named = append(named, member)
		}
	}
	return named, others
}

func (b *builder) regoBinding(policy *Policy, definition, binding field) {
	if query := definition.get("query"); policy.Query == "" {
		policy.Query, policy.QueryPosition = query.Str(), query.at
	}
	policy.Invocation = policy.Invocation.With("query", value.String(policy.Query))
	if !binding.Get("query").IsSet() && !definition.Get("query").IsSet() {
		b.report(StageSemantic, binding, "the Rego policy %q needs a query, here or in its definition", policy.ID)
	}
	if !b.builtin(Rego) {
		return
	}
	b.noTypos(definition, "query", "bundle", "bundle_url", "data", "data_paths")
	b.noTypos(binding, "query", "data", "data_paths")
	for _, holder := range []field{definition, binding} {
		for _, item := range holder.get("data").items() {
			if item.Kind() != value.KindObject {
				b.text(b.required(item))
			}
		}
		for _, item := range holder.get("data_paths").items() {
			b.text(b.required(item))
		}
	}
}
