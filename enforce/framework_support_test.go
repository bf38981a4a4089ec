package enforce_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/enforce"
)

// adapter steps a flow as a framework's adapter does, with a guard's runtime and session.
type adapter struct {
	stepper
	sessions *enforce.Sessions
	identity string
}

func adapt(t *testing.T, guard enforce.Guard, flow enforce.Flow, setting enforce.Setting) *adapter {
	flow.Session, flow.SkipUnbound = guard.Session, true
	state, err := enforce.Start(flow, setting)
	require.NoError(t, err)
	return &adapter{stepper: stepper{t, guard.Runtime, state}, sessions: guard.Sessions}
}

// send returns the first answer that is for the framework, and keeps the last result's identity.
func (a *adapter) send(event enforce.Event) enforce.Answer {
	for answer := a.step(event); ; a.state, answer = a.state.Step(a.runtime.Describe(), event) {
		if answer.Result != nil {
			a.identity = answer.Result.EnforcedIdentity
		}
		switch answer.Action {
		case enforce.UseStore:
			event = a.sessions.Serve(a.t.Context(), answer)
		case enforce.Evaluate:
			event = enforce.Event{Type: enforce.EventResult, Result: new(a.runtime.Evaluate(a.t.Context(), answer.Request))}
		default:
			return answer
		}
	}
}

func (a *adapter) resolve(outcome enforce.Outcome) enforce.Answer {
	return a.send(enforce.Event{Type: enforce.EventResolution, Resolution: enforce.Resolution{Outcome: outcome, ActionIdentity: a.identity}})
}
