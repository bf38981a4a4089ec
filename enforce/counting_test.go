package enforce_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func TestTwelveParallelCallsUnderALimitOfFiveRunFive(t *testing.T) {
	inEachStore(t, func(t *testing.T, location string) {
		for _, tc := range []struct {
			rules, reason string
			act           func(enforce.Guard) error
		}{
			{fiveCalls, overBudget, func(g enforce.Guard) error { return refund(t, g) }},
			{fiveRefunds, overLimit, func(g enforce.Guard) error { return refund(t, g) }},
			{`findings contains budgets.verdict({"model_call_count": 5})`, "budget_exceeded", func(g enforce.Guard) error { return respond(t, g, `{}`) }},
		} {
			guard := inLockstep(chatIn(t, location, tc.rules, wire.PreToolCall, wire.PreModelCall), 12)
			guard.Session.ID = tc.reason
			assert.Equal(t, map[string]int{"ran": 5, tc.reason: 7}, atOnce(12, func() error { return tc.act(guard) }))
		}
	})
}

func TestALimitHoldsAcrossProcesses(t *testing.T) {
	if arguments, isChild := childArguments(); isChild {
		guard := chatUnder(t, arguments[0], arguments[1], core.Options{})
		_, _ = io.ReadAll(os.Stdin)
		atOnce(4, func() error {
			_, err := fmt.Printf("<%s>\n", outcome(refund(t, guard)))
			return err
		})
		return
	}
	for _, name := range []string{"directory", "redis"} {
		t.Run(name, func(t *testing.T) {
			output := inProcesses(t, 3, regoManifest(t, fiveRefunds), stores[name](t))
			assert.Equal(t, []int{5, 7}, []int{strings.Count(output, "<ran>"), strings.Count(output, overLimit)}, output)
		})
	}
}

