package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
)

const (
	version = "agent_control_specification_version: 0.3.1-beta\n"
	policy  = "policies: {p: {type: custom, adapter: host}}\n"
	point   = "intervention_points:\n  input:\n    policy_target: $.input\n    policy: {id: p}\n"
	valid   = version + policy + point
)

var mistakes = []struct {
	text, want, pointer string
	stage               manifest.Stage
}{
	{"a: [", "not valid YAML", "", manifest.StageParse},
	{"- a", "is a list", "", manifest.StageRoot},
	{strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested", "", manifest.StageLimit},
	{strings.Replace(valid, "-beta", ".beta", 1), `did you mean "0.3.1-beta"`, "/agent_control_specification_version", manifest.StageSemantic},
	{valid + "<<: {tools: {}}", "merge keys", "/<<", manifest.StageSchema},
	{valid + "tools: {a/b: [1]}", "must be a mapping, not a list", "/tools/a~1b", manifest.StageSchema},
	{valid + "approval: {on_timeout: wait}", "use one of deny, allow, suspend", "/approval/on_timeout", manifest.StageSchema},
	{valid + "approval: {timeout_seconds: 1.5}", "positive integer", "/approval/timeout_seconds", manifest.StageSchema},
	{valid + "approval: {resolvers: {a: {}}}", "is required", "/approval/resolvers/a/type", manifest.StageSchema},
	{valid + "annotators: {a: {type: lmm}}", `did you mean "llm"`, "/annotators/a/type", manifest.StageSchema},
	{valid + "annotators: {a: {type: llm, prompt: a, system_prompt_file: b}}", "only one", "/annotators/a/system_prompt_file", manifest.StageSemantic},
	{valid + "    tool_name_from: $.name", "have a tool", "/intervention_points/input/tool_name_from", manifest.StageSemantic},
	{
		valid + "    annotations: {a: {from: $.input, annotator: a}}\nannotators: {a: {type: llm}}",
		"not allowed", "/intervention_points/input/annotations/a/annotator", manifest.StageSchema,
	},
	{version + "policies: {p: {type: cedar}}\n" + point, "exactly one", "/policies/p", manifest.StageSchema},
	{version + "policies: {p: {type: rego, query: q, policy_path: p}}\n" + point, "for Cedar", "/policies/p/policy_path", manifest.StageSchema},
	{version + "policies: {p: {type: Rego}}\n" + point, `did you mean "rego"`, "/policies/p/type", manifest.StageSchema},
	{version + "extends: [{url: 'https://a.invalid', sha256: abc}]", "64 hexadecimal", "/extends/0/sha256", manifest.StageSchema},
	{valid + `"\e[2J": 1`, `\x1b[2J: unknown key`, "/\x1b[2J", manifest.StageSchema},
}

func TestEachMistakeIsOneProblem(t *testing.T) {
	for _, tc := range mistakes {
		t.Run(tc.want, func(t *testing.T) {
			problems := manifest.Check("m.yaml", tc.text)
			require.Len(t, problems, 1)
			assert.Contains(t, problems[0].Message, tc.want)
			assert.Equal(t, tc.pointer, problems[0].Pointer)
			assert.Equal(t, tc.stage, problems[0].Stage)
		})
	}
}

func TestWhatMayBeLeftOut(t *testing.T) {
	for _, text := range []string{
		valid + "extends:\nannotators:\napproval:\ntools:\n", valid + "tools: {t: }\nmetadata: 1", valid + "approval: {default_resolver: a}",
		valid + "approval: {default_resolver: 1, resolvers: {'1': {type: true}}}",
		version + "extends: [base.yaml]\nintervention_points: {input: {policy: {id: elsewhere}}}",
	} {
		assert.Empty(t, manifest.Check("m.yaml", text), text)
	}
}

func build(text string) (*manifest.Manifest, error) {
	root, err := manifest.Parse("m.yaml", text, 1<<16)
	if err != nil {
		return nil, err
	}
	var composition manifest.Composition
	composition.Add(root, manifest.Origin{})
	return composition.Build(func(string) bool { return true })
}

func TestWhatADispatcherGets(t *testing.T) {
	for definition, want := range map[string]string{
		"{type: rego, query: a, bundle: b, data: d, x: 1}": `{"adapter_config":{"data":"d","x":2},"bundle":"b","query":"q","type":"rego"}`,
		"{type: custom, adapter: a, query: kept}":          `{"adapter":"a","adapter_config":{"query":"kept","x":2},"type":"custom"}`,
		"{type: cedar, policy_set: s, policy_path: }":      `{"policy_set":"s","type":"cedar"}`,
	} {
		built, err := build(version + "policies: {p: " + definition + "}\n" + strings.Replace(point, "id: p", "id: p, query: q, x: 2", 1))
		require.NoError(t, err)
		assert.Equal(t, want, built.Points[wire.Input].Policy.Invocation.JSON())
	}
}

// A manifest that loads means the same as the JSON that it stands for.
func FuzzManifest(f *testing.F) {
	f.Add(valid + "tools: {a: &a {n: [0x1F, 1e3, !!str 1, ~]}, b: *a}")
	for _, tc := range mistakes {
		f.Add(tc.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		manifest.Check("m.yaml", text)
		built, err := build(text)
		if err != nil {
			require.IsType(t, &wire.Error{}, err)
			return
		}
		again, err := build(built.Document.JSON())
		require.NoError(t, err)
		require.Equal(t, built.Document, again.Document)
	})
}
