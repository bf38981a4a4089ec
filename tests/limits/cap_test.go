//go:build unix && !race

// Package limits_test runs each hostile input in a process of its own, under a
// memory and time cap. The race detector multiplies both, so `make test-limits`
// runs these without it.
package limits_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
)

const (
	memoryCap = 3 << 30
	// The time cap tells a hang from a slow machine. It is not a measure of speed.
	timeCap     = 60 * time.Second
	childMarker = "ACS_TEST_UNDER_CAP"
)

// underCap runs test in a copy of this process that dies if it passes a cap.
func underCap(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		if os.Getenv(childMarker) != "" {
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}))
			test(t)
			return
		}
		t.Parallel()
		ctx, cancel := context.WithTimeout(t.Context(), timeCap)
		defer cancel()
		only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
		child := exec.CommandContext(ctx, os.Args[0], "-test.v", "-test.run", only)
		child.Env = append(os.Environ(), childMarker+"=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%.1500s", output)
		require.Contains(t, string(output), "--- PASS: "+t.Name())
	})
}

type object = map[string]any

// The policy under test is at input. The one at output shows that the runtime still works.
const manifest = `
agent_control_specification_version: 0.3.1-beta
policies:
  guard: {type: rego}
intervention_points:
  input: {policy_target: $.input, policy: {id: guard, query: data.guard.verdict}}
  output: {policy_target: $.output, policy: {id: guard, query: data.guard.healthy}}
`

// module returns a policy with these rules, in which x is the target.
func module(rules string) map[string]string {
	return map[string]string{"guard.rego": "package guard\nhealthy := {\"decision\": \"allow\"}\nx := input.policy_target.value\n" + rules}
}

// allowAfter allows whether or not the body holds, so only a refusal can deny.
func allowAfter(body string) string {
	return "default verdict := {\"decision\": \"allow\"}\nverdict := {\"decision\": \"allow\"} if {\n" + body + "\n}\n"
}

func toJSON(t testing.TB, v any) []byte {
	text, err := json.Marshal(v)
	require.NoError(t, err)
	return text
}

func tryLoad(t testing.TB, config object) (*service.Runtime, error) {
	return service.New(t.Context(), toJSON(t, config), service.Host{Getenv: func(string) string { return "" }})
}

func load(t testing.TB, config object) *service.Runtime {
	runtime, err := tryLoad(t, config)
	require.NoError(t, err)
	return runtime
}

func inputRequest(inputJSON string) []byte {
	return []byte(`{"intervention_point":"input","snapshot":{"input":` + inputJSON + `}}`)
}

// requireRefusal checks the deny, its explanation, and the next request.
func requireRefusal(t *testing.T, runtime *service.Runtime, request []byte, reason, explanation string) {
	t.Helper()
	_, result := runtime.Evaluate(t.Context(), nil, request)
	require.Equal(t, wire.Deny, result.Verdict.Decision)
	require.Equal(t, reason, result.Verdict.ReasonText())
	require.Contains(t, result.Diagnostics[0].Message, explanation)
	requireHealthy(t, runtime)
}

func requireHealthy(t *testing.T, runtime *service.Runtime) {
	t.Helper()
	_, result := runtime.Evaluate(t.Context(), nil, []byte(`{"intervention_point":"output","snapshot":{"output":"hi"}}`))
	require.Equal(t, wire.Allow, result.Verdict.Decision, result.Diagnostics)
}

func nested(opening, inner, closing string, depth int) string {
	return strings.Repeat(opening, depth) + inner + strings.Repeat(closing, depth)
}
