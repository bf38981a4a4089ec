package manifest

import (
	"cmp"
	"slices"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func (b *builder) point(name wire.Point, f field) *Point {
	b.onlyKeys(f, "policy_target", "policy_target_kind", "tool_name_from", "annotations", "policy")
	point := &Point{Position: f.at, Target: b.snapshotPath(b.needed(f.get("policy_target")))}
	if kind := f.get("policy_target_kind"); b.name(kind) != "" {
		point.TargetKind = kind.Scalar
	}
	if from := f.get("tool_name_from"); from.IsSet() {
		if point.ToolNameFrom = new(b.snapshotPath(from)); !name.IsTool() {
			b.report(StageSemantic, from, "only %s and %s have a tool", wire.PreToolCall, wire.PostToolCall)
		}
	}
	if binding := b.needed(f.get("policy")); b.is(binding, value.KindObject) {
		point.Policy = b.policyBinding(binding)
	}
	bindings := f.get("annotations")
	for _, binding := range b.definitions(bindings) {
		point.Annotations = append(point.Annotations, b.annotation(binding, bindings))
	}
	slices.SortFunc(point.Annotations, func(a, b Annotation) int { return cmp.Compare(a.Name, b.Name) })
	point.Annotations = b.inRunOrder(point.Annotations, bindings)
	return point
}

func (b *builder) path(f field) Path {
	text := b.text(f)
	path, err := jsonpath.Parse(text, b.version04)
	if text != "" && err != nil {
		b.report(StageSemantic, f, "%q is not a path: %v", text, err)
	}
	return Path{path, f.at}
}

func (b *builder) snapshotPath(f field) Path {
	path := b.path(f)
	if path.Root != "" && path.Root != jsonpath.Snapshot {
		b.report(StageSemantic, f, `must lead into the snapshot, so it starts with "$." or "$snap"`)
	}
	return path
}

var annotatorTypes = []string{"classifier", "llm", "endpoint"}

func (b *builder) annotatorDeclaration(declaration field) {
	kind := b.oneOf(b.required(declaration.get("type")), annotatorTypes...)
	b.prompt(kind, declaration, field{})
	if needs := declaration.get(needsKey); b.hasNeeds && needs.Node != nil {
		b.malformed(needs, "belongs under a point's annotations, beside from")
	}
}

func (b *builder) annotation(binding, bindings field) Annotation {
	declaration := b.definition(binding, binding.Name, "annotators")
	from := b.required(binding.get("from"))
	annotation := Annotation{
		Name: binding.Name, Position: declaration.at, From: b.path(from),
		Fields: overlay(declaration.All(), binding.All()), MayReadEnv: b.mayReadEnv(declaration.Node, binding.Node),
	}
	if b.hasNeeds {
		annotation.Needs = b.needs(binding, bindings)
		delete(annotation.Fields, needsKey)
	}
	annotation.Config = object(annotation.Fields)
	b.guardInlineCredentials(declaration, binding)
	b.checkReads(annotation, binding)
	if reserved := binding.get("annotator"); reserved.Node != nil {
		b.malformed(reserved, "is not allowed: an annotation has the name of its annotator")
	}
	b.prompt(annotation.Fields["type"].Str(), declaration, binding)
	return annotation
}

// prompt checks that a declaration and its binding give at most one prompt.
func (b *builder) prompt(annotatorType string, declaration, binding field) {
	setting := func(name string) field {
		if binding.Get(name) != nil {
			return binding.get(name)
		}
		return declaration.get(name)
	}
	file, address := setting("system_prompt_file"), setting("system_prompt_url")
	b.text(file)
	b.pinnedURL(address)
	hasPrompt := setting("system_prompt").IsSet() || setting("prompt").IsSet()
	for _, source := range []field{file, address} {
		switch {
		case !source.IsSet():
		case hasPrompt:
			b.report(StageSemantic, source, "give only one of system_prompt, system_prompt_file and system_prompt_url")
		case annotatorType != "llm" && annotatorType != "":
			b.report(StageSemantic, source, "only an llm annotator has a prompt")
		}
		hasPrompt = hasPrompt || source.IsSet()
	}
}

// overlay returns members by name, later ones replacing earlier ones whole.
func overlay(layers ...[]*document.Node) map[string]*document.Node {
	fields := map[string]*document.Node{}
	for _, member := range slices.Concat(layers...) {
		fields[member.Name] = member
	}
	return fields
}

func object(fields map[string]*document.Node) value.Value {
	members := make(map[string]value.Value, len(fields))
	for name, member := range fields {
		members[name] = member.Value()
	}
	return value.Object(members)
}