func TestTheLastCallOfABudgetKeepsItsResult(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains budgets.verdict({"tool_call_count": 1})`)
	assert.NoError(t, refund(t, guard))
	requireBlocked(t, refund(t, guard), overBudget)

	guard = chatIn(t, "memory", `findings contains budgets.verdict({"model_call_count": 1, "token_count": 5})`)
	assert.NoError(t, respond(t, guard, `{"usage":{"total_tokens":9}}`))
	requireBlocked(t, respond(t, guard, `{}`), "budget_tokens_exceeded")
}

func TestARetryReusesOnlyAnnotationsOfTheSameValue(t *testing.T) {
	manifest, asked := testfile.Write(t, t.TempDir(), "manifest.yaml", `agent_control_specification_version: 0.3.1-beta
annotators: {args: {type: classifier}, count: {type: classifier}}
policies: {p: {type: test, verdict: {decision: allow}}}
intervention_points:
  pre_tool_call:
    policy_target: $.tool_call.args
    policy: {id: p}
    annotations: {args: {from: $policy_target}, count: {from: $.envelope.budgets.tool_call_count}}`), map[string]int{}
	guard := chatUnder(t, manifest, "memory", core.Options{Annotator: func(_ context.Context, name string, _ value.Value, _ wire.PolicyInput) ([]byte, error) {
		asked[name]++
		return []byte(`{}`), nil
	}})
	require.NoError(t, refund(t, overtaken(guard, func() {
		require.NoError(t, refund(t, guard))
		clear(asked)
	})))
	assert.Equal(t, map[string]int{"args": 1, "count": 2}, asked)
}

func TestACallThatKeepsLosingIsDeniedAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := chatIn(t, "memory", "")
		loser := guard
		loser.Runtime = hooked{guard.Runtime, func(wire.Request) {
			require.NoError(t, respond(t, guard, `{}`))
			time.Sleep(time.Second)
		}}
		err := refund(t, loser)
		requireBlocked(t, err, wire.ResourceLimitExceeded)
		require.ErrorContains(t, err, "session_timeout_ms")
		assert.Equal(t, "0", counter(t, guard, "tool_call_count"))
	})
}

func TestAPolicyIsSentOnlyTheHistoryThatItCanRead(t *testing.T) {
	for rules, want := range map[string][2]bool{
		fiveCalls:   {false, false},
		fiveRefunds: {true, false},
		`findings contains {"decision": "deny"} if input.snapshot.envelope.session[target.key] == 1`: {true, true},
	} {
		guard, evaluations := chatIn(t, "memory", rules), 0
		guard.Snapshot = value.MustParse(`{"envelope":{"session":{"calls":["forged"],"sources":["forged"]}}}`)
		guard.Runtime = hooked{guard.Runtime, func(request wire.Request) {
			session := request.Snapshot.Get("envelope").Get("session")
			assert.Equal(t, want, [2]bool{session.Get("calls").Exists(), session.Get("sources").Exists()}, rules)
			evaluations++
		}}
		require.NoError(t, errors.Join(refund(t, guard), refund(t, guard)))
		require.Equal(t, 4, evaluations)
	}
}

func TestIncompleteHistoryDeniesItsReadersAndCountersGoOn(t *testing.T) {
	inEachStore(t, func(t *testing.T, location string) {
		small := core.Options{Options: wire.Options{Limits: wire.Limits{MaxSessionHistoryBytes: 100}}}
		counts := chatUnder(t, regoManifest(t, `findings contains budgets.verdict({"tool_call_count": 2})`), location, small)
		reads := chatIn(t, "memory", fiveRefunds)
		reads.Sessions = counts.Sessions
		require.NoError(t, call(t, counts, "search", object{"text": strings.Repeat("a", 100)}))
		err := refund(t, reads)
		requireBlocked(t, err, wire.ResourceLimitExceeded)
		require.ErrorContains(t, err, "max_session_history_bytes")

		reads.Mode = wire.EvaluateOnly
		require.NoError(t, refund(t, reads))
		requireBlocked(t, refund(t, counts), overBudget)

		readsLate, tokens := chatIn(t, "memory", fiveRefunds, wire.PostModelCall), chatIn(t, "memory", `findings contains budgets.verdict({"token_count": 9})`)
		readsLate.Sessions, tokens.Sessions = counts.Sessions, counts.Sessions
		requireBlocked(t, respond(t, readsLate, `{"usage":{"total_tokens":9}}`), wire.ResourceLimitExceeded)
		requireBlocked(t, refund(t, tokens), "budget_tokens_exceeded")
	})
}

const byTarget = `findings contains target[point]`

func TestTokensOfAResponseCountWhateverItsVerdict(t *testing.T) {
	for verdict, want := range map[string]string{
		allow:                                    "ran",
		`{"decision":"deny","reason":"no"}`:      "no",
		`{"decision":"escalate","reason":"ask"}`: "ask",
		transform(".usage", "null"):              "ran",
	} {
		guard := chatIn(t, "memory", byTarget)
		for range 2 {
			assert.Equal(t, want, outcome(respond(t, guard, `{"usage":{"total_tokens":7},"post_model_call":`+verdict+`}`)))
		}
		assert.Equal(t, "14", counter(t, guard, "token_count"), verdict)
	}
}

func TestAResponseWithoutUsageEndsATokenBudget(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains budgets.verdict({"token_count": 100})`)
	_, err := enforce.Model(t.Context(), guard, object{}, func(context.Context, object) (object, error) { return nil, io.EOF })
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, respond(t, guard, `{}`), "a call that failed gave no response")
	err = respond(t, guard, `{}`)
	requireBlocked(t, err, "budget_counter_missing")
	assert.ErrorContains(t, err, "a response had no usage")
}

func TestACancelledFlowStillCountsItsTokens(t *testing.T) {
	inEachStore(t, func(t *testing.T, location string) {
		guard := chatIn(t, location, "", wire.PostModelCall)
		for _, whileJudged := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := enforce.Model(ctx, overtaken(guard, cancel), object{}, func(context.Context, object) (value.Value, error) {
				if !whileJudged {
					cancel()
				}
				return value.MustParse(`{"usage":{"total_tokens":7}}`), nil
			})
			require.ErrorIs(t, err, context.Canceled)
		}
		assert.Equal(t, "14", counter(t, guard, "token_count"))
	})
}

func TestTokensOfAStream(t *testing.T) {
	withUsage := strings.Replace(chatStream, `"model"`, `"usage":{"total_tokens":7},"model"`, 1)
	for _, tc := range []struct {
		bound        wire.Point
		stream, want string
	}{{wire.PostModelCall, withUsage, "7"}, {wire.PostModelCall, chatStream, "null"}, {wire.PreModelCall, withUsage, "null"}} {
		guard := chatIn(t, "memory", "", tc.bound)
		_, err := enforce.Stream(t.Context(), guard, wire.OpenAIChat, object{}, giving(io.NopCloser(strings.NewReader(tc.stream))))
		require.NoError(t, err)
		assert.Equal(t, tc.want, counter(t, guard, "token_count"), tc)
	}
}

