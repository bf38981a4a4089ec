package security_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// scenario is a tool call and what the host will answer.
type scenario struct {
	config, request, call object
	answers               map[string]service.Callback // by annotator name, and "" for the policy
}

func drawScenario(t *rapid.T) *scenario {
	call := object{"name": "send", "args": object{"body": anyValue.Draw(t, "body")}}
	outputs := []string{redact, allow, `{"decision":"warn","reason":"r"}`, `{"decision":"deny"}`, `{"decision":"escalate","result_labels":["l"]}`}
	return &scenario{
		config:  object{"manifest": hostManifest},
		request: object{"intervention_point": "pre_tool_call", "snapshot": object{"tool_call": call}, "include_policy_input": true},
		call:    call,
		answers: map[string]service.Callback{
			"first": answers(spell(t, anyValue.Draw(t, "first"))), "second": answers(spell(t, anyValue.Draw(t, "second"))),
			"": answers(rapid.SampledFrom(outputs).Draw(t, "output")),
		},
	}
}

func (s *scenario) answer(step []byte) ([]byte, error) {
	return s.answers[value.MustParse(string(step)).Get("name").Str()](step)
}

// Loading costs more than the rest of a run, so scenarios share runtimes and take turns.
var (
	runtimes = map[string]*service.Runtime{}
	current  *scenario
)

func (s *scenario) runtime(t *rapid.T) abi {
	current = s
	key := string(toJSON(t, s.config))
	if runtimes[key] == nil {
		answer := func(step []byte) ([]byte, error) { return current.answer(step) }
		runtimes[key] = load(t, s.config, service.Host{Annotator: answer, Policy: answer}).runtime
	}
	return abi{t, runtimes[key]}
}

func (s *scenario) byCallbacks(t *rapid.T, mode string) value.Value {
	return s.runtime(t).send(with(s.request, object{"mode": mode}))
}

func (s *scenario) stepwise(t *rapid.T, mode string) value.Value {
	runtime := s.runtime(t)
	step := runtime.call("evaluate", with(s.request, object{"mode": mode}))
	for step.Get("need").Exists() {
		reply := object{"id": step.Get("id")}
		switch output, err := s.answer([]byte(step.JSON())); {
		case errors.Is(err, eval.ErrTimedOut):
			reply["failure"] = "timed_out"
		case err != nil:
			reply["failure"], reply["detail"] = "failed", err.Error()
		default:
			reply["output"] = string(output)
		}
		step = runtime.call("resume", reply)
	}
	return step
}

type fault struct {
	reason string
	inject func(s *scenario)
}

// faults has at least one for each step of an evaluation.
var faults = func() []fault {
	answering := func(name, reason string, callback service.Callback) fault {
		return fault{reason, func(s *scenario) { s.answers[name] = callback }}
	}
	deep := func(levels int) raw { return raw(strings.Repeat("[", levels) + strings.Repeat("]", levels)) }
	all := []fault{
		{wire.RequestInvalid, func(s *scenario) { s.request["snapshot"] = []any{} }},
		{wire.PointUnknown, func(s *scenario) { s.request["intervention_point"] = "output" }},
		{wire.ResourceLimitExceeded, func(s *scenario) { s.config["max_snapshot_bytes"] = 10 }},
		{wire.ResourceLimitExceeded, func(s *scenario) { s.call["more"] = deep(63) }},
		{wire.PathMissing, func(s *scenario) { delete(s.call, "args") }},
		{wire.PathTypeMismatch, func(s *scenario) { s.call["name"] = 1 }},
		{wire.ToolUnknown, func(s *scenario) { s.call["name"] = "erase" }},
		{wire.ResourceLimitExceeded, func(s *scenario) { s.call["more"] = deep(62) }},
		{wire.ResourceLimitExceeded, func(s *scenario) { s.config["max_annotators_per_point"] = 1 }},
		{wire.PathMissing, func(s *scenario) { s.call["args"] = object{} }},
		answering("", wire.PolicyInvocationFailed, fails(errOutage)),
		answering("", wire.PolicyInvocationFailed, fails(eval.ErrTimedOut)),
		answering("", wire.PolicyInvocationFailed, answers(allow[:9])),
		{wire.ResourceLimitExceeded, func(s *scenario) { s.config["max_policy_output_bytes"] = 10 }},
		answering("", wire.PolicyOutputInvalid, answers(`{"decision":"yes"}`)),
		answering("", wire.TransformTargetForbidden, answers(transformAt("$snap", "1"))),
		answering("", wire.TransformInvalid, answers(transformAt("$policy_target.absent", "1"))),
		answering("", wire.ResourceLimitExceeded, answers(transformAt("$policy_target.body", string(deep(62))))),
	}
	for _, name := range []string{"first", "second"} {
		all = append(all,
			answering(name, wire.AnnotationFailed, fails(errOutage)), answering(name, wire.AnnotationTimeout, fails(eval.ErrTimedOut)),
			answering(name, wire.AnnotationFailed, answers(`{"a":1,"a":1}`)), answering(name, wire.ResourceLimitExceeded, answers(string(deep(63)))))
	}
	return all
}()

func TestPropertyAFaultAtAnyStepDenies(t *testing.T) {
	for i, injected := range faults {
		t.Run(fmt.Sprint(i, " ", injected.reason), rapid.MakeCheck(func(t *rapid.T) {
			s, mode := drawScenario(t), rapid.SampledFrom(modes).Draw(t, "mode")
			injected.inject(s)
			run := rapid.SampledFrom([]func(*rapid.T, string) value.Value{s.byCallbacks, s.stepwise}).Draw(t, "form")
			requireRuntimeDeny(t, run(t, mode), injected.reason)
		}))
	}
}

func drawScenarioThatMayFail(t *rapid.T) *scenario {
	s := drawScenario(t)
	if rapid.Bool().Draw(t, "faulty") {
		rapid.SampledFrom(faults).Draw(t, "fault").inject(s)
	}
	return s
}

func TestPropertyBothModesGiveOneVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenarioThatMayFail(t)
		enforced, observed := s.byCallbacks(t, "enforce"), s.byCallbacks(t, "evaluate_only")
		require.Equal(t, enforced.Get("verdict"), observed.Get("verdict"))
		require.Equal(t, enforced.Get("input_identity"), observed.Get("input_identity"))
		requireUntransformed(t, observed)
	})
}

func TestPropertyCallbacksAndStepsAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, mode := drawScenarioThatMayFail(t), rapid.SampledFrom(modes).Draw(t, "mode")
		require.Equal(t, s.byCallbacks(t, mode).JSON(), s.stepwise(t, mode).JSON())
	})
}
