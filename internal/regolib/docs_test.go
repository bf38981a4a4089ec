package regolib_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestSamplesOfTheManual(t *testing.T) {
	const manifest = `
agent_control_specification_version: 0.3.1-beta
policies:
  sample: {type: rego, query: data.%s.verdict}
annotators:
  names: {type: classifier}
intervention_points:
  pre_tool_call:
    policy_target: $.tool_call.args
    annotations: {names: {from: $policy_target}}
    policy: {id: sample}
`
	var page []byte
	for _, name := range []string{"reference/policy-library.md", "redaction.md"} {
		text, err := os.ReadFile("../../docs/" + name)
		require.NoError(t, err)
		page = append(page, text...)
	}
	got := map[string]string{}
	for _, sample := range regexp.MustCompile("(?s)```rego\n(package (\\w+).*?)```").FindAllStringSubmatch(string(page), -1) {
		var options core.Options
		options.Modules = map[string]string{"sample.rego": sample[1]}
		options.Annotator = func(context.Context, string, value.Value, wire.PolicyInput) ([]byte, error) {
			return []byte(`{"spans": [{"path": ["body"], "start": 0, "end": 3}]}`), nil
		}
		runtime, err := core.New(t.Context(), wire.Source{Text: fmt.Sprintf(manifest, sample[2])}, options)
		require.NoError(t, err)
		result := runtime.Evaluate(t.Context(), wire.Request{Point: "pre_tool_call", Snapshot: value.MustParse(`{
			"tool_call": {"args": {"url": "https://api.example.com", "body": "Ann, ann@example.org, TRACK-1"}},
			"envelope": {"budgets": {"tool_call_count": 0, "cost_usd": 0}},
			"ifc": {"source_labels": ["hr", "legal"], "clearance": "board"}
		}`)})
		got[sample[2]] = string(result.Verdict.Decision) + " " + result.TransformedTarget.Get("body").Str()
	}
	assert.Equal(t, map[string]string{
		"support":     "transform Ann, [REDACTED], TRACK-1",
		"clean":       "transform Ann, [REDACTED], TRACK-1",
		"names":       "transform ***, ***, ***",
		"departments": "allow ",
	}, got)
}
