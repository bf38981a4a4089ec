package security_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestAnEndedContextDenies(t *testing.T) {
	for _, policy := range []string{
		`{type: rego, query: '{"decision": "allow"}'}`,
		`{type: cedar, policy_set: 'permit(principal, action, resource);'}`,
		`{type: test, verdict: {decision: allow}}`,
		`{type: custom, adapter: host}`,
	} {
		runtime, err := core.New(t.Context(),
			wire.Source{Text: version + "policies: {p: " + policy + "}\nintervention_points: {input: {policy_target: $.input, policy: {id: p}}}"},
			core.Options{
				Options:          wire.Options{DispatchTypes: []string{"custom"}},
				PolicyDispatcher: func(context.Context, value.Value) ([]byte, error) { return []byte(allow), nil },
			})
		require.NoError(t, err)
		request := wire.Request{Point: wire.Input, Snapshot: value.MustParse(`{"envelope":{"agent":{"id":"a"}},"input":"hi"}`)}
		ctx, cancel := context.WithCancel(t.Context())
		require.Equal(t, wire.Allow, runtime.Evaluate(ctx, request).Verdict.Decision, policy)
		cancel()
		result := runtime.Evaluate(ctx, request)
		require.Equal(t, wire.PolicyInvocationFailed, result.Verdict.ReasonText(), policy)
		require.Equal(t, "the evaluation was cancelled", result.Diagnostics[0].Message, policy)
	}
}