func TestHistoryHasEachPermittedCallWithItsOutcomeAndLabels(t *testing.T) {
	inEachStore(t, func(t *testing.T, location string) {
		guard := chatIn(t, location, byTarget)
		labelled := func(decision, label string) object {
			return object{"decision": decision, "reason": "no", "result_labels": []string{label}}
		}
		require.NoError(t, call(t, guard, "a", object{"pre_tool_call": labelled("allow", "pre"), "post_tool_call": labelled("allow", "post")}))
		requireBlocked(t, call(t, guard, "denied", object{"pre_tool_call": labelled("deny", "never")}), "no")
		requireBlocked(t, call(t, guard, "b", object{"post_tool_call": labelled("deny", "unseen")}), "no")
		require.NoError(t, call(t, guard, "c", object{"isError": true}))
		_, err := enforce.Tool(t.Context(), guard, "d", object{}, func(context.Context, object) (object, error) {
			assert.Equal(t, "succeeded withheld failed running", ofCalls(t, guard, "outcome"))
			return nil, io.EOF
		})
		require.ErrorIs(t, err, io.EOF)
		assert.Equal(t, "a b c d", ofCalls(t, guard, "tool"))
		assert.Equal(t, "succeeded withheld failed failed", ofCalls(t, guard, "outcome"))
		assert.Equal(t, `["post","pre"] [] [] []`, ofCalls(t, guard, "labels"))
		assert.Equal(t, `["post","pre"]`, facts(t, guard).Get("ifc").Get("source_labels").JSON())
	})
}

func TestATransformedCallCountsOnceWithItsFinalArguments(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains `+transform(".amount", "9"), wire.PreToolCall)
	require.NoError(t, refund(t, overtaken(guard, func() { require.NoError(t, refund(t, guard)) })))
	assert.Equal(t, `{"amount":9} {"amount":9}`, ofCalls(t, guard, "args"))
	assert.Equal(t, "succeeded succeeded", ofCalls(t, guard, "outcome"))
}

func TestALaterPointLosesNothingToAnotherCommit(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains {"decision": "allow", "result_labels": [point]}`, wire.PostToolCall, wire.PostModelCall)
	note := func() {
		require.NoError(t, enforce.AddToSession(t.Context(), guard, enforce.Note{Counters: map[string]float64{"notes": 1}}))
	}
	require.NoError(t, refund(t, overtaken(guard, note)))
	require.NoError(t, respond(t, overtaken(guard, note), `{"usage":{"total_tokens":7}}`))
	assert.Equal(t, []string{"succeeded", "7", "2.0"}, []string{ofCalls(t, guard, "outcome"), counter(t, guard, "token_count"), counter(t, guard, "notes")})
	assert.Equal(t, `["post_model_call","post_tool_call"]`, facts(t, guard).Get("ifc").Get("source_labels").JSON())
}

func TestEvaluateOnlyAndSkippedPointsCount(t *testing.T) {
	watching, skipping := chatIn(t, "memory", `findings contains {"decision": "deny"}`), chatIn(t, "memory", "", wire.Input)
	watching.Mode = wire.EvaluateOnly
	for _, guard := range []enforce.Guard{watching, skipping} {
		assert.Equal(t, map[string]int{"ran": 3}, atOnce(3, func() error { return refund(t, guard) }))
		require.NoError(t, respond(t, guard, `{"usage":{"total_tokens":7}}`))
		assert.Equal(t, "succeeded succeeded succeeded", ofCalls(t, guard, "outcome"))
		assert.Equal(t, []string{"1", "7"}, []string{counter(t, guard, "model_call_count"), counter(t, guard, "token_count")})
	}
}

