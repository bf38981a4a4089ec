package enforce_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// stepper takes each step from a state that went through JSON, as a server does.
type stepper struct {
	t       *testing.T
	runtime enforce.Runtime
	state   enforce.State
}

func start(t *testing.T, given verdicts, flow enforce.Flow) *stepper {
	state, err := enforce.Start(flow, enforce.Setting{})
	require.NoError(t, err)
	return &stepper{t, guarding(t, given).Runtime, state}
}

func (s *stepper) step(event enforce.Event) (answer enforce.Answer) {
	state, err := enforce.ReadState(value.MustParse(string(s.state.AppendJSON(nil))))
	require.NoError(s.t, err)
	s.state, answer = state.Step(s.runtime.Describe(), event)
	return answer
}

func (s *stepper) judge(subject string) enforce.Answer {
	asked := s.step(enforce.Event{Type: enforce.EventValue, Value: value.MustParse(subject)})
	require.Equal(s.t, enforce.Evaluate, asked.Action)
	return s.step(enforce.Event{Type: enforce.EventResult, Result: new(s.runtime.Evaluate(s.t.Context(), asked.Request))})
}

func TestAnEventThatIsNotAwaitedBlocksInEitherMode(t *testing.T) {
	permit := &wire.Result{Verdict: wire.Verdict{Decision: wire.Allow}}
	for _, mode := range []wire.Mode{wire.Enforce, wire.EvaluateOnly} {
		for _, wrong := range []enforce.EventType{enforce.EventResult, enforce.EventStream, enforce.EventEdited, enforce.EventResolution, enforce.EventResume, "", "other"} {
			flow := start(t, verdicts{wire.Input: allow, wire.Output: allow}, enforce.Flow{Kind: enforce.KindRun, Mode: mode})
			answer := flow.step(enforce.Event{Type: wrong, Value: value.Null(), Result: permit})
			assert.Equal(t, enforce.Block, answer.Action, wrong)
			assert.Equal(t, wire.RequestInvalid, answer.Result.Verdict.ReasonText())
		}
	}
}

func TestNoEventPassesAPendingApprovalOrEditOrAFlowThatIsOver(t *testing.T) {
	for verdict, want := range map[string]enforce.Action{escalate: enforce.Ask, transform("", "2"): enforce.Edit, `{"decision":"deny"}`: enforce.Block} {
		flow := start(t, verdicts{wire.Input: verdict, wire.Output: allow}, enforce.Flow{Kind: enforce.KindRun, HasResolver: true})
		require.Equal(t, want, flow.judge("1").Action)
		assert.Equal(t, enforce.Block, flow.step(enforce.Event{Type: enforce.EventValue, Value: value.Int(1)}).Action)
	}
}

func TestAnEscalationThatIsLeftToTheHostGivesNoLabels(t *testing.T) {
	flow := start(t, verdicts{wire.Input: escalate}, enforce.Flow{Kind: enforce.Kind(wire.Input), LeaveToHost: []wire.Decision{wire.Escalate}})
	answer := flow.judge("1")
	assert.Equal(t, enforce.Proceed, answer.Action)
	assert.Equal(t, wire.Escalate, answer.Result.Verdict.Decision)
	assert.Empty(t, answer.Labels)
}

func TestTheHostsApprovalLimitAllowsOnlyIfItSaysSo(t *testing.T) {
	for allows, want := range map[bool]enforce.Action{true: enforce.Proceed, false: enforce.Block} {
		limit := &enforce.ApprovalLimit{TimeoutMS: 5, Allow: allows}
		flow := start(t, verdicts{wire.Input: escalate}, enforce.Flow{Kind: enforce.Kind(wire.Input), HasResolver: true, ApprovalLimit: limit})
		assert.EqualValues(t, 5, flow.judge("1").Timeout.Milliseconds())
		answer := flow.step(enforce.Event{Type: enforce.EventResolution, Resolution: enforce.Resolution{Outcome: enforce.OutcomeTimedOut}})
		assert.Equal(t, want, answer.Action)
		assert.Equal(t, enforce.LimitReached, answer.Approval)
	}
}

