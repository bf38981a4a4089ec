package enforce_test

import (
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
