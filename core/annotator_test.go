package core_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestBedrockGetsNoSchemaThatWouldHideWhatAPolicyReads(t *testing.T) {
	bodies := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		_, _ = io.WriteString(w, `{"stopReason":"end_turn","output":{"message":{"content":[{"text":"{\"label\":\"ok\"}"}]}}}`)
	}))
	defer server.Close()
	const prompt = "Give a label and a score."
	for _, tc := range []struct {
		prompt, policy string
		wantSchema     bool
	}{
		{prompt, `{type: rego, query: input.annotations.judge.label}`, true},
		{prompt, `{type: rego, query: data.p.verdict}`, false},
		{"", `{type: rego, query: data.p.verdict}`, true},
		{prompt, `{type: cedar, policy_set: 'permit(principal, action, resource) when { context.annotations.judge["raw"] like "*0*" };'}`, false},
		{prompt, `{type: custom, adapter: host}`, false},
	} {
		options := wire.Options{DispatchTypes: []string{"custom"}}
		if strings.Contains(tc.policy, "data.p") {
			options.Modules = map[string]string{"p.rego": "package p\nverdict := json.unmarshal(input.annotations.judge.raw).score"}
		}
		loaded, err := core.Load(t.Context(), sealed.Config{Options: options, HostPolicies: true, Getenv: func(string) string { return "" }, Source: wire.Source{Text: fmt.Sprintf(`
agent_control_specification_version: 0.3.1-beta
annotators: {judge: {type: llm, provider: bedrock, base_url: %q, model: m, api_key: k, prompt: %q}}
policies: {p: %s}
intervention_points: {input: {policy_target: $.input, policy: {id: p}, annotations: {judge: {from: $policy_target}}}}
`, server.URL, tc.prompt, tc.policy)}})
		require.NoError(t, err)
		_, err = loaded.Plan(sealed.Key{}).Points[wire.Input].Annotators[0].Annotate(t.Context(), value.String("hi"), func(string) string { return "" })
		require.NoError(t, err)
		require.Equal(t, tc.wantSchema, strings.Contains(<-bodies, `"textFormat"`), tc)
	}
}

func TestAnEarlierAnnotationIsUsedAgainOnlyIfWhatItNeedsIsTheSame(t *testing.T) {
	var asked []string
	annotate := func(_ context.Context, name string, _ value.Value, input wire.PolicyInput) ([]byte, error) {
		asked = append(asked, name+input.Annotations.JSON())
		return []byte(input.Snapshot.Get("score").JSON()), nil
	}
	runtime, err := core.New(t.Context(), wire.Source{Text: `
agent_control_specification_version: 0.5.0-alpha.1
annotators: {a: {type: llm}, b: {type: llm}}
policies: {p: {type: test, verdict: {decision: allow}}}
intervention_points: {input: {policy_target: $, policy: {id: p}, annotations: {a: {from: $.same, needs: [b]}, b: {from: $.text}}}}
`}, core.Options{Annotator: annotate})
	require.NoError(t, err)
	var earlier *wire.PolicyInput
	for _, snapshot := range []string{`{"same":0,"text":"x","score":1}`, `{"same":0,"text":"xy","score":1}`, `{"same":0,"text":"xyz","score":2}`} {
		earlier = runtime.Evaluate(t.Context(), wire.Request{Point: wire.Input, Snapshot: value.MustParse(snapshot), Earlier: earlier}).PolicyInput
	}
	require.Equal(t, []string{`b{}`, `a{"b":1}`, `b{}`, `b{}`, `a{"b":2}`}, asked)
}
