package core_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const cedarManifest = `
agent_control_specification_version: 0.3.1-beta
policies: {p: {type: cedar, policy_set: 'permit(principal, action, resource) when { context.input.contains("0") };'}}
intervention_points: {input: {policy_target: $.input, policy: {id: p}}}
`

func load(t *testing.T, timeout string, options wire.Options) *eval.Plan {
	loaded, err := core.Load(t.Context(), sealed.Config{
		Source: wire.Source{Text: cedarManifest}, Options: options,
		Getenv: func(name string) string { return map[string]string{"ACS_OPA_TIMEOUT_MS": timeout}[name] },
	})
	require.NoError(t, err)
	return loaded.Plan(sealed.Key{})
}

func TestTimeoutFromTheEnvironment(t *testing.T) {
	for text, want := range map[string]int{"70": 70, "": 5000, "0": 5000, "-1": 5000, "soon": 5000} {
		assert.Equal(t, want, load(t, text, wire.Options{}).Limits.PolicyTimeoutMS, text)
	}
	assert.Equal(t, 9, load(t, "70", wire.Options{Limits: wire.Limits{PolicyTimeoutMS: 9}}).Limits.PolicyTimeoutMS)
}

func TestCedarStopsAtThePolicyTimeout(t *testing.T) {
	words := make([]value.Value, 500_000)
	for i := range words {
		words[i] = value.String(value.Int(int64(i)).JSON())
	}
	snapshot := value.MustParse(`{"envelope": {"agent": {"id": "a"}}}`).With("input", value.Array(words...))
	result := load(t, "1", wire.Options{}).Start(t.Context(), wire.Request{Point: wire.Input, Snapshot: snapshot}, false).Result()
	require.Equal(t, wire.PolicyInvocationFailed, result.Verdict.ReasonText())
	assert.Contains(t, result.Diagnostics[0].Message, "policy_timeout_ms")
}

func TestDigestOfModulesIgnoresHowTheyWereSaved(t *testing.T) {
	digest := func(module string) string {
		return load(t, "", wire.Options{Modules: map[string]string{"p.rego": module}}).Digest
	}
	clean := digest("package p\nx := 1\n")
	assert.Equal(t, clean, digest("\uFEFFpackage p\r\nx := 1\r\n"))
	assert.NotEqual(t, clean, digest("package p\nx := 2\n"))
}