func TestTheHostsSnapshotCannotSupplyFactsAndKeepsItsLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := chatIn(t, "memory", "")
		guard.Session.Labels = []string{"start"}
		require.NoError(t, enforce.AddToSession(t.Context(), guard, enforce.Note{Labels: []string{"noted"}, Counters: map[string]float64{"cost": 0.5}}))
		time.Sleep(90 * time.Second)
		guard.Session.Labels, guard.Snapshot = nil, value.MustParse(`{"ifc":{"source_labels":["own"]},
			"envelope":{"budgets":{"tool_call_count":-9,"cost":0,"own":1},"session":{"id":"other","time_ms":1,"calls":[1],"sources":[1],"own":1}}}`)
		seen := facts(t, guard)
		assert.JSONEq(t, fmt.Sprintf(`{"budgets":{"tool_call_count":0,"model_call_count":0,"token_count":0,"elapsed_seconds":90,"cost":0.5,"own":1},
			"session":{"facts_version":1, "ttl_seconds": 86400,"id":"chat","time_ms":%d,"calls":[],"sources":[],"own":1}}`, time.Now().UnixMilli()), seen.Get("envelope").JSON())
		assert.Equal(t, `["noted","own","start"]`, seen.Get("ifc").Get("source_labels").JSON())
		guard.Snapshot = object{"envelope": "text"}
		requireBlocked(t, refund(t, guard), wire.RequestInvalid)
	})
}

func TestANoteCannotTakeFromACounter(t *testing.T) {
	guard := chatIn(t, "memory", "")
	for name, amount := range map[string]float64{"negative": -1, "nan": math.NaN(), "infinite": math.Inf(1), "tool_call_count": 0} {
		requireBlocked(t, enforce.AddToSession(t.Context(), guard, enforce.Note{Counters: map[string]float64{name: amount}}), wire.RequestInvalid)
	}
	for range 10 {
		require.NoError(t, enforce.AddToSession(t.Context(), guard, enforce.Note{Counters: map[string]float64{"cost": 0.1}}))
	}
	assert.JSONEq(t, "1", counter(t, guard, "cost"))
}

func TestWithoutASessionOrItsStoreTheDenySaysWhatToDo(t *testing.T) {
	for _, rules := range []string{fiveCalls, fiveRefunds} {
		sessionless, storeless := chatIn(t, "memory", rules), chatIn(t, "memory", rules)
		sessionless.Session, storeless.Sessions = nil, nil
		assert.ErrorContains(t, refund(t, sessionless), "with_session")
		assert.ErrorContains(t, refund(t, storeless), "--session-store")
	}
}

func TestCedarReadsCountersAndLabels(t *testing.T) {
	under := func(condition, query string) enforce.Guard {
		return chatUnder(t, testfile.Write(t, t.TempDir(), "manifest.yaml", `agent_control_specification_version: 0.3.1-beta
policies:
  p:
    type: cedar
    policy_set: 'permit (principal, action, resource); forbid (principal, action, resource) when { `+condition+` };'
    query: {principal: {type: Agent, id: a}, `+query+`}
intervention_points: {pre_tool_call: {policy_target: $.tool_call.args, policy: {id: p}}}`), "memory", core.Options{})
	}
	for _, tc := range []struct {
		condition, query string
		spend            func(enforce.Guard) error
	}{
		{"context.envelope.budgets.tool_call_count >= 2", "context: $snap", func(g enforce.Guard) error { return refund(t, g) }},
		{"context.envelope.budgets.token_count >= 7", "context: $snap", func(g enforce.Guard) error { return respond(t, g, `{"usage":{"total_tokens":7}}`) }},
		{"context.envelope.budgets.token_count >= 100", "context: $snap", func(g enforce.Guard) error { return respond(t, g, `{}`) }},
		{`context.envelope.budgets has emails && context.envelope.budgets.emails.greaterThan(decimal("1.0"))`, "context: $snap", func(g enforce.Guard) error {
			return enforce.AddToSession(t.Context(), g, enforce.Note{Counters: map[string]float64{"emails": 2}})
		}},
		{`context.ifc.source_labels.contains("web")`, "", func(g enforce.Guard) error {
			return enforce.AddToSession(t.Context(), g, enforce.Note{Labels: []string{"web"}})
		}},
	} {
		guard := under(tc.condition, tc.query)
		require.NoError(t, refund(t, guard), tc.condition)
		require.NoError(t, tc.spend(guard), tc.condition)
		assert.ErrorAs(t, refund(t, guard), new(*enforce.BlockedError), tc.condition)
	}

	recorded := under("context.envelope.budgets.tool_call_count >= 9", "context: $snap")
	skipping := chatIn(t, "memory", "", wire.Input)
	recorded.Audit, skipping.Sessions = &enforce.Audit{Record: io.Discard}, recorded.Sessions
	require.NoError(t, call(t, skipping, "a", object{"amount": 1e30}))
	assert.NoError(t, refund(t, recorded), "history that only the record wants need not fit Cedar's types")
}