func TestADamagedStateIsRefused(t *testing.T) {
	good := value.MustParse(string(start(t, verdicts{wire.Input: allow}, enforce.Flow{Kind: enforce.KindRun}).state.AppendJSON(nil)))
	for _, tc := range [][2]string{
		{"passed", "-1"}, {"passed", `"0"`}, {"snapshot", "[]"}, {"snapshot", "null"}, {"at", "1"},
		{"flow", `{"kind":"walk"}`}, {"flow", `{"kind":"run","mode":"off"}`}, {"from_a_later_version", "1"},
	} {
		_, err := enforce.ReadState(good.With(tc[0], value.MustParse(tc[1])))
		require.Error(t, err, tc)
	}
	_, err := enforce.ReadState(value.Null())
	require.Error(t, err)
}

func TestAnApprovalDoesNotOutliveThePolicyThatAskedForIt(t *testing.T) {
	flow := start(t, verdicts{wire.Input: escalate}, enforce.Flow{Kind: enforce.Kind(wire.Input), HasResolver: true})
	approval := enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: flow.judge("1").Result.EnforcedIdentity}
	flow.runtime = guarding(t, verdicts{wire.Input: `{"decision":"deny"}`}).Runtime
	answer := flow.step(enforce.Event{Type: enforce.EventResolution, Resolution: approval})
	assert.Equal(t, wire.ApprovalActionMismatch, answer.Result.Verdict.ReasonText())
}

func TestEditsUnderALongKeyAreOneReplacement(t *testing.T) {
	under := func(key, element string) string {
		return fmt.Sprintf(`{%q:[%s0]}`, key, strings.Repeat(element+",", 100))
	}
	for key, want := range map[string]int{"short": 100, strings.Repeat("k", 1000): 1} {
		flow := start(t, verdicts{wire.Input: transform("", under(key, "2"))}, enforce.Flow{Kind: enforce.Kind(wire.Input)})
		assert.Len(t, flow.judge(under(key, "1")).Edits, want)
		assert.Equal(t, enforce.Proceed, flow.step(enforce.Event{Type: enforce.EventEdited, Value: value.MustParse(under(key, "2"))}).Action)
	}
}

func TestOnlyASetMayShowItsEditsInAnotherOrder(t *testing.T) {
	for edited, want := range map[string]enforce.Action{`["y","x"]`: enforce.Proceed, `["x","x","y"]`: enforce.Block, `["y"]`: enforce.Block} {
		flow := start(t, verdicts{wire.Input: transform("[1]", `"y"`)}, enforce.Flow{Kind: enforce.Kind(wire.Input)})
		flow.judge(`["x","x","y"]`)
		assert.Equal(t, want, flow.step(enforce.Event{Type: enforce.EventEdited, Value: value.MustParse(edited)}).Action, edited)
	}
}

func TestAPlainModelCallKnowsEachWayToAskForAStream(t *testing.T) {
	for snapshot, want := range map[string]enforce.Action{
		`{"model_request":{"stream":1.0}}`:                            enforce.Block,
		`{"model_request":{"stream":"True"}}`:                         enforce.Block,
		`{"model_request":{"extra_body":{"stream":true}}}`:            enforce.Block,
		`{"model_request":0,"other_arguments":{"stream":2}}`:          enforce.Block,
		`{"model_request":0,"other_arguments":{"1":{"stream":true}}}`: enforce.Block,
		`{"model_request":{"stream":"false"}}`:                        enforce.Evaluate,
		`{"model_request":{"stream":0}}`:                              enforce.Evaluate,
	} {
		given := value.MustParse(snapshot)
		state, err := enforce.Start(enforce.Flow{Kind: enforce.KindModel}, enforce.Setting{OtherArguments: given.Get("other_arguments")})
		require.NoError(t, err)
		_, answer := state.Step(wire.Description{}, enforce.Event{Type: enforce.EventValue, Value: given.Get("model_request")})
		assert.Equal(t, want, answer.Action, snapshot)
	}
}
