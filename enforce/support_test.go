package enforce_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
)

type (
	object   = map[string]any
	verdicts = map[wire.Point]string
)

const (
	allow    = `{"decision":"allow"}`
	escalate = `{"decision":"escalate","result_labels":["approved"]}`
)

var targets = map[wire.Point]string{
	wire.Input: "$.input", wire.PreModelCall: "$.model_request", wire.PostModelCall: "$.model_response",
	wire.PreToolCall: "$.tool_call.args", wire.PostToolCall: "$.tool_result", wire.Output: "$.output",
}

// guarding binds these points, and skips the others.
func guarding(t *testing.T, given verdicts) enforce.Guard {
	var policies, points []string
	for point, verdict := range given {
		policies = append(policies, fmt.Sprintf("%s: {type: test, verdict: %s}", point, verdict))
		points = append(points, fmt.Sprintf("%s: {policy_target: %s, policy: {id: %[1]s}}", point, targets[point]))
	}
	manifest := fmt.Sprintf("agent_control_specification_version: 0.3.1-beta\npolicies: {%s}\nintervention_points: {%s}", strings.Join(policies, ","), strings.Join(points, ","))
	runtime, err := core.New(t.Context(), wire.Source{Text: manifest}, core.Options{})
	require.NoError(t, err)
	return enforce.Guard{Runtime: runtime, SkipUnbound: true}
}

func transform(path, replacement string) string {
	return fmt.Sprintf(`{"decision":"transform","transform":{"path":"$policy_target%s","value":%s}}`, path, replacement)
}

func echo[T any](_ context.Context, given T) (T, error) { return given, nil }

func suspend(_ context.Context, _ wire.Point, result wire.Result) (enforce.Resolution, error) {
	return enforce.Resolution{Outcome: enforce.OutcomeSuspend, ActionIdentity: result.EnforcedIdentity}, nil
}

// approve returns the record that err holds, and an approval of it.
func approve(t *testing.T, err error) (enforce.Record, enforce.Resolution) {
	t.Helper()
	var pending *enforce.SuspendedError
	require.ErrorAs(t, err, &pending)
	return pending.Record, enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: pending.Result.EnforcedIdentity}
}

func requireBlocked(t *testing.T, err error, reason string) {
	t.Helper()
	var blocked *enforce.BlockedError
	require.ErrorAs(t, err, &blocked)
	require.Equal(t, reason, blocked.Result.Verdict.ReasonText())
}
