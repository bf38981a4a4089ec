package enforce_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const largeRefunds = `findings contains {"decision": "escalate", "reason": object.get(input.snapshot, "why", "large")} if {
	point == "pre_tool_call"
	target.amount > 100
	not input.snapshot.lenient
}
findings contains history.limit_sum("refund", "amount", 500, "session")`

// pausable is a call that a framework makes again each time that its run resumes.
type pausable struct {
	id, snapshot string
	amount       int64
}

func (p pausable) start(t *testing.T, guard enforce.Guard, flow enforce.Flow) (*adapter, enforce.Answer) {
	flow.Kind, flow.Pause = enforce.KindTool, true
	setting := enforce.Setting{Tool: value.MustParse(`{"name":"refund"}`).With("id", value.String(p.id))}
	if p.snapshot != "" {
		setting.Snapshot = value.MustParse(p.snapshot)
	}
	call := adapt(t, guard, flow, setting)
	return call, call.send(enforce.Event{Type: enforce.EventValue, Value: value.Object(nil).With("amount", value.Int(p.amount))})
}

// answered makes the call, gives the framework's answer, and returns the action or the reason of a block.
func (p pausable) answered(t *testing.T, guard enforce.Guard, outcome enforce.Outcome) string {
	t.Helper()
	call, answer := p.start(t, guard, enforce.Flow{})
	require.Equal(t, enforce.Ask, answer.Action)
	require.True(t, answer.Pause)
	asked := answer.Result
	if answer = call.resolve(outcome); answer.Action != enforce.Block {
		return string(answer.Action)
	} else if answer.Result == nil {
		return asked.Verdict.ReasonText()
	}
	return answer.Result.Verdict.ReasonText()
}

var largeRefund = pausable{id: "c1", amount: 300}

func TestAFrameworksApprovalWorksOnce(t *testing.T) {
	guard := chatIn(t, t.TempDir(), largeRefunds)
	assert.Equal(t, "suspend", largeRefund.answered(t, guard, enforce.OutcomeSuspend))
	assert.Equal(t, "suspend", largeRefund.answered(t, guard, enforce.OutcomeSuspend), "a run may resume before the answer")
	assert.Empty(t, ofCalls(t, guard, "tool"))

	small := pausable{id: "c2", amount: 150}
	assert.Equal(t, "suspend", small.answered(t, guard, enforce.OutcomeSuspend))
	assert.Equal(t, "proceed", small.answered(t, guard, enforce.OutcomeAllow))
	assert.Equal(t, wire.ApprovalActionMismatch, small.answered(t, guard, enforce.OutcomeAllow))
	assert.Equal(t, "proceed", largeRefund.answered(t, guard, enforce.OutcomeAllow), "though the session has moved")
}

func TestAFrameworksApprovalIsOnlyForWhatWasAsked(t *testing.T) {
	for name, other := range map[string]pausable{
		"another id":       {id: "c2", amount: 300},
		"other arguments":  {id: "c1", amount: 400},
		"another snapshot": {id: "c1", amount: 300, snapshot: `{"plan":"gold"}`},
		"another reason":   {id: "c1", amount: 300, snapshot: `{"why":"fraud"}`},
	} {
		guard := chatIn(t, "memory", largeRefunds)
		largeRefund.answered(t, guard, enforce.OutcomeSuspend)
		assert.Equal(t, wire.ApprovalActionMismatch, other.answered(t, guard, enforce.OutcomeAllow), name)
	}

	store := t.TempDir()
	largeRefund.answered(t, chatIn(t, store, largeRefunds), enforce.OutcomeSuspend)
	assert.Equal(t, wire.ApprovalActionMismatch, largeRefund.answered(t, chatIn(t, store, largeRefunds+"\nother := 1"), enforce.OutcomeAllow), "another policy")
}

func TestADeclinedPauseCannotBeApprovedLater(t *testing.T) {
	guard := chatIn(t, "memory", largeRefunds)
	largeRefund.answered(t, guard, enforce.OutcomeSuspend)
	assert.Equal(t, "large", largeRefund.answered(t, guard, enforce.OutcomeDeny))
	assert.Equal(t, wire.ApprovalActionMismatch, largeRefund.answered(t, guard, enforce.OutcomeAllow))
}

func TestAPausedCallAwaitsItsAnswerThoughThePolicyRelents(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains {"decision": "escalate", "reason": "first"} if input.snapshot.envelope.budgets.tool_call_count == 0`, wire.PreToolCall)
	largeRefund.answered(t, guard, enforce.OutcomeSuspend)
	require.NoError(t, refund(t, approving(guard, func() {})))
	assert.Equal(t, "suspend", largeRefund.answered(t, guard, enforce.OutcomeSuspend))
	assert.Equal(t, "approval_pending", largeRefund.answered(t, guard, enforce.OutcomeDeny))
}

func TestTwoApprovalsCannotPassALimitTogether(t *testing.T) {
	guard, second := chatIn(t, "memory", largeRefunds), pausable{id: "c2", amount: 300}
	largeRefund.answered(t, guard, enforce.OutcomeSuspend)
	second.answered(t, guard, enforce.OutcomeSuspend)
	assert.Equal(t, "proceed", largeRefund.answered(t, guard, enforce.OutcomeAllow))
	_, answer := second.start(t, guard, enforce.Flow{})
	assert.Equal(t, enforce.Block, answer.Action)
}

func TestAResolverIsAskedOnceBeforeTheFramework(t *testing.T) {
	guard := chatIn(t, "memory", largeRefunds)
	call, answer := largeRefund.start(t, guard, enforce.Flow{HasResolver: true})
	require.Equal(t, enforce.Ask, answer.Action)
	assert.False(t, answer.Pause)
	assert.True(t, call.resolve(enforce.OutcomeSuspend).Pause)
	assert.Equal(t, enforce.Suspend, call.resolve(enforce.OutcomeSuspend).Action)

	call, answer = largeRefund.start(t, guard, enforce.Flow{HasResolver: true})
	assert.True(t, answer.Pause)
	assert.Equal(t, enforce.Proceed, call.resolve(enforce.OutcomeAllow).Action)
}

func TestOnlyAToolCallPauses(t *testing.T) {
	flow := start(t, verdicts{wire.Input: escalate}, enforce.Flow{Kind: enforce.Kind(wire.Input), Pause: true})
	assert.Equal(t, enforce.Block, flow.judge("1").Action)
}

func TestAToolsErrorIsJudgedAsItsResultAndIsNoSuccess(t *testing.T) {
	guard := chatIn(t, "memory", `findings contains {"decision": "transform", "result_labels": ["untrusted"],
	"transform": {"path": "$policy_target", "value": "hidden"}} if input.snapshot.tool_failed`)
	call, _ := pausable{id: "c1"}.start(t, guard, enforce.Flow{})
	answer := call.send(enforce.Event{Type: enforce.EventFailed, Value: value.String("a page's text")})
	require.Equal(t, enforce.Edit, answer.Action)
	assert.Equal(t, enforce.Proceed, call.send(enforce.Event{Type: enforce.EventEdited, Value: value.String("hidden")}).Action)
	assert.Equal(t, "failed", ofCalls(t, guard, "outcome"))
	assert.JSONEq(t, `["untrusted"]`, facts(t, guard).Get("ifc").Get("source_labels").JSON())
}

func TestAnApprovalThatTheFrameworkAskedForWorksOnce(t *testing.T) {
	guard, refund := chatIn(t, t.TempDir(), largeRefunds), pausable{id: "c1", amount: 150}
	for _, want := range []enforce.Action{enforce.Proceed, enforce.Block} {
		call, _ := refund.start(t, guard, enforce.Flow{Confirmed: true})
		assert.Equal(t, want, call.resolve(enforce.OutcomeAllow).Action)
	}
	assert.Equal(t, "refund", ofCalls(t, guard, "tool"))
}
